"""Keeping this process's counters in step with the ledger and with Redis.

A sync merges counters into the ledger, then into Redis, and takes in what each of them held.
Everyone who asks during one sync shares the next, so a busy gateway writes once for many requests.
"""

import asyncio
import logging
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any

import orjson

from gateway.core.redis_link import PREFIX, RedisLink
from gateway.limits.counter import NOTE, Counter, Totals
from gateway.limits.ledger import Ledger
from gateway.limits.quota import DAY, MINUTE

log = logging.getLogger(__name__)

WAIT_SECONDS = 2
SOON_SECONDS = 0.02
BATCH = 64
"""How many counters that nobody waits for go with one sync."""
LIFETIMES = {"minute": 3 * MINUTE, "usage": 2 * DAY, "replicas": 2 * DAY, "spent": 40 * DAY}
"""How long Redis and this process keep an unused counter, by the first word of its key."""

_CHANGES = f"{PREFIX}changes"
# A second key is a day's count as schema 1 stored it: one number for all replicas.
_MERGE = """
local totals = {unpack(ARGV, 2)}
if KEYS[2] and redis.call("EXISTS", KEYS[2]) == 1 then
  totals[#totals + 1] = "base"
  totals[#totals + 1] = redis.call("GET", KEYS[2])
end
for i = 1, #totals, 2 do
  if tonumber(totals[i + 1]) > (tonumber(redis.call("HGET", KEYS[1], totals[i])) or 0) then
    redis.call("HSET", KEYS[1], totals[i], totals[i + 1])
  end
end
redis.call("EXPIRE", KEYS[1], ARGV[1])
return redis.call("HGETALL", KEYS[1])
"""


class CounterStore:
    def __init__(self, folder: Path, redis: RedisLink | None) -> None:
        self.redis = redis
        self.replica = secrets.token_hex(6)
        """The ledger's name, once it is open. The processes that share it are one replica."""
        self.fault: str | None = None
        """Why the ledger failed the last sync."""
        self._process = secrets.token_hex(4)
        self._folder = folder
        self._ledger: Ledger | None = None
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._counters: dict[str, Counter] = {}
        self._awaited: set[Counter] = set()
        self._changed: dict[Counter, None] = {}
        self._next_sync: asyncio.Event | None = None
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False

    def __iter__(self) -> Iterator[Counter]:
        return iter(list(self._counters.values()))

    def get(self, key: str) -> Counter:
        counter = self._counters.get(key) or self._counters.setdefault(key, Counter(key))
        counter.used_at = time.monotonic()
        return counter

    def add(self, counter: Counter, amount: int, suffix: str = "") -> None:
        counter.add(f"{self.replica}.{self._process}{suffix}", amount)
        self.sync_soon(counter)

    async def sync(self, *counters: Counter) -> None:
        """Sync now. Each counter's `stored` and `shared` then say how that went."""
        self._awaited.update(counters)
        done = self._next_sync = self._next_sync or asyncio.Event()
        self._start()
        await done.wait()

    def sync_soon(self, counter: Counter) -> None:
        self._changed[counter] = None
        if not (self._timer or self._closed):
            self._timer = asyncio.get_running_loop().call_later(SOON_SECONDS, self._start)

    async def sync_many(self, counters: Iterable[Counter]) -> None:
        """Sync a few at a time, so that requests are not held up."""
        for some in batched(counters, BATCH, strict=False):
            await self.sync(*some)

    async def follow_changes(self) -> None:
        """Sync each counter that another replica says it has changed."""
        assert self.redis
        async for message in self.redis.follow(_CHANGES):
            process, keys = orjson.loads(message)
            for key in keys if process != self._process else ():
                self.sync_soon(self.get(key))

    def prune(self, minute: int) -> None:
        """Forget unused counters, and delete the minutes before this one from the ledger."""
        now = time.monotonic()
        for counter in self:
            if now - counter.used_at > _lifetime(counter):
                del self._counters[counter.key]
        if self._ledger:
            self._thread.submit(self._ledger.delete, "minute:", f"minute:{minute}")

    async def flush(self) -> None:
        await self.sync_many({*self._changed, *(each for each in self if each.stored is False)})

    async def close(self) -> None:
        self._closed = True
        await self.flush()
        if self._timer:
            self._timer.cancel()
        if self._task:
            await self._task
        if self._ledger:
            await asyncio.wrap_future(self._thread.submit(self._ledger.close))
        self._thread.shutdown(wait=False)

    def _start(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._task = self._task or asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            while True:
                done, self._next_sync = self._next_sync, None
                batch, self._awaited = [*self._awaited.union(islice(self._changed, BATCH))], set()
                for counter in batch:
                    self._changed.pop(counter, None)
                try:
                    await self._sync(batch)
                finally:
                    if done:
                        done.set()
                if not self._next_sync:
                    break
        finally:
            self._task = None
            for counter in list(islice(self._changed, 1)):
                self.sync_soon(counter)

    async def _sync(self, batch: list[Counter]) -> None:
        # Redis gets the same copy, or it would show requests that are not yet being decided.
        sent = {counter.key: dict(counter.totals) for counter in batch}
        stored = await self._sync_with_ledger(sent)
        for counter in batch:
            counter.stored = stored is not None
            if stored and counter.merge(stored.get(counter.key, {})) and self.redis:
                self.sync_soon(counter)
        if self.redis:
            await self._sync_with_redis(self.redis, batch, sent)

    async def _sync_with_ledger(self, sent: dict[str, Totals]) -> dict[str, Totals] | None:
        def merge() -> dict[str, Totals]:
            self._ledger = self._ledger or Ledger(self._folder, self.replica)
            self.replica = self._ledger.name
            return self._ledger.merge(sent)

        try:
            async with asyncio.timeout(WAIT_SECONDS):
                stored = await asyncio.wrap_future(self._thread.submit(merge))
        except (sqlite3.Error, OSError) as error:
            fault = getattr(error, "strerror", None) or str(error) or "it is not answering"
            if fault != self.fault:
                log.error("counts cannot be stored (%s); check server.state_dir", fault)
            self.fault = fault
            return None
        self.fault = None
        return stored

    async def _sync_with_redis(
        self, redis: RedisLink, batch: list[Counter], sent: dict[str, Totals]
    ) -> None:
        replies = [_merge_in(redis, counter, sent[counter.key]) for counter in batch]
        # A minute's counter is synced whenever it is read, so nobody needs to hear of it.
        lasting = [counter for counter in batch if not counter.key.startswith("minute:")]
        if keys := [each.key for each in lasting if sent[each.key] != each.announced]:
            redis.publish(_CHANGES, orjson.dumps([self._process, keys]))
        for counter, pending in zip(batch, replies, strict=True):
            reply = await pending
            counter.shared = reply is not None
            if counter.shared:
                totals = {name.decode(): int(n) for name, n in batched(reply, 2, strict=True)}
                counter.merge(totals)
                counter.announced = sent[counter.key]
                # The next sync stores the note, and only then shows it to the other replicas.
                if counter in lasting and counter.note_confirmed(self.replica, totals):
                    self.sync_soon(counter)


def _merge_in(redis: RedisLink, counter: Counter, totals: Totals) -> asyncio.Future[Any]:
    key = PREFIX + counter.key
    keys = [key, key.removesuffix(":totals")] if key.endswith(":totals") else [key]
    # A note says what this replica will keep to after a restart, so the ledger must have it.
    shown = (pair for pair in totals.items() if counter.stored or pair[0][0] != NOTE)
    return redis.call("EVAL", _MERGE, len(keys), *keys, _lifetime(counter), *chain(*shown))


def _lifetime(counter: Counter) -> int:
    return LIFETIMES[counter.key.partition(":")[0]]
