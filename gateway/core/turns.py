"""Sharing the event loop between long jobs and everything else.

A long job runs in a greenlet, so that plain recursive code can stop part-way. A thread would not
do: the loop would wait for the GIL after each of its system calls.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from weakref import WeakKeyDictionary

from greenlet import greenlet

TURN_SECONDS = 0.005
SMALL_BYTES = 16 * 1024
"""Work on less input than this is over within a turn."""

_queues: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()
_running: dict[greenlet, float] = {}
"""The job whose turn it is, and when the turn ends."""


async def in_turns[T](work: Callable[[], T], size: int) -> T:
    """Do work on `size` bytes of input. Other requests go on wherever it calls `pause`."""
    if size < SMALL_BYTES:
        return work()
    job = greenlet(work)
    try:
        while True:
            await next_turn()
            _running[job] = time.monotonic() + TURN_SECONDS
            try:
                result: T = job.switch()
            finally:
                del _running[job]
            if job.dead:
                return result
    finally:
        if job:
            job.throw()


def pause() -> None:
    """Let other requests run, if this job's turn is over. Outside `in_turns` it does nothing."""
    if _running:
        job = greenlet.getcurrent()
        if job.parent and job in _running and time.monotonic() > _running[job]:
            job.parent.switch()


async def next_turn() -> None:
    """Wait for a turn. However many long jobs are waiting, one runs in each pass of the loop."""
    async with _queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        await asyncio.sleep(0)


def keep_in_step() -> Awaitable[None]:
    """Let the other requests that are ready reach this same point first.

    A stage that runs for many requests in a row finds the processor's caches warm. For a request
    on its own, this is only a delay.
    """
    return asyncio.sleep(0)
