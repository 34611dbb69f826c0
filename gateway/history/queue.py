"""Batches wait on disk, one file each, and a thread moves them to the database.

So a database that is slow, locked or down delays no request, and a crash then loses nothing.
"""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from gateway.config.snapshot import Storage
from gateway.history.batch import QueuedBatch
from gateway.history.database import Database, HistoryError
from gateway.history.store import store, tidy
from gateway.records.logs import describe_error

log = logging.getLogger(__name__)

RETRY_SECONDS = 1
TIDY_SECONDS = 60
STUCK_SECONDS = 10
_DISK_BLOCK = 4096


class Queue:
    def __init__(self, storage: Storage, writer: str) -> None:
        self.storage = storage
        self._writer = writer
        self._sizes: dict[Path, int] = {}
        """The size of each file that is known to be waiting."""
        self._fault: str | None = None
        self._busy_since: float | None = None
        self._database: Database | None = None
        self._wake, self._closing = threading.Event(), False
        # A daemon, since a frozen server can hold a call for ever.
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        self._thread.start()

    @property
    def bytes(self) -> int:
        return sum(list(self._sizes.values()))

    @property
    def fault(self) -> str | None:
        stuck = (since := self._busy_since) and time.monotonic() - since > STUCK_SECONDS
        return "the database is not answering" if stuck else self._fault

    def put(self, queued: QueuedBatch) -> None:
        """Write a batch to the queue's folder, or raise HistoryError."""
        if self.bytes > self.storage.max_bytes:
            raise HistoryError("more than history.max_megabytes is waiting for the database")
        content, folder = msgspec.msgpack.encode(queued), self.storage.queue
        path = folder / f"{time.time_ns():020}-{queued.batch.id}.parcel"
        draft = path.with_suffix(".draft")
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            draft.write_bytes(content)
            self._sizes[path] = max(len(content), _DISK_BLOCK)
            draft.replace(path)
        except OSError as error:
            self._sizes.pop(path, None)
            with suppress(OSError):
                draft.unlink()
            raise HistoryError(f"server.state_dir cannot be written: {error.strerror}") from None
        if not self._fault:
            self._wake.set()

    def close(self, seconds: float) -> None:
        """Wait this long for the queue to empty. What is left stays on disk for the next start."""
        self._closing = True
        self._wake.set()
        self._thread.join(seconds)

    def _run(self) -> None:
        next_tidy, last_round = 0.0, False
        while not last_round:
            self._wake.clear()
            last_round = self._closing
            try:
                self._store_waiting()
                if time.monotonic() >= next_tidy and not last_round:
                    tidy(self._connect(), self._writer)
                    next_tidy = time.monotonic() + TIDY_SECONDS
                self._report(None)
            except Exception as error:
                self._disconnect()
                self._report(
                    str(error) if isinstance(error, HistoryError) else describe_error(error)
                )
            self._busy_since = None
            self._wake.wait(0 if self._closing else RETRY_SECONDS)
        self._disconnect()

    def _store_waiting(self) -> None:
        if self._fault:
            # Listing a long queue is not worth it while the database is down.
            self._connect()
        # Workers that share the folder store each other's batches, and so does the next start.
        known, paths = set(self._sizes), sorted(self.storage.queue.glob("*.parcel"))
        for path in known.difference(paths):
            self._sizes.pop(path, None)
        for path in set(paths) - known:
            with suppress(FileNotFoundError):
                self._sizes[path] = max(path.stat().st_size, _DISK_BLOCK)
        for path in paths:
            self._busy_since = time.monotonic()
            try:
                store(self._connect(), msgspec.msgpack.decode(path.read_bytes(), type=QueuedBatch))
            except FileNotFoundError:
                pass
            except msgspec.DecodeError:
                problem = "is damaged, as after a power cut; it is set aside"
                log.error("history: %s %s", path.name, problem)
                path.replace(path.with_suffix(".damaged"))
            path.unlink(missing_ok=True)
            self._sizes.pop(path, None)
        self._busy_since = None

    def _connect(self) -> Database:
        self._database = self._database or Database(self.storage, create=True)
        # The limits may have been edited.
        self._database.storage = self.storage
        return self._database

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _report(self, fault: str | None) -> None:
        if fault and fault != self._fault:
            log.error("history: %s; records wait in server.state_dir", fault)
        elif self._fault and not fault:
            log.info("history: it is being written again")
        self._fault = fault
