"""Write to stdout and stderr without ever waiting for their reader."""

import os
import select
import stat
import threading
import time
from functools import lru_cache

MAX_BACKLOG_BYTES = 16 * 1024 * 1024
_PIPE_BUF = 4096
_FLUSH_SECONDS = 0.05
_CLOSE_SECONDS = 5


class LineWriter:
    """Writes lines from a thread. When its backlog is full, it drops new lines and counts them."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._max_write = _PIPE_BUF if stat.S_ISFIFO(os.fstat(descriptor).st_mode) else 1024 * 1024
        self._backlog = bytearray()
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self.dropped = 0
        self._thread = threading.Thread(target=self._run, name="line-writer", daemon=True)
        self._thread.start()

    def write(self, line: bytes) -> None:
        with self._lock:
            if len(self._backlog) > MAX_BACKLOG_BYTES:
                self.dropped += 1
            else:
                self._backlog += line

    def close(self) -> int:
        """Flush for a few seconds at most. Returns how many lines were never written."""
        self._closing.set()
        self._thread.join(_CLOSE_SECONDS)
        with self._lock:
            return self.dropped + self._backlog.count(b"\n")

    def _run(self) -> None:
        while not self._closing.wait(_FLUSH_SECONDS):
            self._flush()
        self._flush()

    def _flush(self) -> None:
        while lines := self._next_lines():
            try:
                written, lost = os.write(self._descriptor, lines), 0
            except BlockingIOError:
                select.select([], [self._descriptor], [])
                continue
            except OSError:
                written, lost = len(lines), lines.count(b"\n")
            with self._lock:
                del self._backlog[:written]
                self.dropped += lost

    def _next_lines(self) -> bytearray:
        """Return as many whole lines as a pipe takes at once, so that its writers never mix."""
        with self._lock:
            end = (
                self._backlog.rfind(b"\n", 0, self._max_write) + 1 or self._backlog.find(b"\n") + 1
            )
            return self._backlog[:end]


def timestamp(moment: float) -> str:
    return f"{_to_the_second(int(moment))}.{int(moment % 1 * 1000):03}Z"


@lru_cache(maxsize=64)
def _to_the_second(moment: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment))
