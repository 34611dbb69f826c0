"""`asyncio.timeout` for many waits of one length. A timer for each costs as much as its JSON."""

import asyncio
import time
from typing import Any

_STEP = 0.05


class SharedTimeout:
    """Any number of tasks may be inside it at once. One that stays too long gets TimeoutError."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._deadlines: dict[asyncio.Task[Any] | None, float] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        """Set while the timer is. Looking the loop up would cost a system call."""

    def __enter__(self) -> None:
        self._deadlines[asyncio.current_task(self._loop)] = time.monotonic() + self.seconds
        if self._loop is None:
            self._expire()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task = asyncio.current_task(self._loop)
        expired = self._deadlines.pop(task, None) is None
        # A cancellation from elsewhere as well stays a cancellation.
        if expired and task and not task.uncancel() and kind is asyncio.CancelledError:
            raise TimeoutError

    def _expire(self) -> None:
        self._loop = None
        for task, deadline in list(self._deadlines.items()):
            if (left := deadline - time.monotonic()) > 0:
                # They are in order of arrival, so every later one has longer.
                self._loop = asyncio.get_running_loop()
                self._loop.call_later(max(left, _STEP), self._expire)
                return
            del self._deadlines[task]
            if task:
                task.cancel()
