"""Settings and habits of the Python process that suit a proxy."""

import asyncio
import gc
import os
import sys
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path

OPEN_FILES = 65_536


def tune() -> None:
    # Start-up's objects live for ever, and a request's are freed by their reference counts.
    gc.freeze()
    gc.set_threshold(100_000, 2, 2)
    # A sandbox may forbid either, and the gateway works without them.
    with suppress(OSError, ValueError):
        _raise_file_limit()
    with suppress(OSError):
        _take_turns()


def keep_in_step() -> Awaitable[None]:
    """Let the other requests that are ready reach this same point first.

    A step that runs for many requests in a row finds the processor's caches warm. For a request
    on its own, this is only a delay.
    """
    return asyncio.sleep(0)


def _raise_file_limit() -> None:
    """Each search in flight holds two sockets, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _take_turns() -> None:
    """On a shared core, I/O threads that interrupt the event loop on every call cost a sixth."""
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setscheduler(int(thread.name), os.SCHED_BATCH, os.sched_param(0))
