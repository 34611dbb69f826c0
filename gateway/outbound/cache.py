"""The cache of unfiltered replies or pages: an LRU bounded in bytes, in front of any Redis."""

import math
import struct
import time
from collections import OrderedDict

from gateway.core.redis_link import PREFIX, RedisLink

_ENTRY_OVERHEAD = 300
_MAX_SHARED_BYTES = 1024 * 1024
_STAMP = struct.Struct("!d")
_PREFIX = f"{PREFIX}cache:"


class Cache:
    def __init__(self, redis: RedisLink | None) -> None:
        self._redis = redis
        self._entries: OrderedDict[str, tuple[float, bytes]] = OrderedDict()
        self.ttl = 0.0
        self._max_bytes = 0
        self.bytes = 0

    def configure(self, ttl: float, max_bytes: int) -> None:
        self.ttl, self._max_bytes = ttl, max_bytes if ttl else 0
        self._evict()

    def peek(self, key: str, max_age: float = math.inf) -> bytes | None:
        """Look in this process only."""
        entry = self._entries.get(key)
        if entry is None or not 0 <= time.time() - entry[0] < min(self.ttl, max_age):
            return None
        self._entries.move_to_end(key)
        return entry[1]

    async def get(self, key: str, max_age: float = math.inf) -> bytes | None:
        value = self.peek(key, max_age)
        if value is None and self._redis and self.ttl and max_age:
            stored = await self._redis.call("GET", _PREFIX + key)
            if stored and len(stored) > _STAMP.size:
                # Keeping the first replica's stamp stops copies from outliving the original.
                stamp = min(_STAMP.unpack_from(stored)[0], time.time())
                self._keep(key, stamp, stored[_STAMP.size :])
                return self.peek(key, max_age)
        return value

    def put(self, key: str, value: bytes, max_age: float = math.inf) -> None:
        if not (seconds := min(self.ttl, max_age)):
            return
        self._keep(key, now := time.time(), value)
        if self._redis and len(value) <= _MAX_SHARED_BYTES:
            milliseconds = int(seconds * 1000) + 1
            self._redis.call("SET", _PREFIX + key, _STAMP.pack(now) + value, "PX", milliseconds)

    def _keep(self, key: str, stamp: float, value: bytes) -> None:
        if (old := self._entries.pop(key, None)) is not None:
            self.bytes -= _size(key, old[1])
        # One entry may not empty the cache.
        if (size := _size(key, value)) <= self._max_bytes // 3:
            self._entries[key] = stamp, value
            self.bytes += size
            self._evict()

    def _evict(self) -> None:
        while self.bytes > self._max_bytes:
            key, (_, value) = self._entries.popitem(last=False)
            self.bytes -= _size(key, value)


def _size(key: str, value: bytes) -> int:
    return len(key) + len(value) + _ENTRY_OVERHEAD
