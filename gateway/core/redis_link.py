"""The link to Redis. It is never allowed to hold a search up, or to fail one."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from typing import Any

from gateway.core.redis_client import connect, fault_of

log = logging.getLogger(__name__)

PREFIX = "serpgate:1:"
TIMEOUT_SECONDS = 0.25
PROBE_SECONDS = 1
CONNECT_SECONDS = 5
_SLICES = 10
_MAX_BATCH = 256
_MAX_WAITING = 10_000
_KEPT_MESSAGES = 200
# A write, so that a read-only replica is found out.
_PROBE = ("SET", f"{PREFIX}probe", "", "EX", 60)

_Command = tuple[tuple[Any, ...], asyncio.Future[Any]]


class RedisLink:
    """Commands that arrive together travel as one pipeline."""

    def __init__(self, url: str) -> None:
        self._url = url
        self.client: Any = None
        self._waiting: list[_Command] = []
        self._wake = asyncio.Event()
        self.up = True
        self.fault: str | None = None
        """What the operator must mend, where Redis answers but cannot be used."""
        self.connections = 0
        """How often it has come up."""

    def call(self, *command: Any) -> asyncio.Future[Any]:
        """Queue a command. Its result is the reply, or None if Redis is away or refuses it."""
        future = asyncio.get_running_loop().create_future()
        if self.up and len(self._waiting) < _MAX_WAITING:
            self._waiting.append((command, future))
            self._wake.set()
        else:
            future.set_result(None)
        return future

    def publish(self, stream: str, message: bytes) -> None:
        self.call("XADD", stream, "MAXLEN", "~", _KEPT_MESSAGES, "*", "m", message)

    async def follow(self, stream: str) -> AsyncIterator[bytes]:
        """Yield a stream's messages for ever. After each outage, start with those it keeps."""
        last, task = b"0", asyncio.current_task()
        # redis-py can turn a cancellation into an error of its own.
        while task and not task.cancelling():
            try:
                found = await self.client.xread({stream: last}, block=1000)
            except Exception:
                # `run` reports outages.
                last = b"0"
                await asyncio.sleep(0.05)
                continue
            for last, fields in found[0][1] if found else ():  # noqa: B007
                yield fields[b"m"]

    async def run(self) -> None:
        try:
            await self.probe()
            while True:
                if not self._waiting:
                    self._wake.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(PROBE_SECONDS):
                            await self._wake.wait()
                batch, self._waiting = self._waiting[:_MAX_BATCH], self._waiting[_MAX_BATCH:]
                await (self._send(batch) if batch else self.probe())
        finally:
            self.up = False
            _give_up(self._waiting)
            await self.close()

    async def probe(self) -> None:
        await self._send([(_PROBE, asyncio.get_running_loop().create_future())])

    async def close(self) -> None:
        client, self.client = self.client, None
        if client is not None:
            with suppress(Exception):
                await asyncio.wait_for(client.aclose(), CONNECT_SECONDS)

    async def _send(self, batch: list[_Command]) -> None:
        was_connected = self.client is not None
        try:
            # A probe holds no search up, so a distant server may take longer to connect.
            await _within(TIMEOUT_SECONDS if self.up else CONNECT_SECONDS, self._exchange(batch))
        except Exception as error:
            fault = fault_of(error)
            if fault and fault != self.fault:
                log.error("Redis %s; check server.redis_url", fault)
            elif self.up:
                log.warning("Redis is away (%s); each replica uses its share", type(error).__name__)
            self.up, self.fault = False, fault
            batch, self._waiting = batch + self._waiting, []
        else:
            if not self.up:
                log.info("Redis is back")
            self.up, self.fault = True, None
            if not was_connected:
                self.connections += 1
        finally:
            _give_up(batch)
        if not self.up:
            await self.close()

    async def _exchange(self, batch: list[_Command]) -> None:
        if self.client is None:
            self.client = await connect(self._url)
        pipeline = self.client.pipeline(transaction=False)
        for command, _ in batch:
            pipeline.execute_command(*command)
        replies = await pipeline.execute(raise_on_error=False)
        for (command, future), reply in zip(batch, replies, strict=True):
            # A full Redis refuses to cache, which is harmless. Refusing to count is not.
            full = type(reply).__name__ == "OutOfMemoryError" and command[0] != "EVAL"
            if isinstance(reply, Exception) and not full:
                raise reply
            if not future.done():
                future.set_result(None if full else reply)


def _give_up(commands: list[_Command]) -> None:
    for _, future in commands:
        if not future.done():
            future.set_result(None)


async def _within(seconds: float, work: Coroutine[Any, Any, None]) -> None:
    """Run work under a time limit, counted in slices so a stalled loop does not use it up."""
    task = asyncio.create_task(work)
    # One that fails as it is given up on has no one left to tell.
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        for _ in range(_SLICES):
            await asyncio.wait([task], timeout=seconds / _SLICES)
            if task.done():
                return task.result()
        raise TimeoutError
    finally:
        # The client can swallow a cancellation, and would then connect again after it is closed.
        while task.cancel():
            await asyncio.wait([task], timeout=seconds / _SLICES)
