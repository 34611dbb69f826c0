"""An httpx transport over reqwest's pool, whose cost does not grow with the calls in flight."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

import httpx
from pyreqwest import exceptions
from pyreqwest.client import ClientBuilder
from pyreqwest.response import Response

from gateway import __version__

MAX_REPLY_BYTES = 10_000_000
_PIECE_BYTES = 64 * 1024
CONNECT_TIMEOUT = timedelta(seconds=5)
# Under the five seconds after which many servers hang up, so a write never races their close.
IDLE_TIMEOUT = timedelta(seconds=4)


class Transport(httpx.AsyncBaseTransport):
    """Raises ConnectError only when nothing was sent, which pyreqwest's own adapter does not.

    The request's `seconds` extension limits the whole call. It is reqwest's to enforce, because
    cancelling from Python leaves a dripping reply's connection open. Its `query`
    extension spares building an httpx.URL for each search, which takes as long as filtering it.
    """

    def __init__(self) -> None:
        self._client = (
            ClientBuilder()
            .user_agent(f"serpgate/{__version__}")
            .default_headers({"accept": "application/json"})
            .follow_redirects(False)
            .default_cookie_store(False)
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build()
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            builder = self._client.request(request.method, str(request.url))
            builder = builder.headers(request.headers.multi_items())
            if query := request.extensions.get("query"):
                builder = builder.query(query)
            builder = builder.timeout(timedelta(seconds=request.extensions["seconds"]))
            if request.method != "GET":
                builder = builder.body_bytes(content(request))
            async with builder.build_streamed() as response:
                body = await _read(response)
        except exceptions.PyreqwestError as error:
            # Its message quotes the URL, which can hold a key or a query.
            raise _translate(error) from None
        # Only a failure's headers are ever read, and copying them costs more than the body.
        headers = list(_readable_headers(response)) if response.status >= 300 else None
        return httpx.Response(response.status, headers=headers, stream=httpx.ByteStream(body))

    async def aclose(self) -> None:
        await self._client.close()


def content(message: httpx.Request | httpx.Response) -> bytes:
    """The body as it is held. httpx's own `read` also looks for ways to decode it."""
    assert isinstance(message.stream, httpx.ByteStream)
    return b"".join(message.stream)


async def _read(response: Response) -> bytes:
    """The body, inflated a piece at a time so that a bomb stops at the limit."""
    reader, pieces = response.body_reader, []
    while piece := await reader.read(_PIECE_BYTES):
        pieces.append(piece)
        if (len(pieces) - 1) * _PIECE_BYTES + len(piece) > MAX_REPLY_BYTES:
            raise httpx.DecodingError(f"the reply is over {MAX_REPLY_BYTES // 1_000_000} MB")
        if len(piece) < _PIECE_BYTES:
            break
    return b"".join(pieces)


def _readable_headers(response: Response) -> Iterator[tuple[str, str]]:
    for name in dict.fromkeys(response.headers):
        with suppress(ValueError):
            yield name, ", ".join(response.get_header_all(name))


def _translate(error: exceptions.PyreqwestError) -> httpx.RequestError:
    details = getattr(error, "details", None) or {}
    causes = [cause["message"] for cause in details.get("causes") or ()]
    if "client error (Connect)" in causes:
        return httpx.ConnectError(causes[-1])
    if isinstance(error, TimeoutError) or "operation timed out" in causes:
        return httpx.ReadTimeout("timed out")
    if isinstance(error, exceptions.DecodeError):
        return httpx.DecodingError("the reply was cut short or is not valid HTTP")
    return httpx.ReadError("the connection broke after the request was sent")
