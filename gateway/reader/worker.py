"""A worker process: it reads jobs on stdin and answers on stdout, until stdin ends."""

import gc
import logging
import os
import resource
import signal
import struct
import sys
from contextlib import suppress

import msgspec

from gateway.reader.values import Job, encode

MAX_MEMORY_BYTES = 1024 * 1024 * 1024
RETIRE_KILOBYTES = 300_000
JOB = struct.Struct("!Id")
"""The size of the job that follows, and the seconds that it may take."""
ANSWER = struct.Struct("!I?")
"""The size of the answer that follows, and whether it is this worker's last."""


def main() -> None:
    # Ctrl-C is for the gateway. A new session would do too, but Linux gives each a full CPU share.
    os.setpgrp()
    # Searches come first on a shared core.
    os.nice(19)
    # macOS does not take this limit.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    logging.disable()
    # A library that prints must not write into the answers.
    jobs, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    from gateway.reader.extract import run

    # A tree is up to 512 deep, and each level takes a few calls.
    sys.setrecursionlimit(5000)
    # A page's objects go with their job, so looking for cycles among them is mostly wasted.
    gc.freeze()
    gc.set_threshold(100_000)

    # The peak starts at the gateway's own, which a new process inherits.
    most = max(RETIRE_KILOBYTES, _peak_kilobytes())
    while head := jobs.read(JOB.size):
        size, seconds = JOB.unpack(head)
        job = msgspec.msgpack.decode(jobs.read(size), type=Job)
        # The alarm ends this process even inside a library, and even if the gateway has died.
        signal.setitimer(signal.ITIMER_REAL, seconds)
        answer = encode(run(job))
        signal.setitimer(signal.ITIMER_REAL, 0)
        # Memory that one large page took is never given back to the system.
        last = _peak_kilobytes() > most
        answers.write(ANSWER.pack(len(answer), last) + answer)
        answers.flush()
        if last:
            return


def _peak_kilobytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (
        1024 if sys.platform == "darwin" else 1
    )


if __name__ == "__main__":
    main()
