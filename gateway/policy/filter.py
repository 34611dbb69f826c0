"""The filter: what may be delivered of a search's reply, or of a page."""

import re

from gateway.core.endpoints import Endpoint, Json
from gateway.policy.decisions import Decisions, Filtered
from gateway.policy.invisible import visible, without_hidden
from gateway.policy.markdown import filter_links
from gateway.policy.policy import EndpointPolicy
from gateway.policy.verdict import MALFORMED, Verdict
from gateway.policy.walk import Walk


def filter_reply(
    reply: Json, endpoint: Endpoint, policy: EndpointPolicy, limit: int | None = None
) -> Filtered:
    """What may be delivered of a search's reply, with its main list then cut to `limit` rows."""
    walk = Walk(policy, Decisions())
    blocks = walk.blocks(visible(reply) if policy.restricted else reply, endpoint, limit)
    # Where breadcrumbs decide, a page whose rows are all settled waits for nothing.
    settled = policy.trust_displayed_link and not walk.decisions.unresolved
    return Filtered(blocks, walk.decisions, [] if settled else walk.opaque)


def filter_page(url: str, reply: Json, policy: EndpointPolicy) -> Filtered:
    """What may be delivered of a page. Its URL has passed, and is the source of its text."""
    walk = Walk(policy, Decisions.on_url(url, policy.pages.link(url)))
    reply = without_hidden(reply) if policy.restricted else reply
    page = dict(walk.members(reply, True, 0, all_links=True))
    for name in ("text", "markdown"):
        if type(text := page.get(name)) is str:
            page[name] = filter_links(text, url, walk.passes_in_text)
    return Filtered(page, walk.decisions, [])


def scraped_elsewhere(reply: Json, policy: EndpointPolicy) -> tuple[str, Verdict] | None:
    """The refusal, if a page calls itself, or its scraper calls it, by a URL that does not pass."""
    metadata = reply.get("metadata")
    claims = [metadata.get(name) for name in ("og:url", "url")] if type(metadata) is dict else []
    for claim in claims:
        for link in claim if isinstance(claim, list) else [claim]:
            if isinstance(link, str):
                link = re.sub(r"\A//", "https://", link.strip())
                if not (verdict := policy.pages.link(link)).allowed and verdict is not MALFORMED:
                    return link, verdict
    return None
