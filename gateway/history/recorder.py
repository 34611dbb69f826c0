"""The recorder collects finished requests, and queues them as a batch four times a second."""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

from gateway.config.snapshot import Client, Storage
from gateway.history.batch import BatchBuilder, QueuedBatch
from gateway.history.database import HistoryError
from gateway.history.queue import Queue
from gateway.limits.quota import DAY, MINUTE
from gateway.request import Request
from gateway.steps import Attempt

log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.25
CLOSE_SECONDS = 5
MAX_HELD_BYTES = 64_000_000
"""The most that waits in memory while the disk cannot be written."""
KEYLESS_A_MINUTE = 1000
"""The most requests with no valid key that are stored. More could push out everyone else's."""


class Recorder:
    def __init__(self) -> None:
        self.dropped = 0
        self._storage: Storage | None = None
        self._queue: Queue | None = None
        self._name = secrets.token_hex(6)
        self._pending = BatchBuilder()
        self._full: list[BatchBuilder] = []
        self._held: deque[QueuedBatch] = deque()
        self._held_bytes = 0
        self._fault: str | None = None
        self._policies: set[tuple[str, str | None]] = set()
        """The config version and name of each policy whose text has been stored today."""
        self._day = 0
        self._keyless: deque[float] = deque(maxlen=KEYLESS_A_MINUTE)
        """When the latest requests with no valid key were stored."""
        self._running = False

    @property
    def fault(self) -> str | None:
        """The reason that the history is not being written, if there is one."""
        return self._fault or (self._queue.fault if self._queue else None)

    @property
    def waiting_bytes(self) -> int:
        return self._held_bytes + (self._queue.bytes if self._queue else 0)

    def configure(self, storage: Storage | None) -> None:
        self._storage = storage

    def add(self, request: Request, audit_line: bytes) -> None:
        if not (self._storage and self._running):
            return
        pending = self._pending
        pending.count(request)
        if not request.client.policy.name:
            now, full = time.monotonic(), len(self._keyless) == KEYLESS_A_MINUTE
            if full and now - self._keyless[0] < MINUTE:
                return
            self._keyless.append(now)
        elif (key := (request.snapshot.version, request.client.policy.name)) not in self._policies:
            self._policies.add(key)
            pending.keep_policy(request)
        pending.keep(request, audit_line)
        if pending.full:
            self._end_batch()

    def add_call(self, client: Client, attempt: Attempt) -> None:
        """Count a call that ended after its request."""
        if self._storage and self._running:
            self._pending.count_late_call(int(time.time() // DAY), client, attempt)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        stop, self._running = asyncio.Event(), True
        task = asyncio.create_task(self._run(stop))
        try:
            yield
        finally:
            stop.set()
            await task

    async def _run(self, stop: asyncio.Event) -> None:
        loop = asyncio.get_running_loop()
        # A thread of its own, which name look-ups and reloads cannot keep busy.
        with ThreadPoolExecutor(1, "history-queue") as thread:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), FLUSH_SECONDS)
                last = stop.is_set()
                if (day := int(time.time() // DAY)) != self._day:
                    self._day, self._policies = day, set()
                self._end_batch()
                full, self._full = self._full, []
                try:
                    await loop.run_in_executor(thread, self._flush, full, last)
                except Exception:
                    self._fault = "it has failed; see the log"
                    log.exception("history: a batch could not be written")
                if last:
                    return

    def _end_batch(self) -> None:
        if not self._pending:
            return
        if self._held_bytes + sum(each.bytes for each in self._full) > MAX_HELD_BYTES:
            self.dropped += self._pending.requests
            self._policies = set()
        else:
            self._full.append(self._pending)
        self._pending = BatchBuilder()

    def _flush(self, full: list[BatchBuilder], last: bool) -> None:
        for pending in full:
            self._held.append(queued := pending.build(self._name))
            self._held_bytes += _size(queued)
        storage, queue = self._storage, self._queue
        if storage and (queue is None or queue.storage.url != storage.url):
            if queue:
                queue.close(0)
            queue = self._queue = Queue(storage, self._name)
            self._policies = set()
        if queue is None:
            return
        queue.storage = storage or queue.storage
        self._put(queue)
        if last or storage is None:
            queue.close(CLOSE_SECONDS)
            self._queue = None
        if last and (lost := self.dropped + sum(each.batch.requests for each in self._held)):
            log.error("history: %d requests could not be written, and are lost", lost)

    def _put(self, queue: Queue) -> None:
        try:
            while self._held:
                queue.put(self._held[0])
                self._held_bytes -= _size(self._held.popleft())
            self._fault = None
        except HistoryError as error:
            if str(error) != self._fault:
                log.error("history: %s; records wait in memory", error)
            self._fault = str(error)


def _size(queued: QueuedBatch) -> int:
    return len(queued.batch.body) + len(queued.batch.terms) + 300 * (len(queued.totals) + 1)
