"""What a URL can give, and the jobs that workers take. Both are encoded as MessagePack."""

import msgspec
from msgspec import Struct


class Content(Struct, frozen=True, tag=True):
    text: str
    title: str = ""
    markdown: str = ""
    """Empty where the page has no markup."""
    claimed_url: str = ""
    """The address that the page gives for itself."""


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


class PageJob(Struct, frozen=True, tag=True):
    """Turn a body into a hop."""

    url: str
    content_type: str
    body: bytes


class RobotsJob(Struct, frozen=True, tag=True):
    """Say whether robots.txt lets an agent fetch a URL."""

    url: str
    agent: str
    rules: str


Job = PageJob | RobotsJob

encode = msgspec.msgpack.encode


def decode_hop(encoded: bytes) -> Hop:
    hop: Hop = _hops.decode(encoded)
    return hop


_hops = msgspec.msgpack.Decoder(Hop)
