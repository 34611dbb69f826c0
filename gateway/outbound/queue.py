"""Holding an upstream to its concurrency and rate, with a queue that clients share fairly."""

import asyncio
import time
from collections import deque

from gateway.core.errors import busy

MAX_WAITING = 1000
MAX_WAIT_SECONDS = 10
_TIMER_SLACK = 0.002


class Pacer:
    """Each client has its own line, and the lines take turns."""

    def __init__(self) -> None:
        self._max_active = float("inf")
        self._interval = 0.0
        self._next_start = 0.0
        self._lines: dict[str | None, deque[asyncio.Future[bool]]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self.active = 0
        self.waiting = 0

    def configure(self, max_concurrency: int | None, per_second: float | None) -> None:
        self._max_active = max_concurrency or float("inf")
        self._interval = 1 / per_second if per_second else 0
        self._advance()

    def try_acquire(self) -> bool:
        return not self._lines and self._start()

    async def acquire(self, client: str | None, deadline: float) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._lines.setdefault(client, deque()).append(turn)
        self.waiting += 1
        if self.waiting > MAX_WAITING:
            # The longest line gives way, so a quiet client gets in however busy another is.
            longest = max(self._lines, key=lambda name: len(self._lines[name]))
            evicted = self._lines[longest][-1]
            self._leave(longest, evicted)
            evicted.set_result(False)
        self._advance()
        try:
            await asyncio.wait([turn], timeout=min(MAX_WAIT_SECONDS, deadline - time.monotonic()))
        except asyncio.CancelledError:
            if turn.done() and turn.result():
                self.release()
            raise
        finally:
            if not turn.done():
                self._leave(client, turn)
        if not (turn.done() and turn.result()):
            raise busy("too many requests are waiting for the upstream")

    def release(self) -> None:
        self.active -= 1
        if self._lines:
            self._advance()

    def _start(self) -> bool:
        if self.active >= self._max_active:
            return False
        if self._interval:
            now = time.monotonic()
            if now < self._next_start:
                return False
            self._next_start = max(self._next_start, now - _TIMER_SLACK) + self._interval
        self.active += 1
        return True

    def _advance(self) -> None:
        while self._lines and self._start():
            client = next(iter(self._lines))
            turn = self._lines[client][0]
            self._lines[client] = self._lines.pop(client)
            self._leave(client, turn)
            turn.set_result(True)
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._lines and self.active < self._max_active:
            delay = max(self._next_start - time.monotonic(), 0.001)
            self._timer = asyncio.get_running_loop().call_later(delay, self._advance)

    def _leave(self, client: str | None, turn: asyncio.Future[bool]) -> None:
        self._lines[client].remove(turn)
        self.waiting -= 1
        if not self._lines[client]:
            del self._lines[client]
