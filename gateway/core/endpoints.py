"""Serper's endpoints, which are also the kinds of search that a policy can name."""

from typing import Any

from msgspec import Struct

Json = dict[str, Any]


class Endpoint(Struct, frozen=True, eq=False):
    name: str
    rows: str | None
    """The key of the reply's main list."""
    needs: tuple[str, ...] = ("q",)
    """A request must give one of these fields."""
    takes_operators: bool = False
    """Whether `site:` means anything in its query."""
    cached_if: str | None = None
    """The key that a reply with no main list must have to be cached."""
    credits: int = 1
    """The cost of a reply that does not state one."""
    shows_health: bool = True
    """Whether its failures count against an upstream. A page that will not load does not."""
    paced: bool = True

    @property
    def fetches_url(self) -> bool:
        return self.needs == ("url",)


ENDPOINTS = {
    endpoint.name: endpoint
    for endpoint in (
        Endpoint("search", "organic", takes_operators=True),
        Endpoint("news", "news", takes_operators=True),
        Endpoint("images", "images", takes_operators=True),
        Endpoint("videos", "videos", takes_operators=True),
        Endpoint("scholar", "organic", takes_operators=True),
        Endpoint("places", "places"),
        Endpoint("maps", "places", needs=("q", "ll", "placeId", "cid")),
        Endpoint("reviews", "reviews", needs=("cid", "fid", "placeId")),
        Endpoint("shopping", "shopping"),
        Endpoint("patents", "organic"),
        Endpoint("autocomplete", "suggestions"),
        Endpoint("lens", "organic", needs=("url",), shows_health=False),
        Endpoint("scrape", None, needs=("url",), cached_if="text", shows_health=False),
        # It has a rate limit of its own, and is slow enough to starve searches of turns.
        Endpoint("resolve", None, needs=(), credits=0, shows_health=False, paced=False),
    )
}
SEARCH = ENDPOINTS["search"]
NEWS = ENDPOINTS["news"]
IMAGES = ENDPOINTS["images"]
SCRAPE = ENDPOINTS["scrape"]
RESOLVE = ENDPOINTS["resolve"]
ANSWER = Endpoint("answer", None)
"""The gateway's own endpoint. It has no route, but a policy can close it."""
GOVERNED = ENDPOINTS | {ANSWER.name: ANSWER}

HOSTS = {
    "serper": ("google.serper.dev", "scrape.serper.dev"),
    "tavily": ("api.tavily.com",),
    "exa": ("api.exa.ai",),
    "brave": ("api.search.brave.com",),
    "firecrawl": ("api.firecrawl.dev",),
}
"""The names that clients hard-code. Perplexity's also serves chat, so it is left alone."""
