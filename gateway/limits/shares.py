"""What each replica may still serve of a limit if it loses Redis.

A replica's share is an equal part of what was left when it last heard from Redis. Every other
replica sets that share aside, so a limit holds whichever of them are cut off. The roster in Redis
says who has a share on each day, and into how many parts that replica divides what is left.
"""

import logging

from gateway.core.redis_link import PREFIX
from gateway.limits.counter import NOTE, Counter
from gateway.limits.quota import DAY
from gateway.limits.store import CounterStore

log = logging.getLogger(__name__)

AHEAD_SECONDS = 6 * 3600
"""A replica joins the next day's roster this early, so an outage may run past midnight."""
MIN_PARTS = 2
"""A lone replica takes half, or one that was lost with its ledger would leave its heir nothing."""
# An entry must only grow, so it is a version times this, plus the parts. No parts means "has left".
_VERSION = 10_000
_LEFT_FOR_GOOD = 10**9 * _VERSION


class Shares:
    def __init__(self, store: CounterStore) -> None:
        self._store = store
        self._warned: set[tuple[str, str]] = set()

    def roster(self, now: int) -> Counter:
        return self._store.get(f"replicas:{now // DAY}")

    def replicas(self, now: int) -> dict[str, int]:
        """Return the replicas that have a share today, each with its number of parts."""
        entries = self.roster(now).totals.items()
        return {name: n % _VERSION for name, n in entries if name[0] != NOTE and n % _VERSION}

    def set_aside(self, counter: Counter, limit: int, now: int) -> int:
        """Return what the other replicas may serve without telling Redis."""
        others = (each for each in self.replicas(now).items() if each[0] != self._store.replica)
        return sum(_share(counter, limit, name, parts) for name, parts in others)

    def left(self, counter: Counter, limit: int, now: int) -> int | None:
        """Return what is left of this replica's share, or None if it has none."""
        own, replicas = self._store.replica, self.replicas(now)
        if not (own in replicas and (parts := self.roster(now).confirmed(own) % _VERSION)):
            return None
        parts = max(parts, replicas[own], len(replicas))
        return _share(counter, limit, own, parts) - counter.unconfirmed(own)

    async def join(self, now: int) -> None:
        """Put this replica on the rosters, or bring its number of parts up to date."""
        for moment in (now, now + AHEAD_SECONDS):
            await self._store.sync(self.roster(moment))
            replicas = {*self.replicas(moment), self._store.replica}
            await self._enter(moment, max(len(replicas), MIN_PARTS))

    async def leave(self, now: int) -> None:
        """Give up this replica's share, so that the others need not set it aside."""
        for moment in (now, now + AHEAD_SECONDS):
            await self._enter(moment, 0)

    def warn_of_silence(self, counter: Counter, now: int) -> None:
        """Tell the operator, once, how to free the share of each replica that does not answer."""
        key = self.roster(now).key
        for name in self.replicas(now).keys() - {self._store.replica}:
            if counter.seen_by(name) < counter.value and (key, name) not in self._warned:
                self._warned.add((key, name))
                advice = "If it is gone for good, free that in Redis: HSET"
                message = "replica %s is silent, so its share of daily limits is set aside. %s %s"
                log.warning(message, name, advice, f"{PREFIX}{key} {name} {_LEFT_FOR_GOOD}")

    async def _enter(self, moment: int, parts: int) -> None:
        roster, own = self.roster(moment), self._store.replica
        entry = roster.totals.get(own, 0)
        # Only with Redis there: a replica that is cut off keeps to the entry that the others have.
        if roster.stored and roster.shared and entry % _VERSION != parts:
            roster.merge({own: entry - entry % _VERSION + _VERSION + parts})
            await self._store.sync(roster)


def _share(counter: Counter, limit: int, replica: str, parts: int) -> int:
    return max(limit - counter.seen_by(replica), 0) // parts
