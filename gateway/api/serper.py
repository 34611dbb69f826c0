"""Serper's own routes."""

import time

from gateway.api.params import parse_request
from gateway.api.wire import JSON, Reply, Wire
from gateway.endpoints import Endpoint
from gateway.pipeline import Call
from gateway.runtime import Gateway
from gateway.state.quota import DAY, MINUTE

UNLIMITED = 1_000_000_000
"""Clients compare Serper's `balance` and `rateLimit` with numbers, so no limit is a big one."""


async def search(endpoint: Endpoint, gateway: Gateway, call: Call, wire: Wire) -> Reply:
    request = parse_request(endpoint, wire.json() if wire.body.strip() else {}, wire.query())
    return Reply(200, (await gateway.pipeline.search(call, request)).body, [JSON])


async def account(gateway: Gateway, call: Call, wire: Wire) -> Reply:
    """The caller's own allowance. The operator's balance is never asked for."""
    quota = call.client.quota
    used = await gateway.limits.used_today(quota)
    return Reply.json(
        {
            "balance": UNLIMITED if quota.per_day is None else max(quota.per_day - used, 0),
            "rateLimit": -(-quota.per_minute // MINUTE) if quota.per_minute else UNLIMITED,
            "gateway": {
                "client": call.client.name,
                "policy": call.client.policy.name,
                "requests_per_minute": quota.per_minute,
                "requests_per_day": quota.per_day,
                "used_today": used,
                "resets_in_seconds": DAY - int(time.time()) % DAY,
            },
        }
    )
