"""Everything that one upstream has to say to one request, from the cache where it can be."""

import asyncio
import hashlib
from collections.abc import Awaitable
from dataclasses import replace
from functools import partial

import orjson

from gateway.endpoints import Json, SearchRequest
from gateway.observe.record import Record
from gateway.policy.query import NO_STEERING, Steering
from gateway.providers.base import Exchange, WrongShape
from gateway.state.cache import Cache, Held
from gateway.upstream.failures import OperatorsRefused, timed_out
from gateway.upstream.health import HealthBoard
from gateway.upstream.model import Errand, Page, Pages, Upstream, credits_of
from gateway.upstream.sender import Sender

MAX_PARALLEL_EXCHANGES = 20


def cache_key(upstream: Upstream, errand: Errand, target: str, body: bytes = b"") -> str:
    account = errand.caller_key if upstream.forwards_key else ""
    head = f"{upstream.identity}\n{account}\n{target}\n".encode()
    return hashlib.sha256(head + body).hexdigest()


class Fetcher:
    def __init__(self, sender: Sender, cache: Cache, board: HealthBoard) -> None:
        self._sender = sender
        self._cache = cache
        self._board = board

    async def fetch(
        self, upstream: Upstream, request: SearchRequest, steering: Steering, errand: Errand
    ) -> Pages:
        health, provider = self._board.of(upstream), upstream.provider
        # Planned even if it will not be sent, so a query is too long on every day or on none.
        exchanges = provider.plan(request, steering, upstream.model)
        rewrote = bool(steering.allow or steering.deny)
        if not rewrote or health.takes_operators(errand.caller_key):
            try:
                return await self._send(upstream, exchanges, errand)
            except OperatorsRefused:
                if not rewrote:
                    raise
        plain = provider.plan(request, NO_STEERING, upstream.model)
        pages = await self._send(upstream, plain, errand)
        # Remembered only now: if the caller's own operators were the trouble, this failed too.
        if health.takes_operators(errand.caller_key):
            health.refused_operators(upstream, errand.caller_key)
        return pages

    def _send(
        self, upstream: Upstream, exchanges: list[Exchange], errand: Errand
    ) -> Awaitable[Pages]:
        if len(exchanges) == 1:
            return self._exchange(upstream, exchanges[0], errand)
        return self._gather(upstream, exchanges, errand)

    async def _gather(self, upstream: Upstream, exchanges: list[Exchange], errand: Errand) -> Pages:
        slots = asyncio.Semaphore(MAX_PARALLEL_EXCHANGES)

        async def one(exchange: Exchange) -> Pages:
            async with slots:
                return await self._exchange(upstream, exchange, errand)

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(one(exchange)) for exchange in exchanges]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        pages: Pages = [[] for _ in range(exchanges[-1].items[-1] + 1)]
        for exchange, task in zip(exchanges, tasks, strict=True):
            for item, own in zip(exchange.items, task.result(), strict=True):
                pages[item] += own
        return pages

    async def _exchange(self, upstream: Upstream, exchange: Exchange, errand: Errand) -> Pages:
        target = f"{exchange.endpoint.name} {exchange.path}"
        key = cache_key(upstream, errand, target, exchange.body or orjson.dumps(exchange.query))
        send = partial(self._sender.send, upstream, exchange, errand)
        try:
            got = await self._cache.through(key, send, fresh=errand.fresh, deadline=errand.deadline)
        except TimeoutError:
            raise timed_out(upstream) from None

        stored_as = None
        if not isinstance(got, Held):
            replies, errand.record.cache = got.replies, "miss"
        else:
            try:
                replies = _reread(got.body, exchange, errand.record)
            except (orjson.JSONDecodeError, WrongShape):
                # Redis can hold what this process did not write.
                return await self._exchange(upstream, exchange, replace(errand, fresh=True))
            stored_as = key if got.stored else None
        return [
            [Page(reply, upstream, stored_as, exchange.num, exchange.ignored)] for reply in replies
        ]


def _reread(body: bytes, exchange: Exchange, record: Record) -> list[Json]:
    replies = exchange.read(orjson.loads(body))
    for reply in replies:
        record.credits_saved += credits_of(reply, exchange.endpoint)
        reply["credits"] = 0
    record.cache = record.cache or "hit"
    return replies
