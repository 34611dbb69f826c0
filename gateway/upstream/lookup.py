"""An upstream's replies: from the cache, from an identical call in flight, or from a new call."""

import asyncio
import hashlib
from collections.abc import Awaitable
from dataclasses import dataclass, field
from functools import partial

import orjson

from gateway.caller import Caller
from gateway.config.routes import Received, Replies, Reply, Upstream, credits_of
from gateway.core.endpoints import Json
from gateway.core.errors import GatewayError
from gateway.core.turns import in_turns
from gateway.outbound.cache import Cache
from gateway.providers.base import Exchange, WrongShape
from gateway.step import Lookup, Step
from gateway.upstream.client import UpstreamClient
from gateway.upstream.failures import UpstreamError, timed_out
from gateway.upstream.replies import parse

MAX_PARALLEL_EXCHANGES = 20


def cache_key(upstream: Upstream, caller: Caller, target: str, body: bytes = b"") -> str:
    account = caller.key if upstream.forwards_key else ""
    head = f"{upstream.identity}\n{account}\n{target}\n".encode()
    return hashlib.sha256(head + body).hexdigest()


@dataclass(slots=True)
class _Flight:
    """Requests for one reply. They take the lock in turn, until one of them has it."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    members: int = 0
    body: bytes | None = None
    error: GatewayError | None = None
    """The upstream's failure, which holds for all."""
    turned_away: dict[str, GatewayError] = field(default_factory=dict)
    """By client. Another client may still find room in the queue."""

    @property
    def landed(self) -> bool:
        return self.body is not None or self.error is not None or not self.members


class ReplyLookup:
    def __init__(self, client: UpstreamClient, cache: Cache) -> None:
        self._client = client
        self._cache = cache
        self._flights: dict[str, _Flight] = {}

    def get(self, upstream: Upstream, exchanges: list[Exchange], step: Step) -> Awaitable[Replies]:
        if len(exchanges) == 1:
            return self._one(upstream, exchanges[0], step)
        return self._many(upstream, exchanges, step)

    async def _many(self, upstream: Upstream, exchanges: list[Exchange], step: Step) -> Replies:
        step.caller.memory.take(sum(len(exchange.body or b"") for exchange in exchanges))
        found: list[Replies] = [[] for _ in exchanges]
        todo = enumerate(exchanges)

        async def work() -> None:
            for index, exchange in todo:
                found[index] = await self._one(upstream, exchange, step)
                await asyncio.sleep(0)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(len(exchanges), MAX_PARALLEL_EXCHANGES)):
                    group.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        replies: Replies = [[] for _ in step.asked]
        for exchange, answered in zip(exchanges, found, strict=True):
            for item, own in zip(exchange.items, answered, strict=True):
                replies[item] += own
        return replies

    async def _one(self, upstream: Upstream, exchange: Exchange, step: Step) -> Replies:
        target = f"{exchange.endpoint.name} {exchange.path}"
        key = cache_key(
            upstream, step.caller, target, exchange.body or orjson.dumps(exchange.query)
        )
        if step.caller.fresh or not self._cache.ttl:
            received, stored = await self._buy(key, upstream, exchange, step), False
        elif (body := self._cache.peek(key, upstream.cache_seconds)) and (
            again := await _reread(body, exchange, step)
        ):
            received, stored = again, True
        else:
            received, stored = await self._share(key, upstream, exchange, step)
        size = len(received.body) // len(received.replies)
        return [[Reply(blocks, upstream, exchange, size, stored)] for blocks in received.replies]

    async def _share(
        self, key: str, upstream: Upstream, exchange: Exchange, step: Step
    ) -> tuple[Received, bool]:
        """Also whether it had been stored. If one request gives up, the next takes over."""
        caller, flight = step.caller, self._flights.get(key) or _Flight()
        self._flights[key] = flight
        flight.members += 1
        try:
            await _take_lock(flight, upstream, step)
            try:
                if flight.body is None:
                    if error := flight.error or flight.turned_away.get(caller.name):
                        raise error.copy()
                    return await self._lead(flight, key, upstream, exchange, step)
            finally:
                flight.lock.release()
        finally:
            flight.members -= 1
            if flight.landed and self._flights.get(key) is flight:
                del self._flights[key]
        shared = await _reread(flight.body, exchange, step)
        return shared or await self._buy(key, upstream, exchange, step), False

    async def _lead(
        self, flight: _Flight, key: str, upstream: Upstream, exchange: Exchange, step: Step
    ) -> tuple[Received, bool]:
        try:
            body = await self._cache.get(key, upstream.cache_seconds)
            stored = await _reread(body, exchange, step) if body else None
            received = stored or await self._buy(key, upstream, exchange, step)
        except UpstreamError as error:
            flight.error = error.copy()
            raise
        except GatewayError as error:
            if error.code == "gateway_busy":
                flight.turned_away[step.caller.name] = error.copy()
            raise
        flight.body = received.body
        return received, stored is not None

    async def _buy(self, key: str, upstream: Upstream, exchange: Exchange, step: Step) -> Received:
        received = await self._client.send(upstream, exchange, step)
        step.lookups.append(Lookup(hit=False))
        content = exchange.endpoint.rows or exchange.endpoint.cached_if
        if content and not step.caller.private and all(r.get(content) for r in received.replies):
            self._cache.put(key, received.body, upstream.cache_seconds)
        return received


async def _take_lock(flight: _Flight, upstream: Upstream, step: Step) -> None:
    if flight.members == 1:
        await flight.lock.acquire()
        return
    try:
        async with step.caller.waiting(step.deadline):
            await flight.lock.acquire()
    except TimeoutError:
        raise timed_out(upstream) from None


async def _reread(body: bytes, exchange: Exchange, step: Step) -> Received | None:
    """None if it cannot be read: Redis can hold what this process did not write."""
    try:
        replies = await in_turns(partial(_read, body, exchange, step.caller), len(body))
    except orjson.JSONDecodeError, WrongShape:
        return None
    step.lookups.append(Lookup(True, sum(credits_of(each, exchange.endpoint) for each in replies)))
    for reply in replies:
        reply["credits"] = 0
    return Received(body, replies)


def _read(body: bytes, exchange: Exchange, caller: Caller) -> list[Json]:
    return exchange.read(parse(body, caller.memory))
