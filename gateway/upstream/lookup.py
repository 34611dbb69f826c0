"""An upstream's replies: from the cache, from an identical call in flight, or from a new call."""

import asyncio
import hashlib
from collections.abc import Awaitable
from functools import partial

import orjson

from gateway.config.routes import Upstream
from gateway.core.turns import in_turns
from gateway.outbound.cache import Cache
from gateway.outbound.call import all_or_none
from gateway.outbound.caller import Caller
from gateway.outbound.flights import Flight, Flights
from gateway.providers.base import Exchange, WrongShape
from gateway.steps import Step
from gateway.upstream.client import UpstreamClient
from gateway.upstream.failures import timed_out
from gateway.upstream.replies import Received, Replies, Reply, credits_of, parse

MAX_PARALLEL_EXCHANGES = 20


def cache_key(upstream: Upstream, caller: Caller, target: str, body: bytes = b"") -> str:
    account = caller.upstream_key if upstream.forwards_key else ""
    head = f"{upstream.identity}\n{account}\n{target}\n".encode()
    return hashlib.sha256(head + body).hexdigest()


class ReplyLookup:
    def __init__(self, client: UpstreamClient, cache: Cache) -> None:
        self._client = client
        self._cache = cache
        self._flights = Flights[Received]()

    def get(
        self, upstream: Upstream, exchanges: list[Exchange], caller: Caller, step: Step
    ) -> Awaitable[Replies]:
        if len(exchanges) == 1:
            return self._one(upstream, exchanges[0], caller, step)
        return self._many(upstream, exchanges, caller, step)

    async def _many(
        self, upstream: Upstream, exchanges: list[Exchange], caller: Caller, step: Step
    ) -> Replies:
        caller.memory.take(sum(len(exchange.body or b"") for exchange in exchanges))
        found: list[Replies] = [[] for _ in exchanges]
        todo = enumerate(exchanges)

        async def work() -> None:
            for index, exchange in todo:
                found[index] = await self._one(upstream, exchange, caller, step)
                await asyncio.sleep(0)

        await all_or_none(work() for _ in exchanges[:MAX_PARALLEL_EXCHANGES])
        replies: Replies = [[] for _ in step.asked]
        for exchange, answered in zip(exchanges, found, strict=True):
            for item, own in zip(exchange.items, answered, strict=True):
                replies[item] += own
        return replies

    async def _one(
        self, upstream: Upstream, exchange: Exchange, caller: Caller, step: Step
    ) -> Replies:
        target = f"{exchange.endpoint.name} {exchange.path}"
        key = cache_key(upstream, caller, target, exchange.body or orjson.dumps(exchange.query))
        cache, max_age = self._cache, upstream.cache_seconds

        async def fetch(flight: Flight[Received] | None) -> Received:
            # Redis is asked inside the flight, so that it is asked once.
            if flight and (body := await cache.get(key, max_age)) and (again := await reread(body)):
                return again
            received = await self._client.send(upstream, exchange, caller, step, flight)
            step.note_lookup(hit=False)
            content = exchange.endpoint.rows or exchange.endpoint.cached_if
            if content and not caller.private and all(r.get(content) for r in received.replies):
                cache.put(key, received.body, max_age)
            return received

        reread = partial(_reread, exchange, caller, step)
        received = None
        if caller.fresh or not cache.ttl:
            received = await fetch(None)
        elif body := cache.peek(key, max_age):
            received = await reread(body)
        if received is None:
            try:
                shared = await self._flights.follow(key, caller, step.deadline)
            except TimeoutError:
                raise timed_out(upstream) from None
            if shared is None:
                received = await self._flights.lead(self._flights.begin(key, caller), fetch)
            else:
                received = await reread(shared.body, stored=False) or await fetch(None)
        size = len(received.body) // len(received.replies)
        return [
            [Reply(each, upstream, exchange, size, received.stored)] for each in received.replies
        ]


async def _reread(
    exchange: Exchange, caller: Caller, step: Step, body: bytes, *, stored: bool = True
) -> Received | None:
    """Parse a reply that was already paid for. Return None for junk, which Redis may hold."""
    try:
        replies = await in_turns(lambda: exchange.read(parse(body, caller.memory)), len(body))
    except orjson.JSONDecodeError, WrongShape:
        return None
    saved = sum(credits_of(each, exchange.endpoint) for each in replies)
    step.note_lookup(hit=True, credits_saved=saved)
    for reply in replies:
        reply["credits"] = 0
    return Received(body, replies, stored=stored)
