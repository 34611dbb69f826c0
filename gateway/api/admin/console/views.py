"""The JSON that the console shows: this process's state, its history and its policies."""

import asyncio
import heapq
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from weakref import WeakKeyDictionary

import anyio
from msgspec import structs
from starlette.requests import Request
from starlette.responses import Response

from gateway.api.health import redis_state
from gateway.api.messages import json_response, parameters, whole_number
from gateway.config.snapshot import Client
from gateway.core.endpoints import ENDPOINTS, Json
from gateway.core.errors import GatewayError, bad_request, outcome_of
from gateway.core.money import to_dollars
from gateway.history import usage
from gateway.history.database import Database, HistoryError
from gateway.history.period import Period
from gateway.history.search import Search, find, find_one
from gateway.history.totals import SLOT_SECONDS, Kind, Total
from gateway.limits.quota import DAY, Quota, Team
from gateway.policy.explain import explain
from gateway.runtime import Gateway

SHOWN = 50
"""The most rows in a table, or in a page of requests."""
SHOWN_HOSTS = 10
SHOWN_QUERY_CHARACTERS = 300
SLOTS = 360
READ_SECONDS = 10
_THREADS = 4
_limiters: WeakKeyDictionary[Gateway, anyio.CapacityLimiter] = WeakKeyDictionary()


async def status(gateway: Gateway, request: Request) -> Response:
    snapshot = gateway.config.snapshot
    return json_response(
        {
            "now": time.time(),
            "version": snapshot.version,
            "faults": [str(fault) for fault in gateway.config.faults],
            "restart_needed": snapshot.restart_needed,
            "policies": list(snapshot.policies.by_name),
            "default_policy": snapshot.policies.default_name,
            "endpoints": list(ENDPOINTS),
            "redis": await redis_state(gateway),
            "history_fault": gateway.history.fault,
        }
    )


async def overview(gateway: Gateway, request: Request) -> Response:
    """Show traffic, cost, limits and health. The last two need no readable history."""
    snapshot, now = gateway.config.snapshot, time.time()
    stored = await outcome_of(_read_history(gateway, partial(_past_totals, _days(request), now)))
    past: Json = stored if isinstance(stored, dict) else {"problem": stored.message}
    recorded = past.get("clients", {})

    def today(client: Client) -> int:
        counted = recorded[client.name]["counted"] if client.name in recorded else 0
        return max(counted, gateway.limits.known_today(client.quota))

    clients = heapq.nlargest(SHOWN, snapshot.by_name.values(), key=today)
    rows = await asyncio.gather(*(_client_row(gateway, each, today(each)) for each in clients))
    upstreams = [
        {"name": name, "provider": each.provider.name, "benched": fault and fault.message}
        for name, each in snapshot.upstreams.items()
        for fault in [gateway.board.of(each).benched_for]
    ]
    teams = await asyncio.gather(*(_team_row(gateway, each) for each in snapshot.teams.values()))
    live = {"clients": rows, "client_count": len(snapshot.by_name), "teams": teams}
    return json_response(
        {"now": now, "slot_seconds": SLOT_SECONDS, "past": past, "upstreams": upstreams, **live}
    )


def _past_totals(days: tuple[int, int], now: float, database: Database) -> Json:
    slot, today = int(now // SLOT_SECONDS), days[1]
    month = today + 1 - datetime.fromtimestamp(now, UTC).day, today

    def named(totals: Iterable[Total]) -> Json:
        return {row["name"]: row for row in _render(totals)}

    busiest = usage.by_name(database, Kind.CLIENT, (today, today), "counted", 10 * SHOWN)
    hosts = usage.by_name(database, Kind.HOST, days, "requests", SHOWN_HOSTS)
    return {
        "days": _render(usage.by_period(database, Kind.TEAM, days)),
        "slots": _render(usage.by_period(database, Kind.SLOT, (slot - SLOTS, slot))),
        "hosts": _render(each for each in hosts if each.requests),
        "upstreams": named(usage.by_name(database, Kind.UPSTREAM, days)),
        "teams": named(usage.by_name(database, Kind.TEAM, month)),
        "clients": named(busiest),
    }


async def _client_row(gateway: Gateway, client: Client, known: int) -> Json:
    quota = client.quota
    # With a daily limit, show the count that is enforced. Without, the history may know more.
    counted = await _used_today(gateway, quota)
    return {
        "name": client.name,
        "policy": client.policy.name,
        "team": client.team and client.team.name,
        "expires": client.expires,
        "today": counted if quota.per_day and counted is not None else max(counted or 0, known),
        "per_day": quota.per_day,
        "this_minute": gateway.limits.used_this_minute(quota),
        "per_minute": quota.per_minute,
    }


async def _team_row(gateway: Gateway, team: Team) -> Json:
    row: Json = {"name": team.name, "per_day": team.quota.per_day}
    if team.quota.per_day:
        row["today"] = await _used_today(gateway, team.quota)
    if team.budget is not None:
        await gateway.limits.store.sync(spent := gateway.limits.spending(team))
        row["budget"] = to_dollars(team.budget)
        row["spent"] = to_dollars(spent.value) if spent.stored else None
    return row


async def _used_today(gateway: Gateway, quota: Quota) -> int | None:
    used = await outcome_of(gateway.limits.used_today(quota))
    return used if isinstance(used, int) else None


async def requests(gateway: Gateway, request: Request) -> Response:
    """Show one request in full, given its id, or else a page of summaries."""
    given = parameters(request.scope["query_string"])
    try:
        search = Search.of(Period.parse(given.get("since"), given.get("until")), given)
    except ValueError as error:
        raise bad_request(str(error)) from None

    def work(database: Database) -> Json:
        return {"requests": find_one(database, search)} if search.id else _page(database, search)

    return json_response(await _read_history(gateway, work))


def _page(database: Database, search: Search) -> Json:
    """Summarize a page of requests. `older` is the time at which the next page starts."""
    entries, older = find(database, search), None
    page = list(islice(entries, SHOWN))
    # The next page starts at a time, so this one takes all that began in its last millisecond.
    for entry in entries if len(page) == SHOWN else ():
        if entry["time"] != page[-1]["time"]:
            older = page[-1]["time"]
            break
        page.append(entry)
    for entry in page:
        del entry["steps"]
        if len(query := entry.get("query", "")) > SHOWN_QUERY_CHARACTERS:
            entry["query"] = f"{query[:SHOWN_QUERY_CHARACTERS]}…"
    return {"requests": page, "older": older}


async def explain_url(gateway: Gateway, request: Request) -> Response:
    query, policies = parameters(request.scope["query_string"]), gateway.config.snapshot.policies
    policy = policies.by_name.get(query.get("policy", policies.default_name))
    endpoint = ENDPOINTS.get(query.get("endpoint", "search"))
    if policy is None or endpoint is None or not query.get("url", "").strip():
        raise bad_request("give a url, and a policy and endpoint that exist")
    return json_response(explain(policy, endpoint, query["url"]))


async def reported(gateway: Gateway, request: Request) -> Response:
    """Show what policies in report mode would have removed."""
    days = _days(request)

    def work(database: Database) -> Json:
        found = {"days": _render(usage.by_period(database, Kind.TEAM, days))}
        for kind in (Kind.HOST, Kind.CLIENT):
            totals = usage.by_name(database, kind, days, "would_remove", SHOWN)
            found[f"{kind}s"] = _render(each for each in totals if each.would_remove)
        return found

    return json_response(await _read_history(gateway, work))


async def _read_history[T](gateway: Gateway, work: Callable[[Database], T]) -> T:
    """Run `work` on the history in a thread, off the event loop. Raises GatewayError."""
    if (storage := gateway.config.snapshot.history) is None:
        raise _unavailable("the history is turned off")

    def connected() -> T:
        with Database.reading(storage) as database:
            return work(database)

    # A read that has begun keeps its place, so a frozen database cannot take ever more threads.
    limiter = _limiters.setdefault(gateway, anyio.CapacityLimiter(_THREADS))
    task = asyncio.create_task(anyio.to_thread.run_sync(connected, limiter=limiter))
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        return await asyncio.wait_for(asyncio.shield(task), READ_SECONDS)
    except TimeoutError:
        if limiter.statistics().tasks_waiting:
            task.cancel()
        raise _unavailable(f"the history did not answer within {READ_SECONDS} seconds") from None
    except HistoryError as error:
        raise _unavailable(str(error)) from None


def _days(request: Request) -> tuple[int, int]:
    """Return the first and last UTC day of the past `days` days, counting today."""
    today = int(time.time() // DAY)
    try:
        count = whole_number(parameters(request.scope["query_string"]).get("days", 1))
    except ValueError as error:
        raise bad_request(f"days {error}") from None
    return today + 1 - count, today


def _render(totals: Iterable[Total]) -> list[Json]:
    return [structs.asdict(total) | {"cost": to_dollars(total.cost)} for total in totals]


def _unavailable(why: str) -> GatewayError:
    return GatewayError(503, "history_unavailable", why)
