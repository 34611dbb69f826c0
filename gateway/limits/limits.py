"""Admitting requests against per-client limits: in Redis when it answers, else locally."""

import time
from asyncio import Future
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from gateway.core.redis_link import RedisLink
from gateway.limits.daily import DailyCounts
from gateway.limits.quota import (
    DAY,
    Quota,
    Stretch,
    Tally,
    Window,
    over_day,
    over_minute,
    unavailable,
)
from gateway.limits.shared_counts import SharedCounts
from gateway.limits.spending import Spending

_DAYS_KEPT = 3


class Limits:
    def __init__(
        self, folder: Path, redis: RedisLink | None, clock: Callable[[], float] = time.time
    ) -> None:
        self._daily = DailyCounts(folder)
        self._clock = clock
        self._days: dict[int, dict[str, Tally]] = {}
        """The latest few, so that a clock that is set back finds its day again."""
        self._windows: dict[str, Window] = {}
        self._shared = SharedCounts(redis, self._tallies, self._tally) if redis else None
        self.spending = Spending(self._daily, redis, self._replicas, clock)

    async def open(self) -> None:
        """Raises sqlite3.Error or OSError if daily counts cannot be stored."""
        await self._daily.use(lambda ledger: None)

    async def run(self) -> None:
        if self._shared:
            await self._shared.peers.run()

    async def close(self, clients: Collection[str]) -> None:
        """Write down these clients' counts, in case one is given a limit before the day ends."""
        await self.spending.close()
        await self._daily.close([tally for tally in self._tallies() if tally.client in clients])

    async def take(self, quota: Quota, count: int) -> int:
        """Count a request or refuse it with a 429. Returns the second it was counted in."""
        now = int(self._clock())
        tally = self._tally(quota.client, now // DAY)
        if self._shared:
            await self._take_shared(self._shared, quota, tally, count, now)
        else:
            await self._take_local(quota, tally, count, now)
        return now

    def give_back(self, quota: Quota, count: int, second: int, *, minute_too: bool) -> None:
        tally = self._tally(quota.client, second // DAY)
        if minute_too:
            self._window(quota).remove(second, count)
        if self._shared is None:
            _give_back_here(tally, None, count)
            return
        stretch = self._shared.stretch(tally, -count)

        def if_unheard(reply: Future[list[int] | None]) -> None:
            if reply.result() is None:
                _give_back_here(tally, stretch, count)

        if self._shared.link.up:
            limits = quota if minute_too else Quota(quota.client)
            self._shared.count(limits, tally, -count, second).add_done_callback(if_unheard)
        else:
            _give_back_here(tally, stretch, count)

    async def used_today(self, quota: Quota) -> int:
        now = int(self._clock())
        tally = self._tally(quota.client, now // DAY)
        if quota.per_day is not None:
            await self._load(quota.per_day, tally)
        if self._shared:
            await self._shared.count(quota, tally, 0, now)
        return tally.used

    async def known_today(self) -> dict[str, int]:
        """Today's counts as this process last knew them, for display."""
        day = int(self._clock()) // DAY
        stored = await self._daily.of_day(day)
        return stored | {name: tally.used for name, tally in self._days.get(day, {}).items()}

    def used_this_minute(self, client: str) -> int:
        window = self._windows.get(client)
        return window.count(int(self._clock())) if window else 0

    async def _take_local(
        self, quota: Quota, tally: Tally, count: int, now: int, withheld: int = 0
    ) -> None:
        self._check(quota, tally, count + withheld, count, now)
        if quota.per_day is not None and (tally.spare < count or not tally.loaded):
            if not await self._daily.lease(tally, count, quota.per_day - withheld):
                self._check(quota, tally, count + withheld, count, now)
                raise over_day(quota, now)
            self._check(quota, tally, count + withheld, count, now)
        tally.spare -= count
        tally.used += count
        if quota.per_minute is not None:
            self._window(quota).add(now, count)

    def _check(self, quota: Quota, tally: Tally, needed: int, count: int, now: int) -> None:
        if quota.per_day is not None and tally.used + needed > quota.per_day:
            raise _day_is_full(quota, tally, count, now)
        if quota.per_minute and (wait := self._window(quota).wait(now, count, quota.per_minute)):
            raise over_minute(quota, wait)

    async def _take_shared(
        self, shared: SharedCounts, quota: Quota, tally: Tally, count: int, now: int
    ) -> None:
        if quota.per_day is not None and not tally.loaded:
            await self._load(quota.per_day, tally)
        if (
            tally.withheld is not None
            and shared.link.up
            and shared.link.connections
            and shared.peers.all_back
        ):
            self._daily.end_outage(tally)
        # Until every replica has reported, what the others may have served stays set aside.
        left = (
            replace(quota, per_day=quota.per_day - tally.withheld)
            if quota.per_day and tally.withheld
            else quota
        )
        stretch = shared.stretch(tally, count)
        if (reply := await shared.count(left, tally, count, now)) is None:
            await self._take_share(shared, quota, tally, count, now)
            stretch.serve(count)
            return
        if quota.per_day is not None:
            self._daily.follow(tally, quota.per_day, shared.peers.count)
        if wait := reply[2]:
            raise _day_is_full(quota, tally, count, now) if wait < 0 else over_minute(quota, wait)
        if quota.per_minute is not None:
            self._window(quota).add(now, count)

    async def _take_share(
        self, shared: SharedCounts, quota: Quota, tally: Tally, count: int, now: int
    ) -> None:
        """Without Redis, each replica may serve an equal part of what was left."""
        link, replicas = shared.link, shared.peers.count
        if link.fault and not link.connections and (quota.per_day or quota.per_minute):
            raise unavailable(f"Redis {link.fault}, so this key's limits cannot be kept")
        if quota.per_day is not None and tally.withheld is None:
            await self._daily.begin_outage(
                tally, quota.per_day, replicas if link.connections else None
            )
        share = replace(quota, per_minute=quota.per_minute and max(quota.per_minute // replicas, 1))
        await self._take_local(share, tally, count, now, tally.withheld or 0)

    async def _load(self, limit: int, tally: Tally) -> None:
        await self._daily.lease(tally, 0, limit)
        if self._shared and (unreported := await self._daily.resume_outage(tally)):
            tally.stretches[0] = Stretch(served=unreported)

    def _replicas(self) -> int:
        return self._shared.peers.count if self._shared else 1

    def _window(self, quota: Quota) -> Window:
        return self._windows.get(quota.client) or self._windows.setdefault(quota.client, Window())

    def _tally(self, client: str, day: int) -> Tally:
        if (tallies := self._days.get(day)) is None:
            tallies = self._days[day] = {}
            if len(self._days) > _DAYS_KEPT:
                del self._days[next(iter(self._days))]
        return tallies.get(client) or tallies.setdefault(client, Tally(client, day))

    def _tallies(self) -> list[Tally]:
        return [tally for tallies in self._days.values() for tally in tallies.values()]


def _give_back_here(tally: Tally, stretch: Stretch | None, count: int) -> None:
    tally.used -= count
    tally.spare += count
    if stretch:
        stretch.serve(-count)


def _day_is_full(quota: Quota, tally: Tally, count: int, now: int) -> Exception:
    error = over_day(quota, now)
    if tally.withheld and quota.per_day and tally.used + count <= quota.per_day:
        error.message = "Redis is away, and this replica has served its share of this key's limit"
        error.retry_after = "5"
    return error
