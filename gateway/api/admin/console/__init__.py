"""The console: three static files, and the two JSON views that they read."""

import heapq
import time
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response

from gateway.api.health import redis_state
from gateway.api.messages import json_response, query_string
from gateway.endpoints import ENDPOINTS, Json
from gateway.errors import bad_request
from gateway.observe.audit import audit_entry
from gateway.observe.stats import SLOT_SECONDS, Slot
from gateway.policy.explain import explain
from gateway.runtime import Gateway

SHOWN_CLIENTS = 50
SHOWN_HOSTS = 10


async def _file(name: str, media_type: str, gateway: Gateway, request: Request) -> Response:
    content = files(__name__).joinpath(name).read_bytes()
    return Response(content, media_type=media_type)


async def _status(gateway: Gateway, request: Request) -> Response:
    stats, snapshot = gateway.stats, gateway.config.snapshot
    return json_response(
        {
            "now": time.time(),
            "config": {
                "version": snapshot.version,
                "faults": [str(fault) for fault in gateway.config.faults],
                "restart_needed": snapshot.restart_needed,
                "policies": list(snapshot.policies.by_name),
                "default_policy": snapshot.policies.default_name,
                "endpoints": list(ENDPOINTS),
            },
            "totals": {
                "requests": sum(stats.requests.values()),
                "failed": sum(n for (_, status), n in stats.requests.items() if status >= 400),
                "delivered": stats.delivered,
                "removed": stats.filtered + stats.unresolved,
                "credits": stats.credits,
                "credits_saved": stats.credits_saved,
                "cache_hits": stats.cache["hit"],
            },
            "slot_seconds": SLOT_SECONDS,
            "slots": [_slot(slot) for slot in stats.slots],
            "refused_hosts": stats.refused_hosts.most_common(SHOWN_HOSTS),
            "recent": [audit_entry(record) for record in reversed(stats.recent)],
            "upstreams": _upstreams(gateway),
            "clients": await _clients(gateway),
            "client_count": len(snapshot.clients) or int(bool(snapshot.anonymous)),
            "redis": await redis_state(gateway),
        }
    )


def _slot(slot: Slot) -> Json:
    return {
        "start": slot.start,
        "requests": sum(slot.latencies.counts),
        "failed": slot.failed,
        "p50": slot.latencies.quantile(0.5),
        "p95": slot.latencies.quantile(0.95),
    }


def _upstreams(gateway: Gateway) -> list[Json]:
    rows = []
    for upstream in gateway.config.snapshot.upstreams.values():
        health = gateway.board.of(upstream)
        rows.append(
            {
                "name": upstream.name,
                "provider": upstream.provider.name,
                "benched": health.benched_for.message if health.benched_for else None,
                "calls": health.attempts.total(),
                "failed": health.attempts.total() - health.attempts["ok"],
                "credits": health.credits,
            }
        )
    return rows


async def _clients(gateway: Gateway) -> list[Json]:
    """The busiest today."""
    snapshot, used = gateway.config.snapshot, await gateway.limits.known_today()
    clients = [snapshot.anonymous] if snapshot.anonymous else snapshot.clients.values()
    return [
        {
            "name": client.name,
            "policy": client.policy.name,
            "today": used.get(client.name, 0),
            "per_day": client.quota.per_day,
            "this_minute": gateway.limits.used_this_minute(client.name),
            "per_minute": client.quota.per_minute,
        }
        for client in heapq.nlargest(SHOWN_CLIENTS, clients, key=lambda c: used.get(c.name, 0))
    ]


async def _explain(gateway: Gateway, request: Request) -> Response:
    query, policies = query_string(request), gateway.config.snapshot.policies
    policy = policies.by_name.get(query.get("policy", policies.default_name))
    endpoint = ENDPOINTS.get(query.get("endpoint", "search"))
    if policy is None or endpoint is None or not query.get("url", "").strip():
        raise bad_request("give a url, and a policy and endpoint that exist")
    return json_response(explain(policy, endpoint, query["url"]))


View = Callable[[Gateway, Request], Awaitable[Response]]
VIEWS: dict[str, View] = {
    "/": partial(_file, "index.html", "text/html"),
    "/console.css": partial(_file, "console.css", "text/css"),
    "/console.js": partial(_file, "console.js", "text/javascript"),
    "/icon.svg": partial(_file, "icon.svg", "image/svg+xml"),
    "/api/status": _status,
    "/api/explain": _explain,
}
