"""Admitting requests against per-client limits: in Redis when it answers, else locally."""

import logging
import sqlite3
import time
from asyncio import Future
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from gateway.errors import GatewayError
from gateway.state.ledger import Ledger
from gateway.state.quota import DAY, Quota, Tally, over_day, over_minute
from gateway.state.redis_link import RedisLink

log = logging.getLogger(__name__)

_SCRIPT = files(__package__).joinpath("limits.lua").read_bytes()
_MAX_LEASE = 1000


class Limits:
    def __init__(
        self, folder: Path, redis: RedisLink | None, clock: Callable[[], float] = time.time
    ) -> None:
        self._folder = folder
        self._redis = redis
        self._clock = clock
        self._ledger: Ledger | None = None
        self._tallies: dict[str, Tally] = {}

    def ledger(self) -> Ledger:
        """Opened on first use, so that a gateway with no daily limit needs no writable disk."""
        if self._ledger is None:
            self._ledger = Ledger(self._folder)
        return self._ledger

    async def take(self, quota: Quota, count: int) -> int:
        """Count a request or refuse it with a 429. Returns the second it was counted in."""
        now = int(self._clock())
        try:
            tally = self._tally(quota, now)
            if not (self._redis and await self._take_shared(quota, tally, count, now)):
                self._take_local(quota, tally, count, now)
        except (sqlite3.Error, OSError) as error:
            raise _unavailable(error) from None
        if quota.per_minute is not None:
            tally.window.add(now, count)
        return now

    def give_back(self, quota: Quota, count: int, second: int, *, minute_too: bool) -> None:
        tally = self._tallies.get(quota.client)
        if tally is None or tally.day != second // DAY:
            return
        tally.used -= count
        tally.spare += count if quota.per_day is not None else 0
        if minute_too:
            tally.window.remove(second, count)
        if self._redis and not self._redis.up:
            tally.unshared -= count
        elif self._redis:
            self._run_script(quota if minute_too else Quota(quota.client), tally, -count, second)

    async def used_today(self, quota: Quota) -> int:
        now = int(self._clock())
        try:
            tally = self._tally(quota, now)
            if self._redis:
                await self._take_shared(quota, tally, 0, now)
        except (sqlite3.Error, OSError) as error:
            raise _unavailable(error) from None
        return tally.used

    def known_today(self) -> dict[str, int]:
        """Today's counts as this process last knew them, for display."""
        day, counts = int(self._clock()) // DAY, {}
        with suppress(sqlite3.Error):
            counts = self._ledger.day(day) if self._ledger else {}
        return counts | {name: t.used for name, t in self._tallies.items() if t.day == day}

    def used_this_minute(self, client: str) -> int:
        tally = self._tallies.get(client)
        return tally.window.count(int(self._clock())) if tally else 0

    def close(self) -> None:
        if self._ledger:
            with suppress(sqlite3.Error):
                for client, tally in self._tallies.items():
                    if tally.spare:
                        self._ledger.release(client, tally.day, tally.spare)
            self._ledger.close()

    def _tally(self, quota: Quota, now: int) -> Tally:
        tally = self._tallies.get(quota.client)
        if tally is None or tally.day < now // DAY:
            previous, tally = tally, Tally(now // DAY)
            if quota.per_day is not None:
                tally.used = self.ledger().reserved(quota.client, tally.day)
            if previous:
                tally.window = previous.window
            self._tallies[quota.client] = tally
        return tally

    def _take_local(self, quota: Quota, tally: Tally, count: int, now: int) -> None:
        if quota.per_day is not None and tally.used + count > quota.per_day:
            raise over_day(quota, now)
        if quota.per_minute and (wait := tally.window.wait(now, count, quota.per_minute)):
            raise over_minute(quota, wait)
        if quota.per_day is not None:
            if tally.spare < count:
                self._lease(quota, quota.per_day, tally, count, now)
            tally.spare -= count
        tally.used += count
        tally.unshared += count

    def _lease(self, quota: Quota, limit: int, tally: Tally, count: int, now: int) -> None:
        """Reserve a little ahead, to spare most requests a write. A crash forfeits the rest."""
        self.ledger().raise_to(quota.client, tally.day, tally.used + tally.spare)
        needed = count - tally.spare
        for size in (needed + _lookahead(limit - tally.used - count), needed):
            if (total := self.ledger().reserve(quota.client, tally.day, size, limit)) is not None:
                tally.spare += size
                tally.used = total - tally.spare
                return
        raise over_day(quota, now)

    async def _take_shared(self, quota: Quota, tally: Tally, count: int, now: int) -> bool:
        """False if Redis did not answer."""
        unshared, tally.unshared = tally.unshared, 0
        reply = await self._run_script(quota, tally, count, now, unshared)
        if reply is None:
            tally.unshared += unshared
            return False
        used, wait = reply
        tally.spare -= used - tally.used
        tally.used = used
        if quota.per_day is None:
            tally.spare = 0
        elif tally.spare < 0:
            # The ledger follows Redis, so that a restart during an outage knows the count.
            tally.spare = _lookahead(quota.per_day - used)
            self.ledger().raise_to(quota.client, tally.day, used + tally.spare)
        if wait:
            raise over_day(quota, now) if wait < 0 else over_minute(quota, wait)
        return True

    def _run_script(
        self, quota: Quota, tally: Tally, count: int, now: int, unshared: int = 0
    ) -> Future[list[int] | None]:
        assert self._redis
        prefix = f"serpgate:1:usage:{{{quota.client}}}"
        limits = (-1 if limit is None else limit for limit in (quota.per_minute, quota.per_day))
        keys = (f"{prefix}:{tally.day}", f"{prefix}:minute")
        return self._redis.call(
            "EVAL", _SCRIPT, 2, *keys, now, count, *limits, unshared, tally.used
        )


def _lookahead(remaining: int) -> int:
    return max(min(remaining // 100, _MAX_LEASE), 0)


def _unavailable(error: Exception) -> GatewayError:
    log.error("daily counts cannot be stored (%s); check server.state_dir", error)
    message = "the gateway cannot store this key's daily count, so it refuses to serve it"
    return GatewayError(503, "limits_unavailable", message, retry_after="5")
