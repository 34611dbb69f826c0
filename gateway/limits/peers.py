"""Replicas telling each other their counts, through a Redis stream.

Each then knows what is left of every budget, and how many share it, should Redis fail or forget.
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import orjson

from gateway.core import redis_link
from gateway.core.redis_link import RedisLink
from gateway.limits.quota import Tally

_STREAM = "serpgate:1:news"
_KEPT_MESSAGES = 200
GATHER_SECONDS = 0.02
ABSENT_SECONDS = 10
"""A replica that is silent for this long, while Redis is up, has gone."""


class Peers:
    def __init__(
        self,
        link: RedisLink,
        tallies: Callable[[], Iterable[Tally]],
        on_count: Callable[[str, int, int, int], None],
    ) -> None:
        self.name = secrets.token_hex(6)
        self._link = link
        self._tallies = tallies
        self._on_count = on_count
        self._heard: dict[str, float] = {}
        self._up_since = 0.0
        self._news: dict[tuple[str, int], Tally] = {}
        self._wake = asyncio.Event()

    @property
    def count(self) -> int:
        """This replica included."""
        return len(self._heard) + 1

    @property
    def all_back(self) -> bool:
        """Whether each has reported what it served while Redis was away."""
        return all(heard >= self._up_since for heard in self._heard.values())

    def reconnected(self) -> None:
        self._up_since = time.monotonic()
        self._wake.set()

    def tell(self, tally: Tally) -> None:
        self._news[tally.client, tally.day] = tally
        self._wake.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._speak())
            group.create_task(self._listen())

    async def _speak(self) -> None:
        """With no news, a message still says that this replica is there."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(redis_link.PROBE_SECONDS):
                    await self._wake.wait()
            self._wake.clear()
            news, self._news = self._news.values(), {}
            counts = [(each.client, each.day, each.version, each.shared) for each in news]
            message = orjson.dumps([self.name, counts])
            if await self._link.call(
                "XADD", _STREAM, "MAXLEN", "~", _KEPT_MESSAGES, "*", "m", message
            ):
                gone = time.monotonic() - ABSENT_SECONDS
                self._heard = {
                    n: at for n, at in self._heard.items() if max(at, self._up_since) > gone
                }
            await asyncio.sleep(GATHER_SECONDS)

    async def _listen(self) -> None:
        connection, last, task = -1, b"$", asyncio.current_task()
        # redis-py can turn a cancellation into an error of its own.
        while task and not task.cancelling():
            try:
                if connection != self._link.connections:
                    connection = self._link.connections
                    # From the newest message on, which is as near to now as Redis's clock tells.
                    newest = await self._link.client.xrevrange(_STREAM, count=1)
                    last = newest[0][0] if newest else b"0"
                    self._tell_all()
                for _, messages in await self._link.client.xread({_STREAM: last}, block=1000):
                    for last, fields in messages:  # noqa: B007
                        self._hear(*orjson.loads(fields[b"m"]))
            except Exception:
                # The link reports outages.
                connection = -1
                await asyncio.sleep(GATHER_SECONDS if not self._link.connections else 0.1)

    def _hear(self, name: str, counts: list[tuple[str, int, int, int]]) -> None:
        if name != self.name:
            if self._heard.get(name, -1) < self._up_since:
                self._tell_all()
            self._heard[name] = time.monotonic()
            for count in counts:
                self._on_count(*count)

    def _tell_all(self) -> None:
        self._wake.set()
        for tally in self._tallies():
            if tally.version:
                self.tell(tally)
