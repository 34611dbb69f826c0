"""An httpx transport over reqwest's pool, whose cost does not grow with the calls in flight."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

import httpx
from pyreqwest import exceptions
from pyreqwest.client import ClientBuilder
from pyreqwest.response import Response

MAX_REPLY_BYTES = 10_000_000
CONNECT_TIMEOUT = timedelta(seconds=5)
# Under the five seconds after which many servers hang up, so a write never races their close.
IDLE_TIMEOUT = timedelta(seconds=4)


class ReplyTooLarge(httpx.DecodingError):
    pass


class Transport(httpx.AsyncBaseTransport):
    """Raises ConnectError only when nothing was sent, which pyreqwest's own adapter does not.

    The request's `seconds` extension limits the whole call. It is reqwest's to enforce, because
    cancelling from Python leaves a dripping reply's connection open.
    """

    def __init__(self) -> None:
        self._client = (
            ClientBuilder()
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
            builder = builder.timeout(timedelta(seconds=request.extensions["seconds"]))
            if request.method != "GET":
                builder = builder.body_bytes(request.read())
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


async def _read(response: Response) -> bytes:
    """The body, inflated a chunk at a time so that a bomb stops at the limit."""
    reader, chunks, size = response.body_reader, [], 0
    while (chunk := await reader.read_chunk()) is not None:
        size += len(chunk)
        if size > MAX_REPLY_BYTES:
            raise ReplyTooLarge(f"the reply is over {MAX_REPLY_BYTES // 1_000_000} MB")
        chunks.append(chunk)
    return b"".join(chunks)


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
