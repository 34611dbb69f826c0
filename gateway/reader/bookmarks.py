"""Keeping a client that reads a page in parts on one version of it."""

import hashlib
import zlib
from collections.abc import Awaitable, Callable

import msgspec

from gateway.core.errors import GatewayError
from gateway.core.redis_link import PREFIX, RedisLink
from gateway.outbound.cache import Cache
from gateway.query import PageQuery
from gateway.reader.hops import NAME
from gateway.reader.read import Read
from gateway.reader.values import Fetched, encode

SECONDS = 600
HELD_BYTES = 30_000_000
_VERSION_BYTES = 4_000_000


class Bookmarks:
    """The version that each client was last given a part of, and a copy of it for that client.

    Copies stay in this process, since their sites may forbid caching. Replicas share the versions.
    """

    def __init__(self, redis: RedisLink | None) -> None:
        self._redis = redis
        self._versions, self._held = Cache(None), Cache(None)
        self._versions.configure(SECONDS, _VERSION_BYTES)
        self._held.configure(SECONDS, HELD_BYTES)

    async def fetch(
        self, read: Read, query: PageQuery, fetch: Callable[[], Awaitable[Fetched]]
    ) -> Fetched:
        """Return the page, or raise GatewayError if it is no longer the one that was begun."""
        request = read.request
        place = request.client.name, query.url, query.whole
        key = f"{PREFIX}bookmark:{hashlib.sha256(encode(place)).hexdigest()}"
        form = f"{key} {sorted(query.extras.items())} {request.snapshot.reader.fingerprint}"
        begun = await self._version(key) if query.start else None
        if begun and not request.fresh and (held := self._held.peek(f"{form} {begun!r}")):
            request.memory.take(3 * len(held))
            page, hops = msgspec.msgpack.decode(held, type=tuple[Fetched, list[str]])
            for hop in hops:
                read.check_hop(hop)
            read.step.upstream = NAME
            read.step.note_lookup(hit=True)
        else:
            page, held = await fetch(), None
        text = page.blocks.get("text") or page.blocks.get("markdown")
        version = b"%d" % zlib.crc32(encode(text))
        if begun and version != begun:
            why = "the page has changed since its last part was read; read it again from its start"
            raise GatewayError(409, "page_changed", why)
        if query.max_characters and query.start + query.max_characters < page.size:
            self._versions.put(key, version)
            if self._redis:
                await self._redis.call("SET", key, version, "EX", SECONDS)
            if page.provider == NAME and not request.private and page.size < HELD_BYTES / 3:
                self._held.put(f"{form} {version!r}", held or encode((page, list(read.verdicts))))
        return page

    async def _version(self, key: str) -> bytes | None:
        shared: bytes | None = await self._redis.call("GET", key) if self._redis else None
        return shared or self._versions.peek(key)
