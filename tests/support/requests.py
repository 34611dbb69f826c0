"""Requests that have ended, for writing a history without serving them."""

from types import SimpleNamespace

from gateway.config.snapshot import Client
from gateway.core.pool import Memory, Pool
from gateway.limits.quota import Quota
from gateway.policy.policy import Layer, Policy
from gateway.request import Request

_POLICY = Policy([Layer("default")])


def ended_request(name, time, client, counted=0, version="v", seconds=0, **fields):
    request = Request(
        id=name,
        time=time,
        endpoint="search",
        snapshot=SimpleNamespace(version=version),
        client=Client(client, _POLICY, Quota(client)),
        memory=Memory(Pool()),
        allowance=SimpleNamespace(counted=counted),
        **fields,
    )
    request.end(200, seconds)
    return request
