"""From an upstream's bytes to its replies, within the limits on size and memory."""

from functools import lru_cache
from typing import Any
from urllib.parse import quote

import httpx
import orjson

from gateway.config.routes import Received, Upstream
from gateway.core import documents
from gateway.core.pool import Memory
from gateway.core.turns import pause
from gateway.providers.base import Exchange, Problem, WrongShape
from gateway.upstream import failures

MAX_REPLY_BYTES = 10_000_000
_STREAM_BYTES = 512 * 1024
"""What the transport's buffers grow to during a long reply."""
# A shorter key is a placeholder, and scrubbing it would mangle ordinary words.
_MIN_SCRUBBED_KEY = 12


async def download(response: httpx.Response, memory: Memory) -> bytes:
    stream = response.stream
    if isinstance(stream, httpx.ByteStream):
        return b"".join(stream)
    assert isinstance(stream, httpx.AsyncByteStream)
    length = response.headers.get("content-length", "")
    # Room for all that is declared is taken first, so that a few finish and the rest never start.
    declared = min(float(length), MAX_REPLY_BYTES) if length.isdecimal() else 0
    pieces, size = [], 0
    with memory.borrow() as held:
        try:
            async for piece in stream:
                if (size := size + len(piece)) > MAX_REPLY_BYTES:
                    raise httpx.DecodingError(f"the reply is over {MAX_REPLY_BYTES // 10**6} MB")
                held.take(_STREAM_BYTES + 3 * int(max(size, declared)) - held.bytes)
                pieces.append(piece)
            return b"".join(pieces)
        finally:
            await stream.aclose()


def parse(body: bytes, memory: Memory) -> Any:
    """Raises WrongShape or JSONDecodeError. The memory stays taken until the request ends."""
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
    response: httpx.Response,
    body: bytes,
    key: str | None,
    memory: Memory,
) -> Received:
    """Raises UpstreamError, whatever way the upstream has of failing."""
    spellings = _spellings(key) if key and len(key) >= _MIN_SCRUBBED_KEY else ()
    # The one header that reaches the caller verbatim.
    if (
        spellings
        and response.status_code >= 300
        and str(key) in response.headers.get("retry-after", "")
    ):
        del response.headers["retry-after"]
    try:
        data = _json(body, response.status_code, memory)
        # JSON can escape any character, but writing it out again gives one spelling.
        text = orjson.dumps(data) if spellings and b"\\" in body else body
        for spelling in spellings:
            if data is not None and spelling in text:
                body = text = text.replace(spelling, b"[key]")
                data = _json(body, response.status_code, memory)
        if diagnosis := upstream.provider.diagnose(response.status_code, data):
            if diagnosis.problem is not Problem.NO_HITS:
                raise failures.from_reply(upstream, response, data, diagnosis, key)
            body, data = b"{}", {}
        return Received(body, exchange.read(data), upstream.provider.stated_cost(data))
    except WrongShape as error:
        raise failures.bad_reply(upstream, f"the reply {error}") from None


@lru_cache(maxsize=256)
def _spellings(key: str) -> frozenset[bytes]:
    """As it would stand in JSON: by itself, or in a URL."""
    return frozenset({orjson.dumps(key)[1:-1], quote(key, safe="").encode()})


def _json(body: bytes, status: int, memory: Memory) -> Any:
    try:
        return parse(body, memory)
    except orjson.JSONDecodeError:
        if 200 <= status < 300:
            raise WrongShape("is not JSON") from None
        return None
