"""Judging the URLs that a caller names, before anything is sent for them."""

from collections.abc import Sequence
from functools import partial

from gateway.bounds.turns import in_turns
from gateway.errors import GatewayError, denied
from gateway.model.step import Step
from gateway.policy.addresses import points_inward
from gateway.policy.decisions import Decisions
from gateway.policy.hosts import host_of
from gateway.policy.judge import INWARD, OPAQUE, Verdict
from gateway.policy.policy import EndpointPolicy
from gateway.upstream.model import Route
from gateway.upstream.resolver import Resolver, Wait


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
        real = await resolver.resolve(route.upstreams[0], opaque, step, Wait.LONG)
        urls = [real.get(url, url) for url in urls]
        verdicts = await in_turns(partial(_judge, urls, policies), sum(map(len, urls)))
    for url, verdict in verdicts:
        if not verdict.allowed:
            raise refuse_url(url, verdict, step)
    return list(urls)


def refuse_url(url: str, verdict: Verdict, step: Step) -> GatewayError:
    step.decisions.append(Decisions.on_url(url, verdict))
    if verdict.reason == INWARD:
        return GatewayError(403, "address_denied", "url is not on the public internet")
    # The rule is for the audit log. A caller learns only what it can do something about.
    if verdict.host:
        return denied("url is not a source that the policy allows")
    return denied(f"url cannot be checked: {verdict.reason}")


def _judge(urls: Sequence[str], policies: Sequence[EndpointPolicy]) -> list[tuple[str, Verdict]]:
    return [(url, _verdict(url, policy)) for url, policy in zip(urls, policies, strict=True)]


def _verdict(url: str, policy: EndpointPolicy) -> Verdict:
    verdict = policy.pages.to_fetch(url)
    # A scraper may supply a missing scheme.
    if verdict.allowed and points_inward(url if "://" in url else f"http://{url.strip()}"):
        return Verdict(False, INWARD, host_of(url))
    return verdict
