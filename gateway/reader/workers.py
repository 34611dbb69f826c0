"""The pool of worker processes. They start on first use, and one that dies is replaced."""

import asyncio
import os
import signal
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from typing import Any

from gateway.outbound.caller import Caller
from gateway.outbound.flights import Flight
from gateway.outbound.queue import FairQueue
from gateway.reader.failures import unreadable
from gateway.reader.values import FindLinksJob, Job, KeepLinksJob, PageJob, encode
from gateway.reader.worker import ANSWER, JOB

MAX_ANSWER_BYTES = 40_000_000
_START_SECONDS = 20
# No key reaches a process that parses strangers' files.
_PASSED_ON = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "LANG")
_TUNING = {
    # NumPy would reserve memory for a thread on every core.
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand each page's memory back to the system, and fault it in again for the next.
    "MALLOC_MMAP_THRESHOLD_": "8000000",
    "MALLOC_TRIM_THRESHOLD_": "32000000",
}


class Workers:
    def __init__(self) -> None:
        self._queue = FairQueue()
        self._size = 0
        self._idle: list[asyncio.Task[Process]] = []
        self._jobs: set[asyncio.Task[bytes | str]] = set()
        self._stopping: set[asyncio.Task[None]] = set()

    @property
    def running(self) -> int:
        return len(self._idle) + len(self._jobs)

    def configure(self, size: int) -> None:
        self._size = size
        self._queue.configure(size)

    def prepare(self) -> None:
        """Start a worker while the page is still on its way."""
        if not self._idle and self.running < self._size:
            self._idle.append(asyncio.create_task(_start()))

    async def run(
        self, job: Job, caller: Caller, deadline: float, flight: Flight[Any] | None = None
    ) -> bytes:
        """Return a worker's answer, encoded. Raises GatewayError."""
        caller.memory.take(size := 2 * _size(job))
        try:
            owner = await self._queue.acquire(caller, None, flight)
            worker = self._idle.pop() if self._idle else asyncio.create_task(_start())
            self._jobs.add(task := asyncio.create_task(self._work(worker, job, deadline, owner)))
            task.add_done_callback(self._jobs.discard)
            # Shielded, so that a caller who hangs up costs no worker.
            if isinstance(answer := await asyncio.shield(task), str):
                raise unreadable(answer, final=True)
            return answer
        finally:
            caller.memory.give_back(size)

    async def aclose(self) -> None:
        for task in self._jobs:
            task.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        await asyncio.gather(*map(_stop, self._idle), *self._stopping)

    async def _work(
        self, worker: asyncio.Task[Process], job: Job, deadline: float, owner: str
    ) -> bytes | str:
        """Return the answer, or the reason why there is none."""
        keep = False
        try:
            if (process := await asyncio.shield(worker)).returncode is not None:
                # It was killed while it was idle.
                process = await asyncio.shield(worker := asyncio.create_task(_start()))
            assert process.stdin
            assert process.stdout
            # A job that has waited long still gets a second, or it would cost a worker for nothing.
            seconds = max(deadline - time.monotonic(), 1)
            encoded = encode(job)
            async with asyncio.timeout(seconds + _START_SECONDS):
                process.stdin.write(JOB.pack(len(encoded), seconds))
                process.stdin.write(encoded)
                size, last = ANSWER.unpack(await process.stdout.readexactly(ANSWER.size))
                if size > MAX_ANSWER_BYTES:
                    return "has too much text"
                answer, keep = await process.stdout.readexactly(size), not last
            return answer
        except EOFError, OSError, RuntimeError:
            return "could not be parsed within the limits on time and memory"
        finally:
            if keep and self.running <= self._size:
                self._idle.append(worker)
            else:
                self._stopping.add(stopping := asyncio.create_task(_stop(worker)))
                stopping.add_done_callback(self._stopping.discard)
            self._jobs.discard(asyncio.current_task())
            self._queue.release(owner)


def _size(job: Job) -> int:
    match job:
        case PageJob(body=body):
            return len(body)
        case FindLinksJob(texts=texts) | KeepLinksJob(texts=texts):
            return sum(map(len, texts))
    return 0


async def _start() -> Process:
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "gateway.reader.worker"),
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        env={name: os.environ[name] for name in _PASSED_ON if name in os.environ} | _TUNING,
        limit=1024 * 1024,
    )


async def _stop(worker: asyncio.Task[Process]) -> None:
    with suppress(OSError):
        process = await worker
        with suppress(ProcessLookupError):
            process.send_signal(signal.SIGKILL)
        assert process.stdin
        process.stdin.close()
        await process.communicate()
