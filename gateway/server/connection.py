"""One connection. hypercorn speaks HTTP/1.1 on it, and this adds the limits and the clean stop.

hypercorn's own connection class has no limit on a reply that is never read, resets a caller whose
body was refused, waits on idle TLS callers at a stop, and switches to HTTP/2.
"""

import asyncio
import socket
import time
from contextlib import suppress

import h11
from hypercorn.asyncio.task_group import TaskGroup
from hypercorn.asyncio.worker_context import WorkerContext
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.protocol import events
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.typing import AppWrapper, ConnectionState

from gateway.core.turns import TURN_SECONDS, next_turn

READ_BYTES = 4096
WRITE_BYTES = 128 * 1024
UNREAD_SECONDS = 60
"""A caller has this long to read its reply."""
LINGER_SECONDS = 2


class _Http1(H11Protocol):
    @property
    def unread(self) -> bool:
        """Whether more of the request may still arrive."""
        return self.connection.their_state in (h11.SEND_BODY, h11.ERROR)

    async def stream_send(self, event: events.Event) -> None:
        # hypercorn closes the connection after such a reply, and the caller must not reuse it.
        if type(event) is events.Response and self.unread:
            event.headers.append((b"connection", b"close"))
        await super().stream_send(event)

    async def _check_protocol(self, event: h11.Request) -> None:
        """Never switch to HTTP/2. hypercorn has no setting for that."""


class Connection:
    def __init__(
        self, config: Config, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._config = config
        self._reader = reader
        self._writer = writer
        self._loop = asyncio.get_running_loop()
        self._unsent = b""
        self._idle_since: float | None = self._loop.time()
        self._reading: asyncio.Timeout | None = None
        self._timer = self._loop.call_later(config.keep_alive_timeout, self._check_idle)

    async def run(self, app: AppWrapper, context: WorkerContext) -> None:
        info = self._writer.get_extra_info
        tls, state = info("ssl_object") is not None, ConnectionState({})
        try:
            ends = info("peername")[:2], info("sockname")[:2]
            async with TaskGroup(self._loop) as tasks:
                http = _Http1(app, self._config, context, tasks, state, tls, *ends, self._on_event)
                # A time-out is an OSError too, and is how `_stop_reading` ends this.
                with suppress(OSError):
                    async with asyncio.timeout(None) as self._reading:
                        await self._read(http)
                self._reading = None
                await http.handle(Closed())
            self._flush()
            if http.unread:
                await self._linger()
        finally:
            self._timer.cancel()
            await self._close()

    def close_if_idle(self) -> None:
        if self._idle_since is not None:
            self._stop_reading()

    async def _read(self, http: _Http1) -> None:
        spent = 0.0
        while (data := await self._reader.read(READ_BYTES)) and self._reading:
            started = time.monotonic()
            await http.handle(RawData(data))
            # A body in one-byte chunks is a thousand times the work of a plain one.
            if (
                len(data) == READ_BYTES
                and (spent := spent + time.monotonic() - started) > TURN_SECONDS
            ):
                spent = 0
                await next_turn()

    def _stop_reading(self) -> None:
        if self._reading:
            self._reading.reschedule(0)
            self._reading = None

    async def _on_event(self, event: Event) -> None:
        if type(event) is Updated:
            self._idle_since = self._loop.time() if event.idle else None
        elif type(event) is RawData:
            await self._write(event.data)
        else:
            self._stop_reading()

    async def _write(self, data: bytes) -> None:
        """Write, or hold a short write until the loop's next pass, so a head goes with its body."""
        writer = self._writer
        if (
            len(self._unsent) + len(data) < WRITE_BYTES
            and not writer.transport.get_write_buffer_size()
        ):
            if not self._unsent:
                self._loop.call_soon(self._flush)
            self._unsent += data
            return
        self._flush()
        try:
            # In pieces, since TLS would take the whole reply and report it sent.
            async with asyncio.timeout(UNREAD_SECONDS):
                for start in range(0, len(data), WRITE_BYTES):
                    writer.write(data[start : start + WRITE_BYTES])
                    await writer.drain()
        except OSError, RuntimeError:
            writer.transport.abort()
            self._stop_reading()

    def _flush(self) -> None:
        data, self._unsent = self._unsent, b""
        if data and not self._writer.transport.is_closing():
            self._writer.transport.write(data)

    def _check_idle(self) -> None:
        idle = 0 if self._idle_since is None else self._loop.time() - self._idle_since
        if (left := self._config.keep_alive_timeout - idle) > 0:
            self._timer = self._loop.call_later(left, self._check_idle)
        else:
            self._stop_reading()

    async def _linger(self) -> None:
        """Discard the rest of a request. Closing on it would reset, and lose the reply."""
        with suppress(OSError, RuntimeError):
            if self._writer.can_write_eof():
                self._writer.write_eof()
            async with asyncio.timeout(LINGER_SECONDS):
                while await self._reader.read(WRITE_BYTES):
                    pass

    async def _close(self) -> None:
        writer = self._writer
        try:
            own_socket = writer.get_extra_info("socket")
            tls = writer.get_extra_info("ssl_object") is not None and not writer.is_closing()
            writer.close()
            if tls:
                # TLS would otherwise wait half a minute for an idle caller to say goodbye.
                own_socket.shutdown(socket.SHUT_RD)
            async with asyncio.timeout(UNREAD_SECONDS):
                await writer.wait_closed()
        except OSError, RuntimeError:
            writer.transport.abort()
