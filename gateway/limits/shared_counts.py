"""Counting in Redis, so that no request is counted twice or forgotten when Redis fails.

The time from one connection to the next is a stretch. Redis keeps a count for each replica's
stretches, and a replica that comes back sets its last one to what it really served.
"""

from asyncio import Future
from collections.abc import Callable, Iterable
from functools import partial
from importlib.resources import files

from gateway.core.redis_link import RedisLink
from gateway.limits.peers import Peers
from gateway.limits.quota import Quota, Stretch, Tally

_SCRIPT = files(__package__).joinpath("limits.lua").read_bytes()


class SharedCounts:
    def __init__(
        self,
        link: RedisLink,
        tallies: Callable[[], Iterable[Tally]],
        tally_of: Callable[[str, int], Tally],
    ) -> None:
        self.link = link
        self.peers = Peers(link, tallies, self._heard)
        self._tallies = tallies
        self._tally_of = tally_of
        link.on_up = self._report_outage

    def stretch(self, tally: Tally, count: int) -> Stretch:
        return tally.stretches.setdefault(self._number(count), Stretch())

    def _number(self, count: int) -> int:
        """What is given back is counted apart, below zero, so that each count moves one way."""
        return max(self.link.connections, 1) * (-1 if count < 0 else 1)

    def count(self, quota: Quota, tally: Tally, count: int, now: int) -> Future[list[int] | None]:
        """The script's reply, once the tally has been brought up to date with it."""
        prefix, current = f"serpgate:1:usage:{{{quota.client}}}", self._number(count)
        keys = (f"{prefix}:{tally.day}", f"{prefix}:minute", f"{prefix}:{tally.day}:stretches")
        limits = (-1 if limit is None else limit for limit in (quota.per_minute, quota.per_day))
        earlier = [
            (n, s) for n, s in tally.stretches.items() if abs(n) < abs(current) and not s.reported
        ]
        reports = [x for n, s in earlier for x in (f"{self.peers.name}:{n}", s.counted, s.served)]
        # With no word from Redis yet, the ledger's count is all that is known.
        known = tally.shared if tally.version else tally.used - tally.uncounted
        arguments = (now, count, *limits, known, tally.version, f"{self.peers.name}:{current}")
        reply = self.link.call("EVAL", _SCRIPT, 3, *keys, *arguments, *reports)
        sent = [(stretch, stretch.served) for _, stretch in earlier]
        reply.add_done_callback(
            partial(self._answered, tally, self.stretch(tally, count), count, sent)
        )
        return reply

    def _answered(
        self,
        tally: Tally,
        stretch: Stretch,
        count: int,
        sent: list[tuple[Stretch, int]],
        reply: Future[list[int] | None],
    ) -> None:
        if reply.cancelled() or (answer := reply.result()) is None:
            return
        used, version, wait = answer
        for earlier, served in sent:
            earlier.counted, earlier.reported = served, earlier.served == served
        if not wait:
            stretch.counted += count
            stretch.served += count
        tally.learn(version, used)
        self.peers.tell(tally)

    def _heard(self, client: str, day: int, version: int, used: int) -> None:
        self._tally_of(client, day).learn(version, used)

    def _report_outage(self) -> None:
        self.peers.reconnected()
        for tally in self._tallies():
            if tally.stretches:
                self.count(Quota(tally.client), tally, 0, 0)
