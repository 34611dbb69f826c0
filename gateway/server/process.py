"""Settings of the Python process that suit a proxy. None is made unless it is asked for."""

import gc
import os
import resource
import sys
from contextlib import suppress
from pathlib import Path

OPEN_FILES = 65_536


def open_standard_streams() -> None:
    """Open any closed standard stream. A socket with its number would get logs, and abort libuv."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def tune_imports() -> None:
    """Set up httpx and pyreqwest. Call it before they are imported."""
    # Huge pages and lazy purging make pyreqwest's allocator hold much more memory.
    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "10")
    # httpx would load its own command line, with click and rich, wherever those are installed.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def tune() -> None:
    # Start-up's objects live for ever, and a request's are freed by their reference counts.
    gc.freeze()
    gc.set_threshold(40_000, 2, 2)
    # A sandbox may forbid either, and the gateway works without them.
    with suppress(OSError, ValueError):
        _raise_file_limit()
    with suppress(OSError):
        _use_batch_scheduling()


def _raise_file_limit() -> None:
    """Raise it from the usual 1,024, since each search in flight holds two sockets."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _use_batch_scheduling() -> None:
    """Keep I/O threads from interrupting the event loop, which costs a sixth on a shared core."""
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setscheduler(int(thread.name), os.SCHED_BATCH, os.sched_param(0))
