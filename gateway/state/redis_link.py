"""The link to Redis. It is never allowed to hold a search up, or to fail one."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 0.25
PROBE_SECONDS = 1
_SLICES = 10
_MAX_BATCH = 256
_MAX_WAITING = 10_000

_Command = tuple[tuple[Any, ...], asyncio.Future[Any]]


class RedisLink:
    """Commands that arrive together travel as one pipeline, on one connection."""

    def __init__(self, url: str) -> None:
        """Connects to nothing yet. Raises ValueError or TypeError for a bad URL."""
        from redis.asyncio import ConnectionPool

        pool: Any = ConnectionPool.from_url(url)
        self._connection = pool.make_connection()
        self._waiting: list[_Command] = []
        self._wake = asyncio.Event()
        self.up = True

    def call(self, *command: Any) -> asyncio.Future[Any]:
        """The command's reply, or None if Redis is away or refuses it. It never raises."""
        future = asyncio.get_running_loop().create_future()
        if self.up and len(self._waiting) < _MAX_WAITING:
            self._waiting.append((command, future))
            self._wake.set()
        else:
            future.set_result(None)
        return future

    async def run(self) -> None:
        try:
            await self._send([])
            while True:
                if not self._waiting:
                    self._wake.clear()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._wake.wait(), PROBE_SECONDS)
                batch, self._waiting = self._waiting[:_MAX_BATCH], self._waiting[_MAX_BATCH:]
                await self._send(batch)
        finally:
            await self._connection.disconnect(nowait=True)

    async def _send(self, batch: list[_Command]) -> None:
        try:
            # A probe holds no search up, so a distant server may take longer to connect.
            await _within(TIMEOUT_SECONDS if self.up else 5, self._exchange(batch))
        except Exception as error:
            if self.up:
                log.warning(
                    "Redis is away (%s); using this replica's own cache and counts",
                    type(error).__name__,
                )
            self.up = False
            batch, self._waiting = batch + self._waiting, []
            await self._connection.disconnect(nowait=True)
        else:
            if not self.up:
                log.info("Redis is back")
            self.up = True
        finally:
            for _, future in batch:
                if not future.done():
                    future.set_result(None)

    async def _exchange(self, batch: list[_Command]) -> None:
        from redis import ResponseError

        connection = self._connection
        commands = [command for command, _ in batch] or [("PING",)]
        await connection.send_packed_command(connection.pack_commands(commands))
        if not batch:
            await connection.read_response()
        for command, future in batch:
            try:
                reply = await connection.read_response()
            except ResponseError:
                # A full Redis refuses to cache, which is harmless. Refusing to count is not.
                if command[0] != "SET":
                    raise
                reply = None
            if not future.done():
                future.set_result(reply)


async def _within(seconds: float, work: Coroutine[Any, Any, None]) -> None:
    """Counted in slices, so that an overloaded event loop is not mistaken for Redis hanging."""
    task = asyncio.create_task(work)
    try:
        for _ in range(_SLICES):
            await asyncio.wait([task], timeout=seconds / _SLICES)
            if task.done():
                return task.result()
        raise TimeoutError
    finally:
        task.cancel()
