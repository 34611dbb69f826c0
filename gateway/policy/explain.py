"""Explaining a verdict to an operator, on the command line or in the console."""

import re

from msgspec.structs import asdict

from gateway.core.endpoints import Endpoint, Json
from gateway.policy.policy import EndpointPolicy, Policy
from gateway.policy.verdict import Verdict, closed


def as_link(text: str) -> str:
    """Add `https://` if there is no scheme, since people paste bare domains."""
    return text.strip() if re.match(r"[^/?#]*://", text) else f"https://{text.strip()}"


def explain(policy: Policy, endpoint: Endpoint, url: str) -> Json:
    link = as_link(url)
    verdict = _verdict(policy.enforced[endpoint], endpoint, link)
    outcome = "allowed" if verdict.allowed else "refused"
    if verdict.allowed and endpoint in policy.reported:
        verdict = _verdict(policy.reported[endpoint], endpoint, link)
        outcome = "allowed" if verdict.allowed else "reported"
    return {
        "url": link,
        "policy": policy.name,
        "verdict": outcome,
        "allowed": outcome != "refused",
        "host": verdict.host,
        "reason": verdict.reason,
        "rule": asdict(verdict.rule) if verdict.rule else None,
    }


def _verdict(applied: EndpointPolicy, endpoint: Endpoint, link: str) -> Verdict:
    if not applied.permitted:
        return closed(endpoint)
    return applied.pages.to_fetch(link) if endpoint.fetches_url else applied.pages.link(link)
