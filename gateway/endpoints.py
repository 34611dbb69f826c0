"""Serper's endpoints, and a checked request for one of them."""

from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True, slots=True, eq=False)
class Endpoint:
    name: str
    rows: str | None
    """The key of the reply's main list."""
    needs: tuple[str, ...] = ("q",)
    """A request must give one of these fields."""
    takes_operators: bool = False
    """Whether `site:` means anything in its query."""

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
        Endpoint("lens", "organic", needs=("url",)),
        Endpoint("scrape", None, needs=("url",)),
        Endpoint("resolve", None, needs=()),
    )
}
SEARCH = ENDPOINTS["search"]
IMAGES = ENDPOINTS["images"]
SCRAPE = ENDPOINTS["scrape"]
RESOLVE = ENDPOINTS["resolve"]

SERPER_HOSTS = ("google.serper.dev", "scrape.serper.dev")
DEFAULT_NUM = 10


@dataclass(slots=True)
class SearchRequest:
    """What every front door turns its input into."""

    endpoint: Endpoint
    items: list[Json]
    """Serper's parameters, one set per search."""
    batch: bool = False
    """Whether it came as an array, even of one."""
    limit: int | None = None
    """The most rows to deliver, for a front door that asks for more than it wants."""
