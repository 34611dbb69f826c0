"""One request: whose it is, the config that it runs under, and its steps so far."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gateway.caller import Caller
from gateway.config.routes import Route
from gateway.config.snapshot import Client, Snapshot
from gateway.core.endpoints import Endpoint
from gateway.core.errors import GatewayError
from gateway.limits.allowance import Allowance
from gateway.step import Step


@dataclass(slots=True)
class RequestContext:
    name: str
    """What the audit log calls its endpoint."""
    snapshot: Snapshot
    """Kept to the end, whatever is reloaded."""
    client: Client
    caller: Caller
    allowance: Allowance
    key: str = field(default="", repr=False)
    """As the caller gave it."""
    guarded: dict[tuple[str, str], None] = field(default_factory=dict)
    """Each kind of text that the guard found, with what it did."""
    body: bytes = b""
    steps: list[Step] = field(default_factory=list)
    error: GatewayError | None = None
    """Why it failed, even where its protocol says so inside a 200."""

    @property
    def routes(self) -> Mapping[Endpoint, Route]:
        return self.snapshot.routes_of[self.client.policy.name]

    def begin(self, endpoint: Endpoint, asked: Sequence[str]) -> Step:
        """The first step sets the request's deadline, unless it has one."""
        caller, route, now = self.caller, self.routes[endpoint], time.monotonic()
        if caller.deadline is None:
            caller.deadline = now + route.longest_seconds
        step = Step(
            caller, endpoint, asked, min(caller.deadline, now + route.deadline_seconds), now
        )
        self.steps.append(step)
        return step

    def refund(self) -> None:
        """Give a failed request back to its client's limits, unless it may have been billed."""
        attempts = [attempt for step in self.steps for attempt in step.attempts]
        if not any(attempt.billable for attempt in attempts):
            self.allowance.give_back(minute_too=not attempts)
