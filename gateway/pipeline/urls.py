"""Judging the URLs that a caller names, before anything is sent for them."""

from collections.abc import Sequence
from functools import partial

from gateway.bounds.turns import in_turns
from gateway.errors import GatewayError, denied
from gateway.model.step import Step
from gateway.policy.decisions import Decisions
from gateway.policy.judge import OPAQUE, Verdict
from gateway.policy.policy import EndpointPolicy
from gateway.upstream.model import Route
from gateway.upstream.resolver import Resolver


async def allowed_urls(
    urls: Sequence[str],
    policies: Sequence[EndpointPolicy],
    route: Route,
    step: Step,
    resolver: Resolver,
) -> list[str]:
    """The URLs, with the real one in place of each that is opaque. Raises a 403 for any other."""
    verdicts = await in_turns(partial(_judge, urls, policies), sum(map(len, urls)))
    opaque = [url for url, verdict in verdicts if verdict is OPAQUE]
    if opaque and route.upstreams:
        real = await resolver.resolve(route.upstreams[0], opaque, step)
        urls = [real.get(url, url) for url in urls]
        verdicts = await in_turns(partial(_judge, urls, policies), sum(map(len, urls)))
    for url, verdict in verdicts:
        if not verdict.allowed:
            raise refuse_url(url, verdict, step)
    return list(urls)


def refuse_url(url: str, verdict: Verdict, step: Step) -> GatewayError:
    step.decisions.append(Decisions.on_url(url, verdict))
    # The rule is for the audit log. A caller learns only what it can do something about.
    if verdict.host:
        return denied("url is not a source that the policy allows")
    return denied(f"url cannot be checked: {verdict.reason}")


def _judge(urls: Sequence[str], policies: Sequence[EndpointPolicy]) -> list[tuple[str, Verdict]]:
    return [(url, policy.pages.link(url)) for url, policy in zip(urls, policies, strict=True)]
