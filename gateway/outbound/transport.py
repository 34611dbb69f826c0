"""An httpx transport over reqwest's pool, whose cost does not grow with the calls in flight."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import suppress
from datetime import timedelta

import httpx
from pyreqwest import exceptions
from pyreqwest.client import ClientBuilder
from pyreqwest.request import StreamRequest
from pyreqwest.response import Response

from gateway import __version__
from gateway.core.turns import keep_in_step
from gateway.outbound.inflate import ACCEPT_ENCODING

_FIRST_PIECE_BYTES = 16 * 1024
CONNECT_TIMEOUT = timedelta(seconds=5)
# Under the five seconds after which many servers hang up, so a write never races their close.
IDLE_TIMEOUT = timedelta(seconds=4)

_abandoned: dict[StreamRequest, asyncio.Task[None]] = {}
"""The calls that were cancelled, and are still to be closed."""


class Transport(httpx.AsyncBaseTransport):
    """Raises ConnectError only when nothing was sent, which pyreqwest's own adapter does not.

    The read time-out limits the whole call. Replies come as they were encoded. With the extension
    `brief`, a short success comes whole, and with no header but its encoding.
    """

    def __init__(self) -> None:
        self._active = 0
        self._client = (
            ClientBuilder()
            .user_agent(f"serpgate/{__version__}")
            .default_headers({"accept": "application/json", "accept-encoding": ACCEPT_ENCODING})
            .gzip(False)
            .deflate(False)
            .brotli(False)
            .zstd(False)
            .follow_redirects(False)
            .default_cookie_store(False)
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build()
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        self._active += 1
        try:
            if self._active > 1:
                await keep_in_step()
            brief = request.extensions.get("brief", False)
            return await (_respond_briefly if brief else _respond)(self._build(request, brief))
        except exceptions.PyreqwestError as error:
            # Its message quotes the URL, which can hold a key or a query.
            raise _translate(error) from None
        finally:
            self._active -= 1

    async def aclose(self) -> None:
        await self._client.close()

    def _build(self, request: httpx.Request, brief: bool) -> StreamRequest:
        builder = (
            self._client.request(request.method, str(request.url))
            .headers(request.headers.multi_items())
            .timeout(timedelta(seconds=request.extensions["timeout"]["read"]))
            .streamed_read_buffer_limit(_FIRST_PIECE_BYTES if brief else 0)
        )
        if request.method != "GET":
            assert isinstance(request.stream, httpx.ByteStream)
            builder = builder.body_bytes(b"".join(request.stream))
        return builder.build_streamed()


async def _respond_briefly(call: StreamRequest) -> httpx.Response:
    response, rest = await call.__aenter__(), None
    try:
        first = bytes(await response.body_reader.read(_FIRST_PIECE_BYTES) or b"")
        if len(first) == _FIRST_PIECE_BYTES:
            rest = _Stream(call, response, first)
        # Copying every header costs more than copying a short body.
        everything = rest or response.status >= 300
        headers = _headers(response, response.headers if everything else ["content-encoding"])
    finally:
        if rest is None:
            await call.__aexit__(None, None, None)
    stream = rest or httpx.ByteStream(first)
    return httpx.Response(response.status, headers=headers or None, stream=stream)


async def _respond(call: StreamRequest) -> httpx.Response:
    response = await _shielded(call, call.__aenter__())
    headers = _headers(response, response.headers)
    return httpx.Response(response.status, headers=headers, stream=_Stream(call, response, b""))


class _Stream(httpx.AsyncByteStream):
    def __init__(self, call: StreamRequest, response: Response, first: bytes) -> None:
        self._call = call
        self._reader = response.body_reader
        self._first = first

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._first
        try:
            while piece := await _shielded(self._call, self._reader.read_chunk()):
                yield bytes(piece)
        except exceptions.PyreqwestError as error:
            raise _translate(error) from None

    async def aclose(self) -> None:
        if self._call not in _abandoned:
            await self._call.__aexit__(None, None, None)


async def _shielded[T](call: StreamRequest, work: Awaitable[T]) -> T:
    """Await a part of a call. If that is cancelled, close the call once the part has ended.

    pyreqwest can swallow a cancellation, or leave the connection open after one.
    """

    async def close() -> None:
        with suppress(exceptions.PyreqwestError):
            await task
            await call.__aexit__(None, None, None)

    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        _abandoned[call] = closing = asyncio.create_task(close())
        closing.add_done_callback(lambda _: _abandoned.pop(call))
        raise
    return task.result()


def _headers(response: Response, names: Iterable[str]) -> list[tuple[str, str]]:
    headers = []
    for name in dict.fromkeys(names):
        # Raised for a value that is not text.
        with suppress(ValueError):
            if values := response.get_header_all(name):
                headers.append((name, ", ".join(values)))
    return headers


def _translate(error: exceptions.PyreqwestError) -> httpx.RequestError:
    details = getattr(error, "details", None) or {}
    causes = [cause["message"] for cause in details.get("causes") or ()]
    if "client error (Connect)" in causes:
        return httpx.ConnectError(causes[-1])
    if isinstance(error, TimeoutError) or "operation timed out" in causes:
        return httpx.ReadTimeout("timed out")
    if isinstance(error, exceptions.DecodeError):
        return httpx.DecodingError("broke off, or is not valid HTTP")
    return httpx.ReadError("the connection broke after the request was sent")
