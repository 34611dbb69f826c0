"""Who a call is made for. A request is one such caller, and so is each background job."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from msgspec import Struct

from gateway.core.errors import caller_gone
from gateway.core.pool import Memory
from gateway.core.values import Confidential
from gateway.limits.allowance import Allowance


class Caller(Confidential, Struct, kw_only=True, eq=False, weakref=True):
    id: str
    memory: Memory
    """It also says whose share of every pool the caller uses."""
    allowance: Allowance | None = None
    via: str = ""
    upstream_key: str | None = None
    """The caller's own key for the upstream, where keys are forwarded."""
    fresh: bool = False
    """The caller asked to bypass the cache."""
    private: bool = False
    """The request holds a value that no cache may keep."""
    gone: bool = False
    on_wait: Callable[[], object] | None = None
    """Starts listening for a hang-up. A request that never waits does not need to."""
    _waits: set[asyncio.Timeout] = set()

    def hang_up(self) -> None:
        self.gone = True
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(0)

    def check_present(self) -> None:
        if self.gone:
            raise caller_gone()

    @asynccontextmanager
    async def waiting(self, deadline: float | None = None) -> AsyncIterator[None]:
        """End the block with GatewayError at a hang-up, or with TimeoutError at the deadline."""
        self.check_present()
        if self.on_wait:
            self.on_wait()
        try:
            async with asyncio.timeout(deadline and deadline - time.monotonic()) as wait:
                self._waits.add(wait)
                try:
                    yield
                finally:
                    self._waits.remove(wait)
        except TimeoutError:
            self.check_present()
            raise

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with self.waiting(time.monotonic() + seconds):
                await asyncio.Event().wait()
