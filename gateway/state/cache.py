"""Upstream replies, unfiltered: a byte-bounded LRU in front of Redis, if there is one."""

import asyncio
import struct
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol, TypeVar

from gateway.errors import GatewayError
from gateway.state.redis_link import RedisLink

_ENTRY_OVERHEAD = 300
_MAX_SHARED_BYTES = 1024 * 1024
_STAMP = struct.Struct("!d")
_PREFIX = "serpgate:1:cache:"


class Fetched(Protocol):
    body: bytes
    worth_keeping: bool


class Held(NamedTuple):
    """A reply that someone else paid for."""

    body: bytes
    stored: bool
    """False for a share of a call that was in flight."""


F = TypeVar("F", bound=Fetched)


class Cache:
    def __init__(self, redis: RedisLink | None) -> None:
        self._redis = redis
        self._entries: OrderedDict[str | bytes, tuple[float, bytes]] = OrderedDict()
        self._flights: dict[str, list[asyncio.Future[bytes | None]]] = {}
        self.ttl = 0.0
        self._max_bytes = 0
        self.bytes = 0

    def configure(self, ttl: float, max_bytes: int) -> None:
        self.ttl, self._max_bytes = ttl, max_bytes if ttl else 0
        self._evict()

    def peek(self, key: str | bytes) -> bytes | None:
        """What this process holds."""
        entry = self._entries.get(key)
        if entry is None or not 0 <= time.time() - entry[0] < self.ttl:
            return None
        self._entries.move_to_end(key)
        return entry[1]

    def stamp(self, key: str) -> float | None:
        """When what `peek` gives was stored."""
        return None if self.peek(key) is None else self._entries[key][0]

    def put_here(self, key: bytes, value: bytes) -> None:
        self._keep(key, time.time(), value)

    async def get(self, key: str) -> bytes | None:
        value = self.peek(key)
        if value is None and self._redis and self.ttl:
            stored = await self._redis.call("GET", _PREFIX + key)
            if stored and len(stored) > _STAMP.size:
                # Keeping the first replica's stamp stops copies from outliving the original.
                stamp = min(_STAMP.unpack_from(stored)[0], time.time())
                self._keep(key, stamp, stored[_STAMP.size :])
                return self.peek(key)
        return value

    def put(self, key: str, value: bytes) -> None:
        now = time.time()
        self._keep(key, now, value)
        if self._redis and self.ttl and len(value) <= _MAX_SHARED_BYTES:
            milliseconds = int(self.ttl * 1000) + 1
            self._redis.call("SET", _PREFIX + key, _STAMP.pack(now) + value, "PX", milliseconds)

    async def through(
        self, key: str, fetch: Callable[[], Awaitable[F]], *, fresh: bool, deadline: float
    ) -> F | Held:
        """A stored reply, a share of an identical call in flight, or else a new one."""
        if fresh or not self.ttl:
            return self._keep_if_worth(key, await fetch())
        if (body := self.peek(key)) is not None:
            return Held(body, stored=True)
        if key in self._flights and (body := await self._follow(key, deadline)) is not None:
            return Held(body, stored=False)

        followers = self._flights[key] = []
        try:
            if self._redis and (body := await self.get(key)) is not None:
                return Held(body, stored=True)
            fetched = await fetch()
            body = fetched.body
            return self._keep_if_worth(key, fetched)
        except GatewayError as error:
            for follower in followers:
                if not follower.done():
                    follower.set_exception(error)
            raise
        finally:
            del self._flights[key]
            for follower in followers:
                if not follower.done():
                    follower.set_result(body)

    async def _follow(self, key: str, deadline: float) -> bytes | None:
        """The leader's reply. None if it was cancelled, and this follower is to take over."""
        body = None
        while body is None and (followers := self._flights.get(key)) is not None:
            followers.append(asyncio.get_running_loop().create_future())
            body = await asyncio.wait_for(followers[-1], deadline - time.monotonic())
        return body

    def _keep_if_worth(self, key: str, fetched: F) -> F:
        if fetched.worth_keeping:
            self.put(key, fetched.body)
        return fetched

    def _keep(self, key: str | bytes, stamp: float, value: bytes) -> None:
        if (old := self._entries.pop(key, None)) is not None:
            self.bytes -= _size(key, old[1])
        if (size := _size(key, value)) <= self._max_bytes:
            self._entries[key] = stamp, value
            self.bytes += size
            self._evict()

    def _evict(self) -> None:
        while self.bytes > self._max_bytes:
            key, (_, value) = self._entries.popitem(last=False)
            self.bytes -= _size(key, value)


def _size(key: str | bytes, value: bytes) -> int:
    return len(key) + len(value) + _ENTRY_OVERHEAD
