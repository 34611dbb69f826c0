"""A command's own request, which goes the way of any caller's and counts against no client."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.caller import Caller
from gateway.cli import UsageError
from gateway.config.snapshot import Client
from gateway.core.pool import Memory
from gateway.limits.allowance import Allowance
from gateway.limits.quota import Quota
from gateway.policy.policy import Policy
from gateway.records.record import new_id
from gateway.request import RequestContext
from gateway.runtime import Gateway

_NAME = "(command line)"


@contextmanager
def own_request(gateway: Gateway, policy: Policy) -> Iterator[RequestContext]:
    snapshot, key = gateway.config.snapshot, None
    if snapshot.forwards_keys and not (key := os.environ.get("SERPER_API_KEY", "").strip()):
        raise UsageError("this gateway forwards callers' keys, so set SERPER_API_KEY to yours")
    client = Client(_NAME, policy, Quota(_NAME))
    with Memory(gateway.memory, _NAME, leave_room=False) as memory:
        caller = Caller(new_id(), _NAME, gateway.via, memory, key)
        yield RequestContext(
            _NAME, snapshot, client, caller, Allowance(gateway.limits, client.quota)
        )
