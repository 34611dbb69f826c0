"""The state of this process, and the traffic, use and cost that the history has."""

import asyncio
import heapq
import time
from datetime import UTC, datetime
from functools import partial

from msgspec import structs
from starlette.requests import Request
from starlette.responses import Response

from gateway.api.admin.console.reading import days_of, read
from gateway.api.health import redis_state
from gateway.api.messages import json_response
from gateway.config.snapshot import Client
from gateway.core.endpoints import ENDPOINTS, Json
from gateway.core.errors import outcome_of
from gateway.core.money import to_dollars
from gateway.history import usage
from gateway.history.database import Database
from gateway.history.totals import SLOT_SECONDS, Kind, Total
from gateway.limits.quota import Quota, Team
from gateway.runtime import Gateway

SHOWN = 50
SHOWN_HOSTS = 10
SLOTS = 360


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
    """Limits and health are still shown while the history cannot be read."""
    snapshot, now = gateway.config.snapshot, time.time()
    stored = await outcome_of(read(gateway, partial(_stored, days_of(request), now)))
    past: Json = stored if isinstance(stored, dict) else {"problem": stored.message}
    recorded = past.get("clients", {})

    def today(client: Client) -> int:
        counted = recorded[client.name]["counted"] if client.name in recorded else 0
        return max(counted, gateway.limits.known_today(client.quota))

    clients = heapq.nlargest(SHOWN, snapshot.by_name.values(), key=today)
    rows = await asyncio.gather(*(_client(gateway, each, today(each)) for each in clients))
    upstreams = [
        {"name": name, "provider": each.provider.name, "benched": fault and fault.message}
        for name, each in snapshot.upstreams.items()
        for fault in [gateway.board.of(each).benched_for]
    ]
    teams = await asyncio.gather(*(_team(gateway, each) for each in snapshot.teams.values()))
    live = {"clients": rows, "client_count": len(snapshot.by_name), "teams": teams}
    return json_response(
        {"now": now, "slot_seconds": SLOT_SECONDS, "past": past, "upstreams": upstreams, **live}
    )


def shown(total: Total) -> Json:
    return structs.asdict(total) | {"cost": to_dollars(total.cost)}


def _stored(days: tuple[int, int], now: float, database: Database) -> Json:
    slot, today = int(now // SLOT_SECONDS), days[1]
    month = today + 1 - datetime.fromtimestamp(now, UTC).day, today

    def named(kind: Kind, periods: tuple[int, int]) -> Json:
        return {each.name: shown(each) for each in usage.by_name(database, kind, periods)}

    busiest = usage.by_name(database, Kind.CLIENT, (today, today), "counted", 10 * SHOWN)
    hosts = usage.by_name(database, Kind.HOST, days, "requests", SHOWN_HOSTS)
    return {
        "days": [shown(each) for each in usage.by_period(database, Kind.TEAM, days)],
        "slots": [
            shown(each) for each in usage.by_period(database, Kind.SLOT, (slot - SLOTS, slot))
        ],
        "hosts": [shown(each) for each in hosts if each.requests],
        "upstreams": named(Kind.UPSTREAM, days),
        "teams": named(Kind.TEAM, month),
        "clients": {each.name: shown(each) for each in busiest},
    }


async def _client(gateway: Gateway, client: Client, known: int) -> Json:
    quota = client.quota
    # A limit is shown with the count that it is held to. Otherwise the history may know of more.
    counted = await _used(gateway, quota)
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


async def _team(gateway: Gateway, team: Team) -> Json:
    row: Json = {"name": team.name, "per_day": team.quota.per_day}
    if team.quota.per_day:
        row["today"] = await _used(gateway, team.quota)
    if team.budget is not None:
        await gateway.limits.store.sync(spent := gateway.limits.spending(team))
        row["budget"] = to_dollars(team.budget)
        row["spent"] = to_dollars(spent.value) if spent.stored else None
    return row


async def _used(gateway: Gateway, quota: Quota) -> int | None:
    used = await outcome_of(gateway.limits.used_today(quota))
    return used if isinstance(used, int) else None
