"""Waiting for a place in a pool: at an upstream, at a page's host, or at the workers."""

import asyncio
import math
import time
from contextlib import suppress
from functools import partial
from typing import Any

from gateway.core.errors import busy
from gateway.core.pool import Pool
from gateway.outbound.caller import Caller
from gateway.outbound.flights import Flight

MAX_WAITING = 1000
_TIMER_SLACK = 0.002

_Ticket = asyncio.Future[str | None]
"""Resolves to the client whose place it was given, or to None if it is turned away."""


class FairQueue:
    """Each client has its own line and its share of the places, and the lines take turns."""

    def __init__(self, places: int | None = None) -> None:
        self._places = Pool(places or math.inf)
        self._leave_room = False
        self._interval = 0.0
        self._next_start = 0.0
        self._lines: dict[str, dict[_Ticket, None]] = {}
        self._tickets: dict[_Ticket, set[str]] = {}
        self._timer: asyncio.TimerHandle | None = None

    @property
    def active(self) -> int:
        return self._places.used

    @property
    def waiting(self) -> int:
        return len(self._tickets)

    def configure(self, places: int | None, per_second: float | None = None) -> None:
        self._places.limit = places or math.inf
        self._interval = 1 / per_second if per_second else 0
        self._advance()

    async def acquire(
        self, caller: Caller, deadline: float | None = None, flight: Flight[Any] | None = None
    ) -> str:
        """Take a place, and return its owner for `release`. Raises GatewayError.

        Work that other clients have joined stands in each of their lines.
        """
        client, self._leave_room = caller.memory.owner, caller.memory.leave_room
        if not self._lines and self._start(client, time.monotonic()):
            return client
        ticket: _Ticket = asyncio.get_running_loop().create_future()
        self._tickets[ticket] = set()
        for each in flight.clients if flight else (client,):
            self._line_up(ticket, each)
        if flight:
            flight.on_join = partial(self._line_up, ticket)
        if self.waiting > MAX_WAITING:
            # The longest line gives way, so a quiet client gets in however busy another is.
            longest = max(self._lines.values(), key=len)
            self._end(next(reversed(longest)), None)
        try:
            with suppress(TimeoutError):
                async with caller.waiting(deadline):
                    await asyncio.shield(ticket)
        except BaseException:
            if ticket.done() and (owner := ticket.result()) is not None:
                self.release(owner)
            raise
        finally:
            if not ticket.done():
                self._end(ticket, None)
        if (owner := ticket.result()) is None:
            raise busy("too many requests are waiting for the upstream")
        return owner

    def release(self, owner: str) -> None:
        self._places.give_back(owner, 1)
        if self._lines:
            self._advance()

    def _line_up(self, ticket: _Ticket, client: str) -> None:
        if not ticket.done():
            self._tickets[ticket].add(client)
            self._lines.setdefault(client, {})[ticket] = None
            self._advance()

    def _start(self, client: str, now: float) -> bool:
        if now < self._next_start or not self._places.take(client, 1, leave_room=self._leave_room):
            return False
        if self._interval:
            self._next_start = max(self._next_start, now - _TIMER_SLACK) + self._interval
        return True

    def _advance(self) -> None:
        now = time.monotonic()
        while self.active < self._places.limit and now >= self._next_start:
            if (client := next((c for c in self._lines if self._start(c, now)), None)) is None:
                break
            line = self._lines[client] = self._lines.pop(client)
            self._end(next(iter(line)), client)
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._lines and now < self._next_start:
            delay = max(self._next_start - now, 0.001)
            self._timer = asyncio.get_running_loop().call_later(delay, self._advance)

    def _end(self, ticket: _Ticket, owner: str | None) -> None:
        for client in self._tickets.pop(ticket):
            del self._lines[client][ticket]
            if not self._lines[client]:
                del self._lines[client]
        ticket.set_result(owner)
