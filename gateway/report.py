"""What a policy in report mode would have taken from what is being delivered."""

from collections.abc import Iterable

from gateway.core.turns import pause
from gateway.policy.decisions import Filtered
from gateway.policy.policy import EndpointPolicy
from gateway.policy.verdict import Verdict, closed
from gateway.step import Step


def report(
    step: Step, reported: EndpointPolicy, urls: Iterable[str], filtered: Iterable[Filtered]
) -> None:
    """`filtered` is what is being delivered, filtered again as if `reported` were enforced."""
    shut = None if reported.permitted else closed(step.endpoint)
    for each in filtered:
        step.would_refuse |= each.decisions.refusals
        for _, _, verdict in () if step.beside else each.decisions.rows:
            pause()
            if not verdict.allowed:
                step.would_remove.append(verdict)
            elif shut:
                step.would_remove.append(Verdict(False, shut.reason, verdict.host))
    for verdict in map(reported.pages.to_fetch, urls):
        if not verdict.allowed:
            step.would_refuse[verdict] = None
    if shut:
        step.would_refuse[shut] = None
