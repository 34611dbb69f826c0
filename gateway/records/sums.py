"""Summing a request's steps."""

from collections.abc import Iterable, Sequence

from gateway.policy.hosts import host_of
from gateway.policy.verdict import Verdict
from gateway.records.record import Refusals, Totals
from gateway.step import Step

MAX_REFUSALS = 200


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
