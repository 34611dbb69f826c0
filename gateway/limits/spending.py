"""What each team has spent in the month.

Each `state_dir` keeps a total of its own that only grows, and Redis holds all those totals. Telling
Redis twice does no harm, and a Redis that has forgotten learns them again from any replica.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain

from gateway.core.errors import GatewayError
from gateway.core.redis_link import RedisLink
from gateway.limits.daily import WAIT_SECONDS, DailyCounts
from gateway.limits.ledger import Ledger, Spent
from gateway.limits.quota import Team, unavailable

log = logging.getLogger(__name__)

SYNC_SECONDS = 0.5
_MERGE = """
for i = 1, #ARGV, 2 do
  if tonumber(ARGV[i + 1]) > (tonumber(redis.call("HGET", KEYS[1], ARGV[i])) or -1) then
    redis.call("HSET", KEYS[1], ARGV[i], ARGV[i + 1])
  end
end
redis.call("EXPIRE", KEYS[1], 40 * 86400)
return redis.call("HGETALL", KEYS[1])
"""


class Spending:
    def __init__(
        self,
        counts: DailyCounts,
        redis: RedisLink | None,
        replicas: Callable[[], int],
        clock: Callable[[], float],
    ) -> None:
        self.counts, self.redis, self.replicas, self.clock = counts, redis, replicas, clock
        self._accounts: dict[tuple[str, str], Account] = {}

    def account(self, team: Team) -> Account:
        key = team.name, time.strftime("%Y-%m", time.gmtime(self.clock()))
        return self._accounts.get(key) or self._accounts.setdefault(key, Account(self, *key))

    async def spent(self, team: Team) -> int | None:
        """None if the ledger cannot be read."""
        account = self.account(team)
        return account.total if await _soon(account.sync()) else None

    async def run(self, teams: Callable[[], Iterable[Team]]) -> None:
        """An idle replica must know what the others spend, in case Redis goes away."""
        while True:
            if rounds := [self.account(each).sync() for each in teams() if each.budget is not None]:
                await asyncio.wait(rounds)
            await asyncio.sleep(SYNC_SECONDS)

    async def close(self) -> None:
        owing = [each.sync() for each in self._accounts.values() if each.owed or each.syncing]
        await asyncio.gather(*owing)


class Budget:
    """One request's hold on its team's budget."""

    def __init__(self, spending: Spending, team: Team) -> None:
        self._spending = spending
        self._team = team

    async def admit(self) -> None:
        """Raises GatewayError."""
        if self._team.budget is not None:
            if await self._spending.spent(self._team) is None:
                raise unavailable("the gateway cannot store this team's spending")
            self.check()

    def check(self) -> None:
        """As far as this process knows. Raises GatewayError."""
        if (limit := self._team.budget) is None:
            return
        account, redis = self._spending.account(self._team), self._spending.redis
        if account.total >= limit:
            now = datetime.fromtimestamp(self._spending.clock(), UTC)
            next_month = (datetime(now.year, now.month, 28, tzinfo=UTC) + timedelta(4)).replace(
                day=1
            )
            wait = str(int((next_month - now).total_seconds()) + 1)
            message = "this key's team has spent its budget for the UTC month"
            raise GatewayError(429, "budget_spent", message, retry_after=wait)
        if redis is None or account.shared:
            return
        if (left := account.left_of_share(limit)) is None:
            raise unavailable("Redis is away, and this replica does not know the team's spending")
        if left <= 0:
            message = "Redis is away, and this replica has spent its share of the team's budget"
            raise GatewayError(429, "budget_spent", message, retry_after="5")

    async def pay(self, cost: int) -> None:
        """Under a budget, it is written down before what it bought is delivered."""
        account = self._spending.account(self._team)
        account.owed += cost
        synced = account.sync()
        if self._team.budget is not None:
            await _soon(synced)


class Account:
    def __init__(self, spending: Spending, team: str, month: str) -> None:
        self._spending = spending
        self._key = team, month
        self._spent = Spent("", 0, {}, 1)
        self._next: asyncio.Task[bool] | None = None
        self._lock = asyncio.Lock()
        self._stored = True
        self.owed = 0
        """Spent, and not yet in the ledger."""
        self.shared = False
        """Whether Redis answered the last time."""

    @property
    def syncing(self) -> bool:
        return self._lock.locked()

    @property
    def total(self) -> int:
        name, own, known, _ = self._spent
        return self.owed + max(own - known.get(name, 0), 0) + sum(known.values())

    def left_of_share(self, limit: int) -> int | None:
        """Without Redis, each replica may spend an equal part of what it knew to be left."""
        if not self._spent.known:
            return None
        known = sum(self._spent.known.values())
        return (limit - known) // self._spent.replicas - (self.total - known)

    def sync(self) -> asyncio.Task[bool]:
        """False if the ledger failed. All who ask during one round share the next."""
        self._next = self._next or asyncio.create_task(self._round())
        return self._next

    async def _round(self) -> bool:
        async with self._lock:
            self._next, owed = None, self.owed
            try:
                await self._store(owed)
                if await self._share():
                    await self._store(0)
            except (sqlite3.Error, OSError) as error:
                if self._stored:
                    log.error("spending cannot be stored (%s); check server.state_dir", error)
                self._stored = False
            else:
                self._stored = True
            return self._stored

    async def _store(self, owed: int) -> None:
        heard = self._spent if self.shared else None
        add = partial(Ledger.add_spent, key=self._key, amount=owed, heard=heard)
        self._spent = await self._spending.counts.use(add)
        self.owed -= owed

    async def _share(self) -> bool:
        """Whether Redis had news."""
        if (redis := self._spending.redis) is None:
            return False
        before = name, own, known, _ = self._spent
        totals = known | {name: max(own, known.get(name, 0))}
        key = "serpgate:1:spent:{}:{}".format(*self._key)
        reply = await redis.call("EVAL", _MERGE, 1, key, *chain(*totals.items()))
        self.shared = reply is not None
        if self.shared:
            known = {reply[n].decode(): int(reply[n + 1]) for n in range(0, len(reply), 2)}
            self._spent = Spent(name, own, known, self._spending.replicas())
        return self._spent != before


async def _soon(synced: asyncio.Task[bool]) -> bool:
    with suppress(TimeoutError):
        return await asyncio.wait_for(asyncio.shield(synced), WAIT_SECONDS)
    return False
