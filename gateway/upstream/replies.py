"""An upstream's replies, and reading them from its bytes within the limits on memory."""

from functools import lru_cache
from typing import Any
from urllib.parse import quote

import orjson
from msgspec import Struct

from gateway.config.routes import Upstream
from gateway.core import documents
from gateway.core.endpoints import Endpoint, Json
from gateway.core.pool import Memory
from gateway.core.turns import pause
from gateway.outbound.incoming import Incoming
from gateway.providers.base import Exchange, Problem, WrongShape
from gateway.upstream import failures

# A shorter key is a placeholder, and scrubbing it would mangle ordinary words.
_MIN_SCRUBBED_KEY = 12


class Received(Struct, frozen=True):
    """An upstream's successful answer to one exchange."""

    body: bytes
    replies: list[Json]
    stated_cost: float | None = None
    stored: bool = False


class Reply(Struct, frozen=True):
    """One upstream's unfiltered reply to one search or read."""

    blocks: Json
    """Under Serper's names."""
    upstream: Upstream
    exchange: Exchange
    size: int
    """In bytes, as it came."""
    stored: bool
    """It came from the cache, with no wait."""


Replies = list[list[Reply]]
"""For each search or page of a step: one reply, unless it was fused or sharded."""


def size_of(replies: Replies) -> int:
    return sum([reply.size for own in replies for reply in own])


def credits_of(reply: Json, endpoint: Endpoint) -> float:
    """Return the credits that a reply states, or the usual number for one that does not."""
    credits = reply.get("credits")
    return credits if isinstance(credits, (int, float)) and 0 <= credits < 1e6 else endpoint.credits


def parse(body: bytes, memory: Memory) -> Any:
    """Parse JSON, whose memory the request then holds. Raises WrongShape or JSONDecodeError."""
    try:
        memory.take(documents.weigh(body, documents.REPLY))
    except documents.TooComplex as error:
        raise WrongShape(str(error)) from None
    pause()
    data = orjson.loads(body)
    pause()
    return data


def interpret(
    upstream: Upstream,
    exchange: Exchange,
    response: Incoming,
    body: bytes,
    key: str | None,
    memory: Memory,
) -> Received:
    """Read an upstream's reply, less any echo of its key. Any failure raises UpstreamError."""
    spellings = _spellings(key) if key and len(key) >= _MIN_SCRUBBED_KEY else ()
    # This is the one header that reaches the caller verbatim.
    if spellings and response.status >= 300 and str(key) in response.headers.get("retry-after", ""):
        del response.headers["retry-after"]
    try:
        data = _json(body, response.status, memory)
        # JSON can escape any character, but writing it out again gives one spelling.
        text = orjson.dumps(data) if spellings and b"\\" in body else body
        for spelling in spellings:
            if data is not None and spelling in text:
                body = text = text.replace(spelling, b"[key]")
                data = _json(body, response.status, memory)
        if diagnosis := upstream.provider.diagnose(response.status, data):
            if diagnosis.problem is not Problem.NO_HITS:
                raise failures.from_reply(upstream, response, data, diagnosis, key)
            body, data = b"{}", {}
        return Received(body, exchange.read(data), upstream.provider.stated_cost(data))
    except WrongShape as error:
        raise failures.bad_reply(upstream, f"the reply {error}") from None


@lru_cache(maxsize=256)
def _spellings(key: str) -> frozenset[bytes]:
    """Return the key as JSON would spell it: by itself, or inside a URL."""
    return frozenset({orjson.dumps(key)[1:-1], quote(key, safe="").encode()})


def _json(body: bytes, status: int, memory: Memory) -> Any:
    try:
        return parse(body, memory)
    except orjson.JSONDecodeError:
        if 200 <= status < 300:
            raise WrongShape("is not JSON") from None
        return None
