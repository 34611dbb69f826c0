"""One search or read within a request, with its own cost and decisions."""

from collections.abc import Sequence

from msgspec import Struct

from gateway.caller import Caller
from gateway.core.endpoints import Endpoint
from gateway.policy.decisions import Decisions
from gateway.policy.verdict import Verdict


class Attempt(Struct, frozen=True):
    """One call to an upstream."""

    upstream: str
    outcome: str
    """An error's code, or "ok"."""
    began: float
    seconds: float
    billable: bool = False
    """The upstream answered, or may have charged without answering."""
    credits: float = 0
    cost: int = 0


class Lookup(Struct, frozen=True):
    """One reply, from the cache or not."""

    hit: bool
    credits_saved: float = 0


class Step(Struct):
    """A batch is one step, since its searches share an upstream's call."""

    caller: Caller
    endpoint: Endpoint
    asked: Sequence[str]
    """Its queries or URLs."""
    deadline: float
    began: float = 0
    ended: float = 0
    """Of a read."""
    narrowed: bool = False
    """The caller named sources of its own."""
    upstream: str | None = None
    """Those that answered, or else the last one tried."""
    attempts: list[Attempt] = []
    lookups: list[Lookup] = []
    decisions: list[Decisions] = []
    """For each search or page."""
    outcome: str | None = None
    """Of a read: an error's code, or "ok"."""
    beside: bool = False
    """It is a read that rides on a search."""
    tokens: tuple[int, int] = (0, 0)
    """Of a model's call: in, and out."""
    would_refuse: dict[Verdict, None] = {}
    """Under a policy in report mode, from any block."""
    would_remove: list[Verdict] = []
    """The same, for each row of the main list."""
