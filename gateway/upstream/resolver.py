"""Turning Google's opaque links into real ones, through Serper's /resolve."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any

from msgspec import structs

from gateway.caller import Caller
from gateway.config.routes import (
    LONG_RESOLVE_SECONDS,
    SHORT_RESOLVE_SECONDS,
    Replies,
    Upstream,
    size_of,
)
from gateway.core.endpoints import RESOLVE
from gateway.core.errors import GatewayError
from gateway.core.pool import Memory, Pool
from gateway.core.turns import in_turns, pause
from gateway.outbound.cache import Cache
from gateway.policy.policy import EndpointPolicy
from gateway.policy.query import NO_STEERING
from gateway.policy.walk import MAX_DEPTH
from gateway.query import Query
from gateway.step import Step
from gateway.upstream.client import UpstreamClient
from gateway.upstream.health import Health, HealthBoard
from gateway.upstream.lookup import cache_key

log = logging.getLogger(__name__)

MAX_LINKS = 200
MAX_CALLS = 1024
MAX_RETRY_AFTER = 120
MISSES_TO_SKIP = 3
SKIP_SECONDS = 300

_Call = asyncio.Task[str | None]


class Wait(Enum):
    """In seconds, where the upstream sets no budget of its own."""

    NONE = 0
    SHORT = SHORT_RESOLVE_SECONDS
    LONG = LONG_RESOLVE_SECONDS


class Resolver:
    """One link goes in each call, since a call with several waits for the slowest of them."""

    def __init__(
        self, client: UpstreamClient, cache: Cache, board: HealthBoard, memory: Pool
    ) -> None:
        self._client = client
        self._memory = memory
        self._cache = cache
        self._board = board
        self._calls: set[_Call] = set()
        self._pending: dict[str, _Call] = {}

    async def aclose(self) -> None:
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    async def clear(
        self, replies: Replies, opaque: Sequence[str], step: Step, policy: EndpointPolicy
    ) -> Replies:
        """The replies with real URLs put in. Each link goes only to the upstream that gave it."""
        size, every = size_of(replies), [reply for own in replies for reply in own]
        wait = Wait.LONG if policy.needs_real_links else Wait.SHORT

        async def links_of(upstream: Upstream) -> dict[str, str]:
            own = [reply for reply in every if reply.upstream is upstream]
            given = await in_turns(lambda: {s for r in own for s in _strings(r.blocks)}, size)
            links, stored = [link for link in opaque if link in given], all(r.stored for r in own)
            return await self.resolve(upstream, links, step, Wait.NONE if stored else wait)

        def substituted() -> Replies:
            return [
                [structs.replace(r, blocks=_substitute(r.blocks, real)) for r in own]
                for own in replies
            ]

        upstreams = {reply.upstream.name: reply.upstream for reply in every}.values()
        found = await asyncio.gather(*map(links_of, upstreams))
        real = {link: url for urls in found for link, url in urls.items()}
        return await in_turns(substituted, size) if real else replies

    async def resolve(
        self, upstream: Upstream, links: Sequence[str], step: Step, wait: Wait
    ) -> dict[str, str]:
        """The real URLs of as many links as are known, or arrive within the budget."""
        if not upstream.serves(RESOLVE):
            return {}
        links = list(dict.fromkeys(links))[:MAX_LINKS]
        keys = {link: cache_key(upstream, step.caller, link) for link in links}
        stored = await asyncio.gather(*map(self._cache.get, keys.values()))
        # A call that ended during that wait is in the cache now, and is no longer pending.
        real = {
            link: known.decode()
            for link, earlier in zip(links, stored, strict=True)
            if (known := earlier or self._cache.peek(keys[link]))
        }

        health, now = self._board.of(upstream), time.monotonic()
        waits = wait is not Wait.NONE and now >= health.resolve_skipped_until
        if not (waits or self._cache.ttl):
            return real
        # A call that goes on in the background must not keep the request's replies alive.
        step, calls = structs.replace(step, decisions=[]), {}
        for link, key in keys.items():
            if link not in real and (
                call := self._pending.get(key) or self._start(upstream, link, key, step)
            ):
                calls[link] = call
        if waits and calls:
            left = (step.caller.deadline or math.inf) - now
            await asyncio.wait(
                calls.values(), timeout=min(upstream.resolve_budget_seconds or wait.value, left)
            )
            arrived = {link: url for link, c in calls.items() if c.done() and (url := c.result())}
            _note(upstream, health, [call for call in calls.values() if not call.done()], arrived)
            real |= arrived
        return real

    def _start(
        self, upstream: Upstream, link: str, key: str, step: Step, delay: float = 0
    ) -> _Call | None:
        # Second tries mostly sleep, and must not crowd out the calls that a search is waiting for.
        if len(self._calls) >= (MAX_CALLS // 2 if delay else MAX_CALLS):
            return None
        call = asyncio.create_task(self._call(upstream, link, key, step, delay))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        if not delay:
            self._pending[key] = call
        return call

    async def _call(
        self, upstream: Upstream, link: str, key: str, step: Step, delay: float
    ) -> str | None:
        await asyncio.sleep(delay)
        try:
            url, retry_after = await self._ask(upstream, link, step)
        except GatewayError as error:
            log.debug("upstream %s: /resolve failed (%s)", upstream.name, error.code)
            return None
        finally:
            if not delay:
                del self._pending[key]
        if url:
            self._cache.put(key, url.encode())
        elif retry_after and self._cache.ttl and not delay:
            self._start(upstream, link, key, step, min(retry_after, MAX_RETRY_AFTER))
        return url

    async def _ask(self, upstream: Upstream, link: str, step: Step) -> tuple[str | None, float]:
        """The real URL, or else the seconds after which it may be ready."""
        # With a cache, an answer that comes after the budget is still of use to the next search.
        budget = upstream.resolve_budget_seconds or LONG_RESOLVE_SECONDS
        patience = max(budget, 60 if self._cache.ttl else 0) + 0.1
        patient = replace(upstream, timeout_seconds=patience)
        query = Query(RESOLVE, extras={"links": [link]})
        (exchange,) = upstream.provider.plan_search([query], [NO_STEERING], None)
        asker, deadline = step.caller, time.monotonic() + patience
        # It may outlive the request, so it has memory of its own.
        with Memory(self._memory, "(resolve)", leave_room=True) as memory:
            who = asker.request_id, asker.name, asker.via
            own = Step(
                Caller(*who, memory, asker.key, payer=asker.payer), RESOLVE, [link], deadline
            )
            try:
                (reply,) = (await self._client.send(patient, exchange, own)).replies
            finally:
                for attempt in own.attempts:
                    (asker.on_late_call or step.attempts.append)(attempt)

        match reply:
            case {"links": [str(url)]} if url and url != link:
                return url, 0
            case {"retryAfter": int(seconds) | float(seconds)}:
                return None, max(seconds, 0)
        return None, 0


def _note(upstream: Upstream, health: Health, late: list[_Call], arrived: dict[str, str]) -> None:
    if arrived:
        health.resolve_misses.clear()
    elif late:
        # Many searches can wait on one slow call, and that is still one miss.
        health.resolve_misses.add(late[0].get_name())
    if len(health.resolve_misses) >= MISSES_TO_SKIP:
        health.resolve_misses.clear()
        health.resolve_skipped_until = time.monotonic() + SKIP_SECONDS
        log.warning(
            "upstream %s: /resolve keeps missing its budget, so for %d s searches will not wait "
            "for it, and undecided rows are dropped. Raise resolve_budget_seconds or, under an "
            "allow set, set trust_displayed_link = true",
            upstream.name,
            SKIP_SECONDS,
        )


def _strings(value: Any, depth: int = 0) -> Iterator[str]:
    pause()
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and depth <= MAX_DEPTH:
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member, depth + 1)


def _substitute(value: Any, real: Mapping[str, str], depth: int = 0) -> Any:
    pause()
    if isinstance(value, str):
        return real.get(value, value)
    if isinstance(value, dict) and depth <= MAX_DEPTH:
        return {name: _substitute(member, real, depth + 1) for name, member in value.items()}
    if isinstance(value, list) and depth <= MAX_DEPTH:
        return [_substitute(member, real, depth + 1) for member in value]
    return value
