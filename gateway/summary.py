"""What the gateway adds to a reply."""

from collections.abc import Sequence

from gateway.endpoints import Endpoint, Json
from gateway.policy.filter import Filtered
from gateway.policy.policy import EndpointPolicy
from gateway.upstream.model import Page
from gateway.upstream.router import Failures


def as_it_came(terms: EndpointPolicy, pages: Sequence[Page]) -> bool:
    """With nothing to restrict it, Serper's own reply gains nothing."""
    return (
        not (terms.restricted or terms.max_results) and pages[0].upstream.provider.name == "serper"
    )


def summarize(
    result: Filtered, endpoint: Endpoint, item: Json, pages: Sequence[Page], failures: Failures
) -> None:
    """Add the `gateway` object, and put the caller's own query back. `pages` are named in it."""
    reply = result.reply
    if endpoint.rows:
        reply.setdefault(endpoint.rows, [])
    if "q" in item:
        echo = reply.get("searchParameters")
        reply["searchParameters"] = {**(echo if type(echo) is dict else {}), "q": item["q"].strip()}
    summary: Json = {"total_results": result.delivered, "filtered": result.filtered}
    if result.unresolved:
        summary["unresolved"] = result.unresolved
    if pages:
        summary["provider"] = ",".join({page.upstream.provider.name: None for page in pages})
        if ignored := {name for page in pages for name in page.ignored}:
            summary["ignored"] = sorted(ignored)
    if failures:
        summary["failed"] = {name: error.code for name, error in failures.items()}
    reply["gateway"] = summary
