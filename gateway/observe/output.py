"""Writing to stdout and stderr without ever waiting for their reader."""

import logging
import os
import select
import threading
import time
import traceback
from collections import deque
from functools import lru_cache
from pathlib import Path

import orjson

MAX_BACKLOG_BYTES = 16 * 1024 * 1024
_FLUSH_SECONDS = 0.05
_CLOSE_SECONDS = 5


class LineWriter:
    """Lines wait in a bounded backlog for a thread. When it is full, new ones are counted."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._backlog: deque[bytes] = deque()
        # Each counter has one writer, so neither side needs a lock.
        self._queued_bytes = self._taken_bytes = 0
        self._refused = self._unwritable = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="line-writer", daemon=True)
        self._thread.start()

    @property
    def dropped(self) -> int:
        return self._refused + self._unwritable

    def write(self, line: bytes) -> None:
        if self._queued_bytes - self._taken_bytes > MAX_BACKLOG_BYTES:
            self._refused += 1
        else:
            self._queued_bytes += len(line)
            self._backlog.append(line)

    def close(self) -> int:
        """Flush for a few seconds at most. Returns how many lines were never written."""
        self._closing.set()
        self._thread.join(_CLOSE_SECONDS)
        return self.dropped + len(self._backlog)

    def _run(self) -> None:
        while not self._closing.wait(_FLUSH_SECONDS):
            self._flush()
        self._flush()

    def _flush(self) -> None:
        lines = self._backlog.copy()
        data = memoryview(b"".join(lines))
        self._taken_bytes += len(data)
        try:
            while data:
                select.select([], [self._descriptor], [])
                data = data[os.write(self._descriptor, data) :]
        except OSError:
            self._unwritable += bytes(data).count(b"\n")
        for _ in lines:
            self._backlog.popleft()


class _JsonHandler(logging.Handler):
    """One JSON object per line, so that no text inside can pass for another line."""

    def __init__(self) -> None:
        super().__init__()
        self._writer = LineWriter(2)

    def emit(self, record: logging.LogRecord) -> None:
        # A library's own words may quote a URL or a body, so only their origin is kept.
        ours = record.name.partition(".")[0] == "gateway"
        message = record.getMessage() if ours else f"from {record.name}, line {record.lineno}"
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "message": message.encode(errors="replace").decode(),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's text can quote a key or a query. Its type and place cannot.
            frames = traceback.extract_tb(error.__traceback__)[-3:]
            places = (f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
            line["error"] = f"{type(error).__name__} at {' > '.join(places)}"
        self._writer.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))

    def close(self) -> None:
        self._writer.close()
        super().close()


def timestamp(moment: float) -> str:
    return f"{_to_the_second(int(moment))}.{int(moment % 1 * 1000):03}Z"


@lru_cache(maxsize=64)
def _to_the_second(moment: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment))


def configure_logging(level: str) -> None:
    root = logging.getLogger()
    if not root.handlers:
        root.addHandler(_JsonHandler())
    # Libraries log URLs and bodies below WARNING, so only our own logger takes the level.
    logging.getLogger("gateway").setLevel(level.upper())
