"""hypercorn's HTTP/1.1, without upgrades, and with a short way out for whole replies."""

import re
from collections.abc import Awaitable, Callable, Iterable

import h11
from hypercorn.events import Closed, Updated
from hypercorn.protocol import events
from hypercorn.protocol.h11 import STREAM_ID, H11Protocol
from hypercorn.protocol.http_stream import ASGIHTTPState, HTTPStream
from hypercorn.typing import ASGISendEvent

_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")
_IDLE = Updated(idle=True)


class Http1(H11Protocol):
    connection: h11.Connection
    write: Callable[[bytes], Awaitable[None]]

    @property
    def unread(self) -> bool:
        """Whether more of the request may still arrive."""
        return self.connection.their_state in (h11.SEND_BODY, h11.ERROR)

    async def stream_send(self, event: events.Event) -> None:
        if type(event) is events.Response and self.unread:
            event.headers.append((b"connection", b"close"))
        await super().stream_send(event)

    def whole_head(self, given: Iterable[tuple[bytes, bytes]]) -> bytes | None:
        """The head of a 200, if its length is known and the connection stays open after it."""
        stays_open = self.keep_alive_requests < self.config.keep_alive_max_requests
        if not (stays_open and self.connection.their_state is h11.DONE):
            return None
        headers = [*given, *self.config.response_headers("h11")]
        lines = list(map(b": ".join, headers))
        if b"content-length" not in dict(headers) or _CONTROL.search(b"".join(lines)):
            return None
        return b"HTTP/1.1 200 \r\n%s\r\n\r\n" % b"\r\n".join(lines)

    async def next_request(self) -> None:
        """h11 has not seen the reply, so a new parser takes over what the old one had left."""
        await self._close_stream()
        if self.context.terminated.is_set():
            await self.send(Closed())
            return
        pipelined, _ = self.connection.trailing_data
        self.connection = h11.Connection(h11.SERVER, self.config.h11_max_incomplete_size)
        if pipelined:
            self.connection.receive_data(pipelined)
            await self.can_read.set()
        await self.send(_IDLE)

    async def _check_protocol(self, event: h11.Request) -> None:
        """An offer to upgrade is ignored."""

    async def _create_stream(self, request: h11.Request) -> None:
        if request.http_version >= b"2":
            await self._send_error_response(505)
            await self.send(Closed())
            return
        self.keep_alive_requests += 1
        self.stream = _Stream(self)
        headers = [(name.lower(), value) for name, value in request.headers.raw_items()]
        version, method = request.http_version.decode(), request.method.decode().upper()
        await self.stream.handle(
            events.Request(
                STREAM_ID, headers, version, method, request.target, self.connection_state
            )
        )


class _Stream(HTTPStream):
    """One request. A plain 200 is written here, since h11 takes an eighth of a search's time."""

    def __init__(self, http: Http1) -> None:
        super().__init__(
            *(http.app, http.config, http.context, http.task_group, http.ssl),
            *(http.client, http.server, http.stream_send, STREAM_ID),
        )
        self._http = http
        self._direct = False

    async def app_send(self, message: ASGISendEvent | None) -> None:
        if message and message["type"] == "http.response.start":
            plain = message["status"] == 200 and self.scope["method"] != "HEAD"
            if plain and (head := self._http.whole_head(message.get("headers", ()))):
                self.state, self._direct = ASGIHTTPState.RESPONSE, True
                return await self._http.write(head)
        elif message and message["type"] == "http.response.body" and self._direct:
            await self._http.write(message.get("body", b""))
            if not message.get("more_body"):
                self.state, self._direct = ASGIHTTPState.CLOSED, False
                await self._http.next_request()
            return None
        return await super().app_send(message)
