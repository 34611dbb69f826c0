"""One HTTP request and its reply, over ASGI, with limits on size and waiting."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

import orjson
from starlette.types import Receive, Scope, Send

from gateway.api.timeout import SharedTimeout
from gateway.errors import GatewayError, bad_request
from gateway.server.process import keep_in_step

MAX_BODY_BYTES = 1024 * 1024
JSON = (b"content-type", b"application/json")
_LINGER_SECONDS = 2
_NO_QUERY: dict[str, str] = {}


@dataclass(slots=True)
class Reply:
    status: int
    body: bytes
    headers: list[tuple[bytes, bytes]]

    @classmethod
    def json(cls, content: Any, status: int = 200) -> "Reply":
        return cls(status, orjson.dumps(content), [JSON])

    @classmethod
    def error(cls, error: GatewayError) -> "Reply":
        content = {"message": error.message, "statusCode": error.status, "code": error.code}
        reply = cls.json(content, error.status)
        if error.retry_after and error.retry_after.isprintable():
            reply.headers.append((b"retry-after", error.retry_after.strip().encode()))
        return reply


class Wire:
    __slots__ = ("_receive", "_send", "_unread", "body", "headers", "scope")

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.body = b""
        self._receive = receive
        self._send = send
        self._unread = True

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def query(self) -> dict[str, str]:
        if not self.scope["query_string"]:
            return _NO_QUERY
        try:
            text = self.scope["query_string"].decode()
            return dict(parse_qsl(text, keep_blank_values=True, errors="strict"))
        except UnicodeDecodeError:
            raise bad_request("the query string is not valid UTF-8") from None

    def json(self) -> Any:
        try:
            return orjson.loads(self.body)
        except orjson.JSONDecodeError as error:
            raise bad_request(f"the body is not valid JSON: {error.msg}") from None

    async def read_body(self, timeout: SharedTimeout) -> None:
        declared = self.headers.get(b"content-length", b"")
        if declared.isdigit() and float(declared) > MAX_BODY_BYTES:
            raise _too_large()
        pieces, size = [], 0
        try:
            with timeout:
                while self._unread:
                    message = await self._receive()
                    self._unread = message.get("more_body", False)
                    if message["type"] == "http.disconnect":
                        raise GatewayError(499, "caller_gone", "the caller hung up")
                    pieces.append(message.get("body", b""))
                    if (size := size + len(pieces[-1])) > MAX_BODY_BYTES:
                        raise _too_large()
        except TimeoutError:
            stalled = f"the body did not arrive within {timeout.seconds} seconds"
            raise GatewayError(408, "body_timeout", stalled) from None
        self.body = b"".join(pieces)

    async def send(self, reply: Reply, *, crowded: bool = False) -> None:
        headers, unread = reply.headers, self._unread
        headers.append((b"content-length", b"%d" % len(reply.body)))
        if reply.status in (408, 413):
            headers.append((b"connection", b"close"))
        if crowded:
            await keep_in_step()
        await self._send(
            {"type": "http.response.start", "status": reply.status, "headers": headers}
        )
        if crowded:
            await keep_in_step()
        await self._send({"type": "http.response.body", "body": reply.body, "more_body": unread})
        if unread:
            # Closing on unread data resets the connection, and the caller would lose the reply.
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while (await self._receive()).get("more_body"):
                        pass
            await self._send({"type": "http.response.body", "body": b""})


def _too_large() -> GatewayError:
    return GatewayError(413, "body_too_large", "the body is larger than 1 MiB")
