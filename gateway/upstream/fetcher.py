"""Everything that one upstream has to say to one request, from the cache where it can be."""

import asyncio
import hashlib
from collections.abc import Awaitable

import orjson

from gateway.endpoints import RESOLVE, Json, SearchRequest
from gateway.policy.query import NO_STEERING, Steering
from gateway.state.cache import Cache, Origin
from gateway.upstream.failures import OperatorsRefused, timed_out
from gateway.upstream.health import HealthBoard
from gateway.upstream.model import Errand, Page, Pages, Upstream
from gateway.upstream.providers.base import Exchange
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
        replies: list[Json] = []

        async def fetch() -> tuple[bytes, bool]:
            body, replies[:] = await self._sender.send(upstream, exchange, errand)
            return body, _worth_keeping(exchange, replies)

        target = f"{exchange.endpoint.name} {exchange.path}"
        key = cache_key(upstream, errand, target, exchange.body or orjson.dumps(exchange.query))
        try:
            body, origin = await self._cache.through(
                key, fetch, fresh=errand.fresh, deadline=errand.deadline
            )
        except TimeoutError:
            raise timed_out(upstream) from None

        record = errand.record
        if origin is Origin.FETCHED:
            spent = sum([_credits(reply, exchange) for reply in replies])
            record.credits += spent
            self._board.of(upstream).credits += spent
            record.cache = "miss"
        else:
            replies = exchange.read(orjson.loads(body))
            for reply in replies:
                record.credits_saved += _credits(reply, exchange)
                reply["credits"] = 0
            record.cache = record.cache or "hit"
        stored = key if origin is Origin.STORED else None
        return [
            [Page(reply, upstream, stored, exchange.num, exchange.ignored)] for reply in replies
        ]


def _credits(reply: Json, exchange: Exchange) -> float:
    """What the reply says it cost. Older replies do not say, and cost one."""
    credits = reply.get("credits")
    if isinstance(credits, (int, float)) and 0 <= credits < 1e6:
        return credits
    return 0 if exchange.endpoint is RESOLVE else 1


def _worth_keeping(exchange: Exchange, replies: list[Json]) -> bool:
    # /resolve answers "not ready yet" with a 200.
    if exchange.endpoint is RESOLVE:
        return False
    rows = exchange.endpoint.rows or "text"
    return all(reply.get(rows) for reply in replies)
