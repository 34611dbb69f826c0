"""The filter, which removes from a search's reply or a page what the policy refuses."""

import re

from gateway.core.endpoints import Endpoint, Json
from gateway.policy.decisions import Decisions, Filtered
from gateway.policy.invisible import visible, without_hidden
from gateway.policy.links import Links
from gateway.policy.policy import EndpointPolicy
from gateway.policy.verdict import MALFORMED, Verdict
from gateway.policy.walk import Walk

_OWN_ADDRESS = re.compile(r"(?:(?:og|twitter|canonical)[:_-]?)?url|canonical", re.IGNORECASE)


def filter_reply(
    reply: Json, endpoint: Endpoint, policy: EndpointPolicy, limit: int | None = None
) -> Filtered:
    """Filter a search's reply, then cut its main list to `limit` rows."""
    walk = Walk(policy, Decisions())
    blocks = walk.blocks(visible(reply) if policy.restricted else reply, endpoint, limit)
    # If displayed hosts are trusted and decided every row, no link is worth waiting to resolve.
    settled = policy.trust_displayed_link and not walk.decisions.unresolved
    return Filtered(blocks, walk.decisions, [] if settled else walk.opaque)


def filter_page(
    url: str, reply: Json, links: Links, policy: EndpointPolicy
) -> tuple[Filtered, Links]:
    """Filter a page's fields, and say which of the links in its text may stay.

    Its URL has already passed, and counts as the source of its text.
    """
    walk = Walk(policy, Decisions.on_url(url, policy.pages.link(url)))
    reply = without_hidden(reply) if policy.restricted else reply
    page = dict(walk.members(reply, True, 0, all_links=True))
    allowed = Links(
        [link for link in links.pages if walk.passes_in_text(link, False)],
        [link for link in links.media if walk.passes_in_text(link, True)],
    )
    return Filtered(page, walk.decisions, []), allowed


def scraped_elsewhere(reply: Json, policy: EndpointPolicy) -> tuple[str, Verdict] | None:
    """Return the URL and verdict if the page's metadata gives it a URL that is refused."""
    metadata = reply.get("metadata")
    fields = metadata.items() if type(metadata) is dict else ()
    for claim in (value for name, value in fields if _OWN_ADDRESS.fullmatch(name)):
        for link in claim if isinstance(claim, list) else [claim]:
            if isinstance(link, str):
                link = re.sub(r"\A//", "https://", link.strip())
                if not (verdict := policy.pages.link(link)).allowed and verdict is not MALFORMED:
                    return link, verdict
    return None
