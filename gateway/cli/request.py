"""A command's own request, which goes the way of any caller's and counts against no client."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.bounds.budget import Memory
from gateway.cli import UsageError
from gateway.config.snapshot import Client
from gateway.model.caller import Caller
from gateway.observe.record import new_id
from gateway.pipeline.context import RequestContext
from gateway.policy.policy import Policy
from gateway.runtime import Gateway
from gateway.state.allowance import Allowance
from gateway.state.quota import Quota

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
