"""Downloading a subscribed list to a file."""

import asyncio
import math
import time
from collections.abc import Awaitable
from contextlib import aclosing
from pathlib import Path

import ada_url
import httpx
from msgspec import Struct

from gateway.config.files import Unreadable
from gateway.config.lists import MAX_LIST_BYTES
from gateway.core.endpoints import Endpoint
from gateway.core.pool import Memory, Pool
from gateway.outbound.call import Call, send
from gateway.outbound.caller import Caller
from gateway.outbound.incoming import REDIRECTS, Incoming
from gateway.steps import Step

DOWNLOAD_SECONDS = 120
MAX_REDIRECTS = 20
_VALIDATORS = {"etag": "if-none-match", "last-modified": "if-modified-since"}
_LIST = Endpoint("list", None)


class Download(Struct, frozen=True):
    conditions: dict[str, str]
    """The headers that will ask for the list only if it has changed."""
    surely_whole: bool
    ends_a_line: bool


async def download(
    transport: httpx.AsyncBaseTransport, url: str, conditions: dict[str, str], file: Path
) -> Download | None:
    """Return None if the list has not changed. Raises Unreadable or OSError."""
    # It streams to the file, so it takes nothing from the requests' memory.
    caller = Caller(id="list", memory=Memory(Pool(math.inf)))
    step, secure = (
        Step(_LIST, (), time.monotonic() + DOWNLOAD_SECONDS),
        url.lower().startswith("https"),
    )
    for _ in range(MAX_REDIRECTS + 1):
        found = await send(_ListCall(transport, url, conditions, file), caller, step)
        if not isinstance(found, str):
            return found
        try:
            url = ada_url.join_url(url, found)
        except ValueError:
            raise Unreadable("redirects to something that is not a URL") from None
        if secure and not url.startswith("https:"):
            raise Unreadable("redirects from https to http")
    raise Unreadable(f"redirects more than {MAX_REDIRECTS} times")


class _ListCall(Call[Download | str | None]):
    """One GET. Its result is a download, a redirect's target, or None for "not modified"."""

    name = "list"

    def __init__(
        self, transport: httpx.AsyncBaseTransport, url: str, conditions: dict[str, str], file: Path
    ) -> None:
        self.max_bytes = MAX_LIST_BYTES
        self._transport = transport
        self._url = url
        self._conditions = conditions
        self._file = file

    def open(self, seconds: float) -> Awaitable[httpx.Response]:
        headers, extensions = {"accept": "*/*", **self._conditions}, {"timeout": {"read": seconds}}
        try:
            request = httpx.Request("GET", self._url, headers=headers, extensions=extensions)
        except httpx.InvalidURL:
            raise Unreadable("is not a valid URL") from None
        return self._transport.handle_async_request(request)

    async def read(self, reply: Incoming) -> Download | str | None:
        if reply.status == 304 and self._conditions:
            return None
        if reply.status in REDIRECTS and "location" in reply.headers:
            return reply.headers["location"]
        if reply.status != 200:
            raise Unreadable(f"answered with status {reply.status}")
        last = b""
        with self._file.open("wb") as file:
            async with aclosing(reply.pieces()) as pieces:
                async for piece in pieces:
                    await asyncio.to_thread(file.write, piece)
                    last = (last + piece[-2:])[-2:]
        given = ((asked, reply.headers.get(name, "")) for name, asked in _VALIDATORS.items())
        conditions = {asked: value for asked, value in given if value and value.isascii()}
        # JSON needs no final line break, and UTF-16 puts a zero after one.
        ended = last.rstrip(b"\0").endswith((b"\n", b"\r", b"]", b"}"))
        return Download(conditions, reply.proves_its_end, ended)

    def explain(self, failure: httpx.RequestError) -> Unreadable:
        if isinstance(failure, httpx.TimeoutException):
            return Unreadable(f"took over {DOWNLOAD_SECONDS} s to download")
        if isinstance(failure, httpx.DecodingError):
            return Unreadable(str(failure))
        return Unreadable("cannot be reached, or its download broke off")
