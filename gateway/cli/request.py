"""A command's own request, which goes the way of any caller's and counts against no client."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.cli import UsageError
from gateway.config.snapshot import Client
from gateway.limits.quota import Quota
from gateway.policy.policy import Policy
from gateway.request import Request
from gateway.runtime import Gateway

_NAME = "(command line)"


@contextmanager
def own_request(gateway: Gateway, policy: Policy) -> Iterator[Request]:
    request = gateway.new_request(_NAME)
    request.client, request.memory.leave_room = Client(_NAME, policy, Quota(_NAME)), False
    if request.snapshot.forwards_keys:
        request.upstream_key = os.environ.get("SERPER_API_KEY", "").strip()
        if not request.upstream_key:
            raise UsageError("this gateway forwards callers' keys, so set SERPER_API_KEY to yours")
    with request.memory:
        yield request
