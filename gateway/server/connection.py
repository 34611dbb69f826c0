"""hypercorn's connection, with cheaper bookkeeping around its HTTP."""

import asyncio

from hypercorn.asyncio.tcp_server import TCPServer
from hypercorn.asyncio.worker_context import AsyncioSingleTask
from hypercorn.events import Closed, Event, RawData, Updated


class _NoTask(AsyncioSingleTask):
    """In place of hypercorn's idle task, whose job one timer does."""

    async def restart(self, task_group: object, action: object) -> None:
        pass


_NO_TASK = _NoTask()


class Connection(TCPServer):
    """The stock class starts and cancels two tasks per request, and writes each reply in parts."""

    _head = b""
    _idle_since: float | None = None
    _timer: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        self.idle_task, self._idle_since = _NO_TASK, self.loop.time()
        self._check_idle()
        try:
            await super().run()
        finally:
            if self._timer:
                self._timer.cancel()
            # Its parts refer to each other, and would otherwise wait for a full collection.
            self.__dict__.clear()

    def close_if_idle(self) -> None:
        if self._idle_since is not None:
            self.writer.close()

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

    def _check_idle(self) -> None:
        idle = 0 if self._idle_since is None else self.loop.time() - self._idle_since
        if (left := self.config.keep_alive_timeout - idle) > 0:
            self._timer = self.loop.call_later(left, self._check_idle)
        else:
            self.writer.close()
