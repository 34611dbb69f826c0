"""Admitting requests against per-client limits: in Redis when it answers, else locally."""

import time
from asyncio import Future
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from gateway.state.daily import DailyCounts
from gateway.state.quota import DAY, Quota, Tally, over_day, over_minute
from gateway.state.redis_link import RedisLink

_SCRIPT = files(__package__).joinpath("limits.lua").read_bytes()


class Limits:
    def __init__(
        self, folder: Path, redis: RedisLink | None, clock: Callable[[], float] = time.time
    ) -> None:
        self._daily = DailyCounts(folder)
        self._redis = redis
        self._clock = clock
        self._tallies: dict[str, Tally] = {}

    async def open(self) -> None:
        """Raises sqlite3.Error or OSError if daily counts cannot be stored."""
        await self._daily.use(lambda ledger: None)

    async def take(self, quota: Quota, count: int) -> int:
        """Count a request or refuse it with a 429. Returns the second it was counted in."""
        now = int(self._clock())
        tally = self._tally(quota, now)
        if not (self._redis and await self._take_shared(quota, tally, count, now)):
            _check(quota, tally, count, now)
            if quota.per_day is not None:
                if tally.spare < count or not tally.loaded:
                    if not await self._daily.lease(tally, count, quota.per_day):
                        raise over_day(quota, now)
                    _check(quota, tally, count, now)
                tally.spare -= count
            tally.used += count
            tally.unshared += count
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
        tally = self._tally(quota, now)
        if self._redis:
            await self._take_shared(quota, tally, 0, now)
        elif quota.per_day is not None:
            await self._daily.lease(tally, 0, quota.per_day)
        return tally.used

    async def known_today(self) -> dict[str, int]:
        """Today's counts as this process last knew them, for display."""
        day = int(self._clock()) // DAY
        stored = await self._daily.of_day(day)
        return stored | {name: t.used for name, t in self._tallies.items() if t.day == day}

    def used_this_minute(self, client: str) -> int:
        tally = self._tallies.get(client)
        return tally.window.count(int(self._clock())) if tally else 0

    async def close(self) -> None:
        await self._daily.close(list(self._tallies.values()))

    def _tally(self, quota: Quota, now: int) -> Tally:
        tally = self._tallies.get(quota.client)
        if tally is None or tally.day < now // DAY:
            previous, tally = tally, Tally(quota.client, now // DAY)
            if previous:
                tally.window = previous.window
            self._tallies[quota.client] = tally
        return tally

    async def _take_shared(self, quota: Quota, tally: Tally, count: int, now: int) -> bool:
        """False if Redis did not answer."""
        if quota.per_day is not None and not tally.loaded:
            await self._daily.lease(tally, 0, quota.per_day)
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
            self._daily.follow(tally, quota.per_day)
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


class Allowance:
    """What one request has taken of its client's limits."""

    __slots__ = ("_limits", "_quota", "_taken")

    def __init__(self, limits: Limits, quota: Quota) -> None:
        self._limits = limits
        self._quota = quota
        self._taken: list[tuple[int, int]] = []

    async def count(self, total: int) -> None:
        """Count it as this many requests in all, or raise a 429."""
        for count, _ in self._taken:
            total -= count
        if total > 0:
            self._taken.append((total, await self._limits.take(self._quota, total)))

    def give_back(self, *, minute_too: bool) -> None:
        while self._taken:
            self._limits.give_back(self._quota, *self._taken.pop(), minute_too=minute_too)


def _check(quota: Quota, tally: Tally, count: int, now: int) -> None:
    if quota.per_day is not None and tally.used + count > quota.per_day:
        raise over_day(quota, now)
    if quota.per_minute and (wait := tally.window.wait(now, count, quota.per_minute)):
        raise over_minute(quota, wait)
