"""Keeping daily counts in the ledger, from a thread, so that a slow disk holds up no one else."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from gateway.core.errors import GatewayError
from gateway.limits.ledger import Ledger
from gateway.limits.quota import Tally, unavailable

log = logging.getLogger(__name__)

WAIT_SECONDS = 2
_MAX_LEASE = 1000


class DailyCounts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._ledger: Ledger | None = None
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._replicas = 0
        self._leases: dict[tuple[str, int], asyncio.Task[bool | None]] = {}

    async def use[T](self, work: Callable[[Ledger], T]) -> T:
        """Raises sqlite3.Error or OSError."""
        return await asyncio.wrap_future(self._thread.submit(lambda: work(self._opened())))

    async def lease(self, tally: Tally, count: int, limit: int) -> bool:
        """Have `count` requests in the tally's spare. False if the limit leaves no room."""
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                while not tally.loaded or (count and tally.spare < count):
                    own = (key := (tally.client, tally.day)) not in self._leases
                    if own:
                        work = self._lease(
                            tally, max(count - tally.spare, 0) if count else 0, limit
                        )
                        self._leases[key] = asyncio.create_task(work)
                    # Shielded, so that what is reserved late is still there for the next request.
                    if (granted := await asyncio.shield(self._leases[key])) is None:
                        raise _unavailable()
                    if (own and not granted) or (count and tally.used + count > limit):
                        return False
        except TimeoutError:
            raise _unavailable() from None
        return True

    def follow(self, tally: Tally, limit: int, replicas: int) -> None:
        """Write down what Redis has shown, so that a restart during an outage knows it."""
        if tally.spare < 0:
            tally.spare = lookahead(limit - tally.used)
            client, day, total = tally.client, tally.day, tally.used + tally.spare
            self._later(lambda ledger: ledger.raise_to(client, day, total))
        if replicas != self._replicas:
            self._replicas = replicas
            self._later(lambda ledger: ledger.set_note("replicas", replicas))

    async def begin_outage(self, tally: Tally, limit: int, replicas: int | None) -> None:
        """Set aside the other replicas' shares. With no count of them, the last one is used."""
        withheld = await self._soon(partial(_withhold, tally, tally.used, limit, replicas))
        tally.withheld = withheld if tally.withheld is None else tally.withheld

    async def resume_outage(self, tally: Tally) -> int:
        """What an earlier process served during an outage that it did not see end."""
        base, withheld = await self._soon(lambda ledger: list(map(ledger.note, _notes(tally))))
        if base is None or tally.withheld is not None:
            return 0
        tally.withheld = withheld
        return max(tally.used - base, 0)

    def end_outage(self, tally: Tally) -> None:
        tally.withheld = None
        for name in _notes(tally):
            self._later(partial(Ledger.set_note, name=name, value=None))

    async def of_day(self, day: int) -> dict[str, int]:
        with suppress(sqlite3.Error, TimeoutError):
            if self._ledger:
                return await asyncio.wait_for(
                    self.use(lambda ledger: ledger.day(day)), WAIT_SECONDS
                )
        return {}

    async def close(self, tallies: list[Tally]) -> None:
        await asyncio.gather(*self._leases.values())
        if self._ledger or any(tally.spare for tally in tallies):
            # Without a daily limit, the folder need not be writable.
            with suppress(sqlite3.Error, OSError):
                await self.use(partial(_settle, tallies))
        self._thread.shutdown(wait=False)

    async def _soon[T](self, work: Callable[[Ledger], T]) -> T:
        try:
            return await asyncio.wait_for(self.use(work), WAIT_SECONDS)
        except sqlite3.Error, OSError:
            raise _unavailable() from None

    def _later(self, work: Callable[[Ledger], None]) -> None:
        self._thread.submit(lambda: work(self._opened()))

    def _opened(self) -> Ledger:
        """On first use, so that a gateway with no daily limit needs no writable disk."""
        self._ledger = self._ledger or Ledger(self._folder)
        return self._ledger

    async def _lease(self, tally: Tally, needed: int, limit: int) -> bool | None:
        """Reserve a little ahead, to spare most requests a write. None if the disk failed."""
        try:
            work = partial(
                _reserve, tally.client, tally.day, tally.used + tally.spare, needed, limit
            )
            granted, total = await self.use(work)
        except (sqlite3.Error, OSError) as error:
            log.error("daily counts cannot be stored (%s); check server.state_dir", error)
            return None
        finally:
            del self._leases[tally.client, tally.day]
        tally.spare += granted
        tally.used, tally.loaded = total - tally.spare, True
        return granted >= needed


def lookahead(remaining: int) -> int:
    return max(min(remaining // 100, _MAX_LEASE), 0)


def _reserve(
    client: str, day: int, known: int, needed: int, limit: int, ledger: Ledger
) -> tuple[int, int]:
    """How many were reserved, and the new total."""
    if known:
        ledger.raise_to(client, day, known)
    stored = ledger.reserved(client, day)
    for size in (needed + lookahead(limit - stored - needed), needed) if needed else ():
        if (total := ledger.reserve(client, day, size, limit)) is not None:
            return size, total
    return 0, stored


def _notes(tally: Tally) -> tuple[str, str]:
    return f"base {tally.day} {tally.client}", f"withheld {tally.day} {tally.client}"


def _withhold(tally: Tally, used: int, limit: int, replicas: int | None, ledger: Ledger) -> int:
    base_note, withheld_note = _notes(tally)
    if (withheld := ledger.note(withheld_note)) is None:
        left = max(limit - used, 0)
        withheld = left - left // (replicas or ledger.note("replicas") or 1)
        ledger.set_note(base_note, used)
        ledger.set_note(withheld_note, withheld)
    return withheld


def _settle(tallies: list[Tally], ledger: Ledger) -> None:
    with suppress(sqlite3.Error):
        for tally in tallies:
            if tally.spare:
                ledger.add(tally.client, tally.day, -tally.spare)
    ledger.close()


def _unavailable() -> GatewayError:
    return unavailable("the gateway cannot store this key's daily count, so it refuses to serve it")
