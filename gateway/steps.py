"""The steps of a request, each with its calls, cost and verdicts, and their sum."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from gateway.core.endpoints import Endpoint
from gateway.core.turns import pause
from gateway.policy.decisions import Decisions, Filtered
from gateway.policy.hosts import host_of
from gateway.policy.policy import EndpointPolicy
from gateway.policy.verdict import Verdict, closed

MAX_REFUSALS = 200

Refusals = dict[tuple[str | None, str], None]
"""Each refused host, where there is one, with the reason."""


class Attempt(Struct, frozen=True):
    """One outbound call."""

    upstream: str
    outcome: str
    """An error's code, or "ok"."""
    began: float
    seconds: float
    billable: bool = False
    """The upstream answered, or may have charged without answering."""
    credits: float = 0
    cost: int = 0


class Step(Struct):
    """One search, read or call to the model. A batch of searches is one step."""

    endpoint: Endpoint
    asked: Sequence[str]
    """Its queries or URLs."""
    deadline: float
    began: float = 0
    narrowed: bool = False
    """The caller named sources of its own."""
    upstream: str | None = None
    """The upstreams that answered, or else the last one tried."""
    attempts: list[Attempt] = []
    cache: str | None = None
    """It is "hit" only if nothing had to be fetched."""
    credits_saved: float = 0
    decisions: list[Decisions] = []
    """The filter's decisions on each search or page."""
    would_refuse: dict[Verdict, None] = {}
    """What a policy in report mode would have refused, in any block."""
    would_remove: list[Verdict] = []
    """The same, for each row of the main list."""
    outcome: str | None = None
    """How a read ended: an error's code, or "ok"."""
    ended: float = 0
    with_search: bool = False
    """It reads a page for one of a search's rows."""
    tokens: tuple[int, int] = (0, 0)
    """The model's tokens in and out."""

    def note_lookup(self, *, hit: bool, credits_saved: float = 0) -> None:
        self.cache = "hit" if hit and self.cache != "miss" else "miss"
        self.credits_saved += credits_saved

    def report(
        self, policy: EndpointPolicy, urls: Iterable[str], again: Iterable[Filtered]
    ) -> None:
        """Note what a policy in report mode would refuse. `again` is the reply, filtered by it."""
        shut = None if policy.permitted else closed(self.endpoint)
        for each in again:
            self.would_refuse |= each.decisions.refusals
            for _, _, verdict in () if self.with_search else each.decisions.rows:
                pause()
                if not verdict.allowed:
                    self.would_remove.append(verdict)
                elif shut:
                    self.would_remove.append(Verdict(False, shut.reason, verdict.host))
        for verdict in map(policy.pages.to_fetch, urls):
            if not verdict.allowed:
                self.would_refuse[verdict] = None
        if shut:
            self.would_refuse[shut] = None


class PageRead(Struct, frozen=True):
    """One read, as the audit log shows it."""

    host: str | None
    by: str | None
    outcome: str


class Summary(Struct):
    """The sum of a request's steps."""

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
    pages: list[PageRead] = []
    tokens_in: int = 0
    tokens_out: int = 0


def upstream_of(steps: Sequence[Step]) -> str | None:
    if len(steps) == 1:
        return steps[0].upstream
    return ",".join({step.upstream: None for step in steps if step.upstream}) or None


def cache_of(steps: Sequence[Step]) -> str | None:
    result = None
    for step in steps:
        if step.cache == "miss":
            return "miss"
        result = step.cache or result
    return result


def summarize(steps: Sequence[Step]) -> Summary:
    total = Summary(upstream_of(steps), cache_of(steps))
    for step in steps:
        total.attempts += len(step.attempts)
        total.credits_saved += step.credits_saved
        total.tokens_in += step.tokens[0]
        total.tokens_out += step.tokens[1]
        for attempt in step.attempts:
            total.upstream_seconds += attempt.seconds
            total.credits += attempt.credits
            total.cost += attempt.cost
        for decisions in step.decisions:
            if not step.with_search:
                total.delivered += decisions.delivered
                total.filtered += decisions.filtered
                total.unresolved += decisions.unresolved
                total.cut += decisions.cut
                total.by_breadcrumb += decisions.by_breadcrumb
            _note(total.refused, decisions.refusals)
        if step.outcome:
            # The host is where the read ended, or else where it began.
            link = step.decisions[-1].rows[0][0] if step.decisions else step.asked[0]
            total.pages.append(PageRead(host_of(link), step.upstream, step.outcome))
        if step.would_refuse:
            total.would_remove += len(step.would_remove)
            _note(total.would_refuse, step.would_refuse)
    return total


def _note(refusals: Refusals, verdicts: Iterable[Verdict]) -> None:
    for verdict in verdicts:
        if len(refusals) == MAX_REFUSALS:
            return
        refusals[verdict.host, verdict.reason] = None
