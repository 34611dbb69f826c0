"""A finished request, with its steps summed. Logs, metrics, traces and the history read it."""

import random
from collections.abc import Mapping, Sequence

from msgspec import Struct

from gateway.step import Step

Refusals = dict[tuple[str | None, str], None]
"""Each host, where there is one, with its reason."""


class Totals(Struct):
    upstream: str | None = None
    cache: str | None = None
    attempts: int = 0
    upstream_seconds: float = 0
    credits: float = 0
    credits_saved: float = 0
    cost: int = 0
    delivered: int = 0
    filtered: int = 0
    unresolved: int = 0
    cut: int = 0
    by_breadcrumb: int = 0
    would_remove: int = 0
    refused: Refusals = {}
    would_refuse: Refusals = {}
    pages: list[dict[str, str | None]] = []
    tokens_in: int = 0
    tokens_out: int = 0


class Record(Struct):
    id: str
    time: float
    seconds: float
    endpoint: str
    config_version: str
    status: int
    code: str | None
    totals: Totals
    steps: Sequence[Step] = ()
    client: str | None = None
    team: str | None = None
    policy: str | None = None
    policy_texts: Mapping[str, str] | None = None
    """By file."""
    counted: int = 0
    """As how many requests the client's limits count it."""
    query: str | None = None
    guarded: Sequence[tuple[str, str]] = ()
    """Each kind of text that the guard found, with what it did."""
    address: str | None = None
    """The caller's, if its key was refused."""
    traceparent: str | None = None


def new_id() -> str:
    return f"{random.getrandbits(64):016x}"
