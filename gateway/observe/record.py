"""A finished request, with its steps summed. The audit log, metrics and the console read it."""

import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gateway.model.step import Step
from gateway.policy.hosts import host_of
from gateway.policy.judge import Verdict

MAX_REFUSALS = 200

Refusal = tuple[str | None, str]
"""A host, where there is one, and the reason."""


class PageRead(NamedTuple):
    host: str | None
    """Where it ended, or else where it began."""
    by: str | None
    outcome: str


class Totals(NamedTuple):
    upstream: str | None = None
    cache: str | None = None
    attempts: int = 0
    upstream_seconds: float = 0
    credits: float = 0
    credits_saved: float = 0
    delivered: int = 0
    filtered: int = 0
    unresolved: int = 0
    by_breadcrumb: int = 0
    refused: Sequence[Refusal] = ()
    would_refuse: Sequence[Refusal] = ()
    pages: Sequence[PageRead] = ()
    tokens_in: int = 0
    tokens_out: int = 0


class Record(NamedTuple):
    id: str
    time: float
    seconds: float
    endpoint: str
    config_version: str
    status: int
    code: str | None
    client: str | None = None
    policy: str | None = None
    totals: Totals = Totals()
    query: str | None = None
    guarded: Sequence[tuple[str, str]] = ()
    """Each kind of text that the guard found, with what it did."""


def new_id() -> str:
    return random.randbytes(8).hex()


def upstream_of(steps: Sequence[Step]) -> str | None:
    return ",".join({step.upstream: None for step in steps if step.upstream}) or None


def cache_of(steps: Sequence[Step]) -> str | None:
    """A hit only if nothing had to be bought."""
    hits = [lookup.hit for step in steps for lookup in step.lookups]
    return ("hit" if all(hits) else "miss") if hits else None


def query_of(steps: Sequence[Step]) -> str | None:
    return "\n".join(text for step in steps for text in step.asked) if steps else None


def totals_of(steps: Sequence[Step]) -> Totals:
    attempts = delivered = filtered = unresolved = by_breadcrumb = tokens_in = tokens_out = 0
    seconds: float = 0
    credits: float = 0
    saved: float = 0
    refused: dict[Refusal, None] = {}
    would_refuse: dict[Refusal, None] = {}
    pages = []
    for step in steps:
        attempts += len(step.attempts)
        tokens_in, tokens_out = tokens_in + step.tokens[0], tokens_out + step.tokens[1]
        for attempt in step.attempts:
            seconds += attempt.seconds
            credits += attempt.credits
        for lookup in step.lookups:
            saved += lookup.credits_saved
        for decisions in step.decisions:
            if not step.beside:
                delivered += decisions.delivered
                filtered += decisions.filtered
                unresolved += decisions.unresolved
                by_breadcrumb += decisions.by_breadcrumb
            _note(refused, decisions.refusals)
        if step.outcome:
            link = step.decisions[-1].rows[0][0] if step.decisions else step.asked[0]
            pages.append(PageRead(host_of(link), step.upstream, step.outcome))
        _note(would_refuse, step.would_refuse)
    return Totals(
        upstream_of(steps), cache_of(steps), attempts, seconds, credits, saved,
        delivered, filtered, unresolved, by_breadcrumb, list(refused), list(would_refuse), pages,
        tokens_in, tokens_out,
    )  # fmt: skip


def _note(refusals: dict[Refusal, None], verdicts: Iterable[Verdict]) -> None:
    for verdict in verdicts:
        if len(refusals) == MAX_REFUSALS:
            return
        refusals[verdict.host, verdict.reason] = None
