"""hypercorn's connection, with cheaper bookkeeping around its HTTP."""

import asyncio
from contextlib import suppress

from hypercorn.asyncio.tcp_server import TCPServer
from hypercorn.events import Closed, Event, RawData, Updated


class Connection(TCPServer):
    """The stock class starts and cancels two tasks per request, and writes each reply in parts."""

    _head = b""
    _idle_since: float | None = None

    async def protocol_send(self, event: Event) -> None:
        if type(event) is RawData:
            data, self._head = self._head + event.data, b""
            if len(data) == len(event.data) and data.startswith(b"HTTP/1.1 2"):
                # The body or the end of the message always follows.
                self._head = data
            elif data:
                await self._write(data)
        elif type(event) is Updated:
            self._idle_since = self.loop.time() if event.idle else None
        else:
            await super().protocol_send(event)

    async def _write(self, data: bytes) -> None:
        try:
            self.writer.write(data)
            if self.writer.transport.get_write_buffer_size():
                await self.writer.drain()
        except (OSError, RuntimeError):
            await self.protocol.handle(Closed())

    async def _read_data(self) -> None:
        self._idle_since = self.loop.time()
        await super()._read_data()
        # Otherwise a socket that the caller has closed stays open until it would have timed out.
        await self.idle_task.stop()

    async def _idle_timeout(self) -> None:
        """One task for the connection's whole life."""
        limit, stopping = self.config.keep_alive_timeout, self.context.terminated
        while (idle := self._idle_for()) < limit and not stopping.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(limit - idle):
                    await stopping.wait()
        # A busy connection closes by itself once it has answered.
        if self._idle_since is not None:
            await asyncio.shield(self._initiate_server_close())

    def _idle_for(self) -> float:
        return 0 if self._idle_since is None else self.loop.time() - self._idle_since
