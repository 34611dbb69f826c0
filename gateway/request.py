"""One request, from its arrival to its record."""

import random
import time
from collections.abc import Mapping, Sequence

from msgspec import field

from gateway.config.routes import Route
from gateway.config.snapshot import Client, Snapshot
from gateway.core.endpoints import Endpoint
from gateway.core.errors import GatewayError
from gateway.limits.quota import Quota
from gateway.outbound.caller import Caller
from gateway.policy.policy import Layer, Policy
from gateway.steps import Step, Summary, summarize

STRANGER = Client("", Policy([Layer("", endpoints=frozenset())]), Quota(""))
"""The client of a request whose key has not been accepted. It may do nothing."""


class Request(Caller, kw_only=True, eq=False):
    endpoint: str
    """The name that the records give to what was asked for."""
    snapshot: Snapshot
    """The config, which it keeps to the end whatever is reloaded."""
    time: float = 0
    client: Client = STRANGER
    key: str = ""
    """The key that the caller gave."""
    query_string: bytes = b""
    body: bytes = b""
    deadline: float | None = None
    """For the whole request, however many steps it takes."""
    steps: list[Step] = field(default_factory=list)
    guarded: dict[tuple[str, str], None] = field(default_factory=dict)
    """Each kind of text that the guard found, with what it did."""
    error: GatewayError | None = None
    """Why it failed, even where its protocol says so inside a 200."""

    # These are set when it has ended.
    status: int = 0
    seconds: float = 0
    summary: Summary = field(default_factory=Summary)
    logged_query: str | None = None
    address: str | None = None
    """The caller's network address, if its key was refused."""
    traceparent: str | None = None

    @property
    def routes(self) -> Mapping[Endpoint, Route]:
        return self.snapshot.routes_of[self.client.policy.name]

    @property
    def code(self) -> str | None:
        return self.error.code if self.error else None

    @property
    def counted(self) -> int:
        """As how many requests its client's limits count it."""
        return self.allowance.counted if self.allowance else 0

    async def count(self, total: int) -> None:
        """Count it as this many requests in all. Raises GatewayError if they do not fit."""
        if self.allowance:
            await self.allowance.count(total)

    def refund(self) -> None:
        """Give a failed request back to its client's limits, unless it may have been billed."""
        attempts = [attempt for step in self.steps for attempt in step.attempts]
        if self.allowance and not any(attempt.billable for attempt in attempts):
            self.allowance.give_back(minute_too=not attempts)

    def begin(self, endpoint: Endpoint, asked: Sequence[str]) -> Step:
        """Add a step. The first one sets the request's deadline, unless it has one."""
        route, now = self.routes[endpoint], time.monotonic()
        if self.deadline is None:
            self.deadline = now + route.longest_seconds
        step = Step(endpoint, asked, min(self.deadline, now + route.deadline_seconds), now)
        self.steps.append(step)
        return step

    def end(self, status: int, seconds: float) -> None:
        self.status = self.error.status if self.error else status
        self.seconds, self.summary = seconds, summarize(self.steps)


def new_id() -> str:
    return f"{random.getrandbits(64):016x}"
