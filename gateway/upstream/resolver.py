"""Turning Google's opaque links into real ones, through Serper's /resolve."""

import asyncio
import logging
import math
import time
import weakref
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from copy import replace
from enum import Enum
from typing import Any

from gateway.config.routes import LONG_RESOLVE_SECONDS, SHORT_RESOLVE_SECONDS, Upstream
from gateway.config.snapshot import Client
from gateway.core.endpoints import RESOLVE
from gateway.core.errors import GatewayError
from gateway.core.pool import Memory, Pool
from gateway.core.turns import in_turns, pause
from gateway.outbound.cache import Cache
from gateway.outbound.caller import Caller
from gateway.outbound.flights import Flight, Flights
from gateway.policy.policy import EndpointPolicy
from gateway.policy.query import NO_STEERING
from gateway.policy.walk import MAX_DEPTH
from gateway.query import Query
from gateway.request import Request
from gateway.steps import Attempt, Step
from gateway.upstream.client import UpstreamClient
from gateway.upstream.health import Health, HealthBoard
from gateway.upstream.lookup import cache_key
from gateway.upstream.replies import Replies, size_of

log = logging.getLogger(__name__)

MAX_LINKS = 200
MAX_CALLS = 1024
MAX_RETRY_AFTER = 120
MISSES_TO_SKIP = 3
SKIP_SECONDS = 300


class Wait(Enum):
    """The seconds to wait for links, where the upstream sets no budget of its own."""

    NONE = 0
    SHORT = SHORT_RESOLVE_SECONDS
    LONG = LONG_RESOLVE_SECONDS


class Resolver:
    """One link goes in each call, since a call with several waits for the slowest of them."""

    def __init__(
        self,
        client: UpstreamClient,
        cache: Cache,
        board: HealthBoard,
        memory: Pool,
        on_late_call: Callable[[Client, Attempt], None],
    ) -> None:
        """`on_late_call` is given each call that ends after its request has been recorded."""
        self._on_late_call = on_late_call
        self._client = client
        self._memory = memory
        self._cache = cache
        self._board = board
        self._calls: set[asyncio.Task[str]] = set()
        self._flights = Flights[str]()

    async def aclose(self) -> None:
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    async def resolve_in(
        self,
        replies: Replies,
        opaque: Sequence[str],
        request: Request,
        step: Step,
        policy: EndpointPolicy,
    ) -> Replies:
        """Put real URLs into the replies. Each link goes only to the upstream that gave it."""
        size, every = size_of(replies), [reply for own in replies for reply in own]
        wait = Wait.LONG if policy.needs_real_links else Wait.SHORT

        async def links_of(upstream: Upstream) -> dict[str, str]:
            own = [reply for reply in every if reply.upstream is upstream]
            given = await in_turns(lambda: {s for r in own for s in _strings(r.blocks)}, size)
            links, stored = [link for link in opaque if link in given], all(r.stored for r in own)
            return await self.resolve(upstream, links, request, step, Wait.NONE if stored else wait)

        def substituted() -> Replies:
            return [
                [replace(r, blocks=_substitute(r.blocks, real)) for r in own] for own in replies
            ]

        upstreams = {reply.upstream.name: reply.upstream for reply in every}.values()
        found = await asyncio.gather(*map(links_of, upstreams))
        real = {link: url for urls in found for link, url in urls.items()}
        return await in_turns(substituted, size) if real else replies

    async def resolve(
        self, upstream: Upstream, links: Sequence[str], request: Request, step: Step, wait: Wait
    ) -> dict[str, str]:
        """Return the real URL of each link that is cached, or is resolved within the budget."""
        if not upstream.serves(RESOLVE):
            return {}
        links = list(dict.fromkeys(links))[:MAX_LINKS]
        keys = {link: cache_key(upstream, request, link) for link in links}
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
        flights = {
            link: flight
            for link, key in keys.items()
            if link not in real
            and (
                flight := self._flights.join(key, request)
                or self._begin(upstream, link, key, request, step)
            )
        }
        if waits and flights:
            left = (request.deadline or math.inf) - now
            seconds = min(upstream.resolve_budget_seconds or wait.value, left)
            await asyncio.wait([each.ended for each in flights.values()], timeout=seconds)
            arrived = {link: each.result for link, each in flights.items() if each.result}
            late = [each for each in flights.values() if not each.ended.done()]
            _note_wait(upstream, health, late, arrived)
            real |= arrived
        return real

    def _begin(
        self, upstream: Upstream, link: str, key: str, request: Request, step: Step
    ) -> Flight[str] | None:
        """Start resolving a link in the background, unless too many calls are under way."""
        if len(self._calls) >= MAX_CALLS:
            return None
        # The call may outlive the request, and must not keep the request's replies in memory.
        asker, attempts, client = weakref.ref(request), step.attempts, request.client
        caller = Caller(
            id=request.id,
            memory=Memory(self._memory, client.name),
            allowance=request.allowance,
            via=request.via,
            upstream_key=request.upstream_key,
        )

        def record(attempt: Attempt) -> None:
            if (waiting := asker()) and not waiting.status:
                attempts.append(attempt)
            else:
                self._on_late_call(client, attempt)

        async def first_try(flight: Flight[str]) -> str:
            url, retry_after = await self._ask(upstream, link, key, caller, record)
            # Second tries mostly sleep, and must not crowd out calls that a search waits for.
            if retry_after and self._cache.ttl and len(self._calls) < MAX_CALLS // 2:
                self._spawn(second_try(min(retry_after, MAX_RETRY_AFTER)))
            return url

        async def second_try(delay: float) -> str:
            await asyncio.sleep(delay)
            return (await self._ask(upstream, link, key, caller, record))[0]

        self._spawn(self._flights.lead(flight := self._flights.begin(key, request), first_try))
        return flight

    def _spawn(self, work: Coroutine[Any, Any, str]) -> None:
        self._calls.add(call := asyncio.create_task(work))
        call.add_done_callback(self._calls.discard)

    async def _ask(
        self,
        upstream: Upstream,
        link: str,
        key: str,
        caller: Caller,
        record: Callable[[Attempt], None],
    ) -> tuple[str, float]:
        """Return the real URL, or else the seconds after which it may be ready."""
        # With a cache, an answer that comes after the budget is still of use to the next search.
        budget = upstream.resolve_budget_seconds or LONG_RESOLVE_SECONDS
        patience = max(budget, 60 if self._cache.ttl else 0) + 0.1
        patient = replace(upstream, timeout_seconds=patience)
        query = Query(RESOLVE, extras={"links": [link]})
        (exchange,) = upstream.provider.plan_search([query], [NO_STEERING], None)
        step = Step(RESOLVE, [link], time.monotonic() + patience)
        try:
            with Memory(self._memory, caller.memory.owner) as caller.memory:
                (reply,) = (await self._client.send(patient, exchange, caller, step)).replies
        except GatewayError as error:
            log.debug("upstream %s: /resolve failed (%s)", upstream.name, error.code)
            return "", 0
        finally:
            for attempt in step.attempts:
                record(attempt)

        match reply:
            case {"links": [str(url)]} if url and url != link:
                self._cache.put(key, url.encode())
                return url, 0
            case {"retryAfter": int(seconds) | float(seconds)}:
                return "", max(seconds, 0)
        return "", 0


def _note_wait(
    upstream: Upstream, health: Health, late: list[Flight[str]], arrived: dict[str, str]
) -> None:
    """Stop waiting for an upstream whose links keep arriving too late."""
    if arrived:
        health.resolve_misses.clear()
    elif late:
        # Many searches can wait on one slow call, and that is still one miss.
        health.resolve_misses.add(late[0])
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
