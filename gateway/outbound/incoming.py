"""A reply as it arrives, inflated and held to its limit on size."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx

from gateway.core.pool import Memory
from gateway.core.turns import TURN_SECONDS, next_turn
from gateway.outbound import inflate

REDIRECTS = (301, 302, 303, 307, 308)
_BUFFER_BYTES = 512 * 1024
"""What a transport's buffers grow to during a long reply."""


class TooLarge(httpx.DecodingError):
    def __init__(self, limit: int, *, inflated: bool = False) -> None:
        super().__init__(f"is larger than {limit / 1e6:g} MB{' once inflated' * inflated}")


class Incoming:
    """Reading it raises httpx.RequestError, or NoMemory.

    The message of a DecodingError completes the sentence "the reply ...".
    """

    def __init__(self, response: httpx.Response, max_bytes: int, memory: Memory) -> None:
        self.status = response.status_code
        self.headers = response.headers
        self._stream = response.stream
        self._max_bytes = max_bytes
        self._memory = memory
        encoding = self._header("content-encoding")
        self._encoding = encoding and inflate.encoding_of(encoding)

    @property
    def proves_its_end(self) -> bool:
        """Whether a cut would show. A plain body with no length ends with its connection."""
        return any((self._encoding, *map(self._header, ("content-length", "transfer-encoding"))))

    async def read(self, *, cut: bool = False) -> bytes:
        """Read the whole body. With `cut`, stop at the limit in place of failing."""
        if not self._encoding and isinstance(self._stream, httpx.ByteStream):
            return b"".join(self._stream)
        declared = float(length) if (length := self._header("content-length")).isdecimal() else 0
        if declared > self._max_bytes and not cut:
            raise TooLarge(self._max_bytes)
        pieces, size, held = [], 0, 0
        try:
            async with aclosing(self.pieces()) as stream:
                async for piece in stream:
                    size += len(piece)
                    # Room for all that is declared is taken at once, so that a few replies finish
                    # and the rest never start.
                    needed = 3 * int(max(size, min(declared, self._max_bytes)))
                    self._memory.take((needed := needed + min(needed, _BUFFER_BYTES)) - held)
                    held = needed
                    pieces.append(piece)
        except TooLarge:
            if not cut:
                raise
        finally:
            self._memory.give_back(held)
        return b"".join(pieces)

    async def pieces(self) -> AsyncGenerator[bytes]:
        """Yield the body as it arrives, up to the limit. Other requests get their turns."""
        assert isinstance(self._stream, httpx.AsyncByteStream)
        inflater = inflate.inflater_for(self._encoding) if self._encoding else None
        received, room, turn_ends = 0, self._max_bytes, time.monotonic() + TURN_SECONDS
        try:
            async for data in self._stream:
                received += len(data)
                for piece in inflater.inflate(data) if inflater else (data,):
                    yield piece[:room]
                    if (room := room - len(piece)) < 0 or received > self._max_bytes:
                        raise TooLarge(self._max_bytes, inflated=received <= self._max_bytes)
                    if time.monotonic() > turn_ends:
                        await next_turn()
                        turn_ends = time.monotonic() + TURN_SECONDS
        except inflate.ERRORS:
            raise httpx.DecodingError(f"is not valid {self._encoding}") from None
        if inflater and received and not inflater.finished:
            raise httpx.DecodingError(f"broke off inside its {self._encoding} stream")

    def _header(self, name: str) -> str:
        return self.headers.get(name, "").strip() if self.headers else ""
