"""What a URL can give, and the jobs that workers take. Both are encoded as MessagePack."""

import msgspec
from msgspec import Struct

from gateway.core.endpoints import Json
from gateway.policy.links import Links


class Content(Struct, frozen=True, tag=True):
    text: str
    title: str = ""
    markdown: str = ""
    """Empty where the page has no markup."""
    claims: dict[str, list[str]] = {}
    """The addresses that the page gives for itself, such as its `og:url`."""
    links: Links | None = None
    """Those in the text and the Markdown, once they have been found."""


class Redirect(Struct, frozen=True, tag=True):
    location: str


class Status(Struct, frozen=True, tag=True):
    """A reply that is neither a page nor a redirect."""

    code: int


class Robots(Struct, frozen=True, tag=True):
    rules: str


class Failure(Struct, frozen=True, tag=True):
    why: str
    """It completes the sentence "the page ..."."""
    final: bool
    """No scraper would do better."""


Hop = Content | Redirect | Status | Robots | Failure


class Fetched(Struct, frozen=True):
    """A page before the filter."""

    url: str
    """The last address that is known."""
    blocks: Json
    """The page under Serper's names, with whatever else a scraper sent."""
    provider: str
    size: int
    links: Links | None = None


class PageJob(Struct, frozen=True, tag=True):
    """Turn a body into a hop."""

    url: str
    content_type: str
    body: bytes
    whole: bool = False


class RobotsJob(Struct, frozen=True, tag=True):
    """Say whether robots.txt lets an agent fetch a URL."""

    url: str
    agent: str
    rules: str


class FindLinksJob(Struct, frozen=True, tag=True):
    """List the links in a page's texts."""

    url: str
    texts: list[str]


class KeepLinksJob(Struct, frozen=True, tag=True):
    """Remove all other links from a page's texts."""

    url: str
    texts: list[str]
    allowed: Links


Job = PageJob | RobotsJob | FindLinksJob | KeepLinksJob

encode = msgspec.msgpack.encode


def decode_hop(encoded: bytes) -> Hop:
    hop: Hop = _hops.decode(encoded)
    return hop


_hops = msgspec.msgpack.Decoder(Hop)
