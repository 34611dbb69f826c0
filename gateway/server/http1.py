"""hypercorn's HTTP/1.1, without upgrades, and with a short way out for whole replies."""

import re
from collections.abc import Awaitable, Callable

import h11
from hypercorn.events import Closed, Updated
from hypercorn.protocol import events
from hypercorn.protocol.h11 import STREAM_ID, H11Protocol
from hypercorn.protocol.http_stream import HTTPStream

_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")
_IDLE = Updated(idle=True)


class Http1(H11Protocol):
    """h11 reads every request. It takes an eighth of a search's time to write the reply too, so
    a 200 of known length, on a connection that stays open, is written here."""

    connection: h11.Connection
    write: Callable[[bytes], Awaitable[None]]
    _direct = _ended = False
    """Whether the reply under way is such a one, and whether all of it has been written."""

    @property
    def unread(self) -> bool:
        """Whether more of the request may still arrive."""
        return self.connection.their_state in (h11.SEND_BODY, h11.ERROR)

    async def stream_send(self, event: events.Event) -> None:
        if not self._direct:
            if type(event) is events.Response:
                if head := self._whole_head(event):
                    self._direct, self._ended = True, False
                    await self.write(head)
                    return
                if self.unread:
                    event.headers.append((b"connection", b"close"))
            await super().stream_send(event)
        elif type(event) is events.Body:
            await self.write(event.data)
        elif type(event) is events.EndBody:
            self._ended = True
        else:
            await self._next_request()

    def _whole_head(self, response: events.Response) -> bytes | None:
        stays_open = self.keep_alive_requests < self.config.keep_alive_max_requests
        if not (response.status_code == 200 and stays_open):
            return None
        headers = [*response.headers, *self.config.response_headers("h11")]
        if self.connection.their_state is not h11.DONE or b"content-length" not in dict(headers):
            return None
        lines = list(map(b": ".join, headers))
        if _CONTROL.search(b"".join(lines)):
            return None
        return b"HTTP/1.1 200 \r\n%s\r\n\r\n" % b"\r\n".join(lines)

    async def _next_request(self) -> None:
        """h11 has not seen the reply, so a new parser takes over what the old one had left."""
        self._direct = False
        await self._close_stream()
        if self._ended and not self.context.terminated.is_set():
            pipelined, _ = self.connection.trailing_data
            self.connection = h11.Connection(h11.SERVER, self.config.h11_max_incomplete_size)
            if pipelined:
                self.connection.receive_data(pipelined)
                await self.can_read.set()
            await self.send(_IDLE)
        else:
            await self.send(Closed())

    async def _check_protocol(self, event: h11.Request) -> None:
        """An offer to upgrade is ignored."""

    async def _create_stream(self, request: h11.Request) -> None:
        if request.http_version >= b"2":
            await self._send_error_response(505)
            await self.send(Closed())
            return
        self.keep_alive_requests += 1
        self.stream = HTTPStream(
            *(self.app, self.config, self.context, self.task_group, self.ssl),
            *(self.client, self.server, self.stream_send, STREAM_ID),
        )
        headers = [(name.lower(), value) for name, value in request.headers.raw_items()]
        version, method = request.http_version.decode(), request.method.decode().upper()
        await self.stream.handle(
            events.Request(
                STREAM_ID, headers, version, method, request.target, self.connection_state
            )
        )
