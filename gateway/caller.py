"""Who work is being done for, and whether they are still there."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from gateway.core.errors import caller_gone
from gateway.core.pool import Memory


class Payer(Protocol):
    """A team, whose budget every call counts against."""

    def check(self) -> None:
        """Raises GatewayError once the budget is spent."""

    async def pay(self, cost: int) -> None: ...


@dataclass(slots=True)
class Caller:
    request_id: str
    name: str
    """The client's."""
    via: str
    memory: Memory
    key: str | None = field(default=None, repr=False)
    """The caller's own upstream key, where keys are forwarded."""
    fresh: bool = False
    """The caller asked to bypass the cache."""
    payer: Payer | None = None
    on_late_call: Callable[[Any], None] | None = None
    """Set once the request has been recorded. It is given each attempt that ends after that."""
    private: bool = False
    """The request holds a value that no cache may keep."""
    deadline: float | None = None
    """For the whole request, however many steps it takes."""
    gone: bool = False
    on_wait: Callable[[], object] | None = None
    """Starts listening for a hang-up, which a request that never waits is spared."""
    _waits: set[asyncio.Timeout] | None = None

    def hang_up(self) -> None:
        self.gone = True
        for wait in self._waits or ():
            if not wait.expired():
                wait.reschedule(0)

    def check_present(self) -> None:
        if self.gone:
            raise caller_gone()

    @asynccontextmanager
    async def waiting(self, deadline: float | None = None) -> AsyncIterator[None]:
        """Around a wait for which nothing has been sent. A hang-up or the deadline ends it."""
        self.check_present()
        if self.on_wait:
            self.on_wait()
        waits = self._waits = self._waits or set()
        try:
            async with asyncio.timeout(deadline and deadline - time.monotonic()) as wait:
                waits.add(wait)
                try:
                    yield
                finally:
                    waits.remove(wait)
        except TimeoutError:
            self.check_present()
            raise

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with self.waiting(time.monotonic() + seconds):
                await asyncio.Event().wait()
