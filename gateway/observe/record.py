"""A finished request, with its steps summed. Logs, metrics, traces and the history read it."""

import random
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from gateway.model.step import Step
from gateway.policy.hosts import host_of
from gateway.policy.judge import Verdict

MAX_REFUSALS = 200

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


def upstream_of(steps: Sequence[Step]) -> str | None:
    if len(steps) == 1:
        return steps[0].upstream
    return ",".join({step.upstream: None for step in steps if step.upstream}) or None


def cache_of(steps: Sequence[Step]) -> str | None:
    """A hit only if nothing had to be bought."""
    result = None
    for step in steps:
        for lookup in step.lookups:
            if not lookup.hit:
                return "miss"
            result = "hit"
    return result


def totals_of(steps: Sequence[Step]) -> Totals:
    totals = Totals(upstream_of(steps), cache_of(steps))
    for step in steps:
        totals.attempts += len(step.attempts)
        totals.tokens_in += step.tokens[0]
        totals.tokens_out += step.tokens[1]
        for attempt in step.attempts:
            totals.upstream_seconds += attempt.seconds
            totals.credits += attempt.credits
            totals.cost += attempt.cost
        for lookup in step.lookups:
            totals.credits_saved += lookup.credits_saved
        for decisions in step.decisions:
            if not step.beside:
                totals.delivered += decisions.delivered
                totals.filtered += decisions.filtered
                totals.unresolved += decisions.unresolved
                totals.cut += decisions.cut
                totals.by_breadcrumb += decisions.by_breadcrumb
            _note(totals.refused, decisions.refusals)
        if step.outcome:
            # Where it ended, or else where it began.
            link = step.decisions[-1].rows[0][0] if step.decisions else step.asked[0]
            totals.pages.append(
                {"host": host_of(link), "by": step.upstream, "outcome": step.outcome}
            )
        if step.would_refuse:
            totals.would_remove += len(step.would_remove)
            _note(totals.would_refuse, step.would_refuse)
    return totals


def _note(refusals: Refusals, verdicts: Iterable[Verdict]) -> None:
    for verdict in verdicts:
        if len(refusals) == MAX_REFUSALS:
            return
        refusals[verdict.host, verdict.reason] = None
