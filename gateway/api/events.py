"""A response of server-sent events. If its writer fails, it ends with an `error` event."""

from collections.abc import Awaitable, Callable

import orjson
from starlette.types import Receive, Scope, Send

from gateway.api.audit import REQUEST, shown_error
from gateway.core.endpoints import Json

Emit = Callable[[str, Json], Awaitable[None]]
"""Sends one event, given its name (which may be empty) and its data."""

_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class Events:
    def __init__(self, write: Callable[[Emit], Awaitable[None]]) -> None:
        self._write = write

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def emit(name: str, data: Json) -> None:
            head = f"event: {name}\n".encode() if name else b""
            event = b"%bdata: %b\n\n" % (head, orjson.dumps(data))
            await send({"type": "http.response.body", "body": event, "more_body": True})

        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        try:
            await self._write(emit)
        except Exception as failure:
            request = scope[REQUEST]
            error = request.error = shown_error(failure, request)
            await emit("error", {"error": error.message, "code": error.code})
        await send({"type": "http.response.body"})
