"""Holding clients and teams to their limits per minute and per day.

A request is first added to its counters, and then judged on what the sync shows. If it does not
fit, it is given back. So two processes can never both take the last of a limit.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from gateway.core import redis_link
from gateway.core.errors import GatewayError
from gateway.core.redis_link import RedisLink
from gateway.limits.counter import Counter
from gateway.limits.quota import DAY, MINUTE, TEAM, Quota, Team
from gateway.limits.shares import Shares
from gateway.limits.store import SOON_SECONDS, CounterStore

PEER_SECONDS = 1
"""How long a request waits for another replica to give up the share that it needs."""
BUSY_REQUESTS = 10
"""After this many in a second, a client's requests are taken in advance, to spare each a sync."""
MAX_ADVANCE = 1000
"""It is also at most a hundredth of what is left. What is not used in its second is given back."""


class _Advance(Struct):
    second: int
    left: int = 0
    synced: int = 0
    """How many requests have needed a sync since it was last filled."""


class Limits:
    def __init__(
        self, folder: Path, redis: RedisLink | None, clock: Callable[[], float] = time.time
    ) -> None:
        self.store = CounterStore(folder, redis)
        self.shares = Shares(self.store)
        self.clock = clock
        self._redis = redis
        self._advances: dict[Quota, _Advance] = {}

    async def run(
        self, quotas: Callable[[], Iterable[Quota]], teams: Callable[[], Iterable[Team]]
    ) -> None:
        """Keep these clients' and teams' counters up to date, and this replica on the roster."""
        loaded, pruned = None, None
        while True:
            now, redis = int(self.clock()), self._redis
            # A replica must know every count before it takes a share of what is left.
            if loaded != (state := (now // DAY, redis and redis.connections, self.store.fault)):
                today = (self._day(quota, now) for quota in quotas())
                counters = {*self.store, *today, *map(self.spending, teams())}
                await self.store.sync_many([self.shares.roster(now), *counters])
                loaded = state
            if redis and redis.up:
                await self.shares.join(now)
            if pruned != (pruned := now // MINUTE):
                self.store.prune(pruned - 2)
            await asyncio.sleep(redis_link.PROBE_SECONDS)

    async def close(self) -> None:
        for quota, advance in self._advances.items():
            self._return(quota, advance)
        await self.store.flush()
        if self._redis and self._redis.up:
            await self.shares.leave(int(self.clock()))
        await self.store.close()

    async def take(self, quota: Quota, count: int) -> int:
        """Count a request, and return the second that it was counted in. Raises GatewayError."""
        now = int(self.clock())
        if quota.per_day is None and quota.per_minute is None:
            self.store.add(self._day(quota, now), count)
            return now
        if (advance := self._advances.get(quota)) is None or advance.second != now:
            if advance:
                self._return(quota, advance)
            advance = self._advances[quota] = _Advance(now)
        if advance.left < count:
            advance.synced += 1
            if advance.synced == BUSY_REQUESTS:
                await self._fill(quota, advance)
        if advance.left < count:
            try:
                await self._take(quota, count, now)
                return now
            except GatewayError:
                # The last of the limit may have gone into the advance meanwhile.
                if advance.left < count:
                    raise
        advance.left -= count
        return now

    def give_back(self, quota: Quota, count: int, second: int, *, minute_too: bool) -> None:
        self.store.add(self._day(quota, second), -count)
        if minute_too and quota.per_minute:
            self.store.add(self._window(quota, second)[1], -count, f"@{second}")

    async def used_today(self, quota: Quota) -> int:
        """Raises GatewayError."""
        await self.store.sync(day := self._day(quota, int(self.clock())))
        if quota.per_day is not None and not day.stored:
            raise _not_stored()
        advance = self._advances.get(quota)
        return day.value - day.undecided - day.waiting - (advance.left if advance else 0)

    def known_today(self, quota: Quota) -> int:
        """Return today's count as this process last knew it."""
        return self._day(quota, int(self.clock())).value

    def used_this_minute(self, quota: Quota) -> int:
        earlier, current = self._window(quota, now := int(self.clock()))
        return earlier.after(now - MINUTE) + current.value

    def spending(self, team: Team) -> Counter:
        return self.store.get(
            f"spent:{team.name}:{time.strftime('%Y-%m', time.gmtime(self.clock()))}"
        )

    async def _fill(self, quota: Quota, advance: _Advance) -> None:
        left_today = (quota.per_day or math.inf) - self.known_today(quota)
        left = min(left_today, (quota.per_minute or math.inf) - self.used_this_minute(quota))
        if (count := int(min(left / 100, MAX_ADVANCE))) > 1:
            with suppress(GatewayError):
                await self._take(quota, count, advance.second)
                advance.left, advance.synced = advance.left + count, 0
                asyncio.get_running_loop().call_later(1, self._return, quota, advance)

    def _return(self, quota: Quota, advance: _Advance) -> None:
        if advance.left:
            self.give_back(quota, advance.left, advance.second, minute_too=True)
            advance.left = 0

    async def _take(self, quota: Quota, count: int, now: int) -> None:
        store, day = self.store, self._day(quota, now)
        window = self._window(quota, now) if quota.per_minute else ()
        if day.stored is None or self._refusal(quota, day, window, now, count):
            await store.sync(day, *window, self.shares.roster(now))
            if refusal := self._refusal(quota, day, window, now, count):
                raise refusal

        store.add(day, count)
        if window:
            store.add(window[1], count, f"@{now}")
        try:
            await self._decide(quota, day, window, now, count)
        except BaseException:
            self.give_back(quota, count, now, minute_too=True)
            raise

    async def _decide(
        self, quota: Quota, day: Counter, window: tuple[Counter, ...], now: int, count: int
    ) -> None:
        """Judge a request that has been added to its counters. Raises GatewayError."""
        counters = (day, *window[1:])
        for counter in counters:
            counter.undecided += count
        try:
            await self.store.sync(day, *window)
        finally:
            for counter in counters:
                counter.undecided -= count
        if quota.per_day is not None and not day.stored:
            raise _not_stored()
        if refusal := self._refusal(quota, day, window, now, count, added=True):
            raise refusal
        if self._redis:
            if not day.shared:
                self._check_share(self._redis, quota, day, window, now, count)
            if quota.per_day is not None:
                await self._leave_others_their_shares(quota.per_day, day, now, count)

    def _refusal(
        self,
        quota: Quota,
        day: Counter,
        window: tuple[Counter, ...],
        now: int,
        count: int,
        *,
        added: bool = False,
    ) -> GatewayError | None:
        """Once a request has been `added`, those that were added after it do not count."""
        if (
            quota.per_day is not None
            and day.value + (-day.undecided if added else count) > quota.per_day
        ):
            whose = "team" if quota.client.startswith(TEAM) else "key"
            message = f"this {whose}'s limit of {quota.per_day} requests per UTC day leaves no room"
            return GatewayError(429, "daily_limit", message, retry_after=str(DAY - now % DAY))
        if quota.per_minute:
            earlier, current = window
            used = earlier.after(now - MINUTE) + current.value
            if (excess := used + (-current.undecided if added else count) - quota.per_minute) > 0:
                return _over_minute(quota, earlier.by_second() | current.by_second(), excess, now)
        return None

    def _check_share(
        self,
        redis: RedisLink,
        quota: Quota,
        day: Counter,
        window: tuple[Counter, ...],
        now: int,
        count: int,
    ) -> None:
        """Hold this replica to its share of each limit, while Redis is away."""
        if redis.fault and not redis.connections:
            raise unavailable(f"Redis {redis.fault}, so this key's limits cannot be kept")
        if quota.per_day is not None:
            if (left := self.shares.left(day, quota.per_day, now)) is None:
                raise unavailable("Redis is away, and this replica has no share of daily limits")
            if left + day.undecided < 0:
                raise _share_spent("Redis is away, and this replica has served its share of")
        if quota.per_minute:
            share = max(quota.per_minute // (len(self.shares.replicas(now)) or 1), 1)
            own = {at: n for each in window for at, n in each.by_second(self.store.replica).items()}
            used = sum(n for at, n in own.items() if at > now - MINUTE) - window[1].undecided
            if used > share:
                raise _over_minute(quota, own, used - share, now)

    async def _leave_others_their_shares(
        self, limit: int, day: Counter, now: int, count: int
    ) -> None:
        """Wait until the request fits beside them. A share shrinks as its replica catches up."""
        deadline = time.monotonic() + PEER_SECONDS
        while (
            day.value - day.undecided - day.waiting + self.shares.set_aside(day, limit, now) > limit
        ):
            if not day.shared or time.monotonic() > deadline:
                if day.shared:
                    self.shares.warn_of_silence(day, now)
                raise _share_spent("a replica that cannot be reached may serve what is left of")
            day.waiting += count
            try:
                await asyncio.sleep(SOON_SECONDS)
                await self.store.sync(day)
            finally:
                day.waiting -= count

    def _day(self, quota: Quota, now: int) -> Counter:
        return self.store.get(f"usage:{{{quota.client}}}:{now // DAY}:totals")

    def _window(self, quota: Quota, now: int) -> tuple[Counter, ...]:
        """Return the counters of the last minute of the clock, and of this one."""
        minute, get = now // MINUTE, self.store.get
        return get(f"minute:{minute - 1}:{quota.client}"), get(f"minute:{minute}:{quota.client}")


def unavailable(why: str) -> GatewayError:
    return GatewayError(503, "limits_unavailable", why, retry_after="5")


def _not_stored() -> GatewayError:
    return unavailable("the gateway cannot store this key's daily count, so it refuses to serve it")


def _share_spent(why: str) -> GatewayError:
    return GatewayError(429, "daily_limit", f"{why} this key's limit", retry_after="5")


def _over_minute(quota: Quota, by_second: dict[int, int], excess: int, now: int) -> GatewayError:
    """Refuse a request until `excess` of the earlier ones are a minute old."""
    wait = MINUTE
    for second in sorted(at for at in by_second if at > now - MINUTE):
        if (excess := excess - by_second[second]) <= 0:
            wait = min(second + MINUTE - now, MINUTE)
            break
    message = f"this key's limit of {quota.per_minute} requests per minute leaves no room"
    return GatewayError(429, "rate_limited", message, retry_after=str(wait))
