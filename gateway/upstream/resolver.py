"""Turning Google's opaque links into real ones, through Serper's /resolve."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gateway.bounds.budget import Memory, Pool
from gateway.bounds.turns import in_turns, pause
from gateway.endpoints import RESOLVE
from gateway.errors import GatewayError
from gateway.model.caller import Caller
from gateway.model.query import Query
from gateway.model.step import Step
from gateway.policy.filter import MAX_DEPTH
from gateway.policy.query import NO_STEERING
from gateway.state.cache import Cache
from gateway.upstream.client import UpstreamClient
from gateway.upstream.health import Health, HealthBoard
from gateway.upstream.lookup import cache_key
from gateway.upstream.model import Replies, Upstream, size_of

log = logging.getLogger(__name__)

LINKS_PER_CALL = 100
MAX_LINKS = 2000
MAX_CALLS = 2048
MAX_RETRY_AFTER = 120
MISSES_TO_SKIP = 3
SKIP_SECONDS = 300

_Call = asyncio.Task[dict[str, str]]


class Resolver:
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

    async def clear(self, replies: Replies, opaque: Sequence[str], step: Step) -> Replies:
        """The replies with real URLs put in. Each link goes only to the upstream that gave it."""
        wanted, size = set(opaque), size_of(replies)
        every = [reply for own in replies for reply in own]

        async def links_of(upstream: Upstream) -> dict[str, str]:
            own = [reply for reply in every if reply.upstream is upstream]
            found = (text for reply in own for text in _strings(reply.blocks) if text in wanted)
            links = await in_turns(lambda: list(found), size)
            return await self.resolve(upstream, links, step, wait=not all(r.stored for r in own))

        def substituted() -> Replies:
            return [
                [r._replace(blocks=_substitute(r.blocks, real)) for r in own] for own in replies
            ]

        upstreams = {reply.upstream.name: reply.upstream for reply in every}.values()
        found = await asyncio.gather(*map(links_of, upstreams))
        real = {link: url for urls in found for link, url in urls.items()}
        return await in_turns(substituted, size) if real else replies

    async def resolve(
        self, upstream: Upstream, links: Sequence[str], step: Step, *, wait: bool = True
    ) -> dict[str, str]:
        """The real URLs of as many links as are known, or arrive within the budget."""
        if not upstream.serves(RESOLVE):
            return {}
        links = list(dict.fromkeys(links))[:MAX_LINKS]
        keys = {link: cache_key(upstream, step.caller, link) for link in links}
        stored = await asyncio.gather(*map(self._cache.get, keys.values()))
        real = {link: url.decode() for link, url in zip(links, stored, strict=True) if url}
        missing = {link: key for link, key in keys.items() if link not in real}

        health = self._board.of(upstream)
        wait = wait and time.monotonic() >= health.resolve_skipped_until
        if missing and (wait or self._cache.ttl):
            # A call that goes on in the background must not keep the request's replies alive.
            calls = self._start(upstream, missing, replace(step, decisions=[]))
            if wait and calls:
                real |= await self._await(upstream, health, calls, step.caller)
        return real

    def _start(self, upstream: Upstream, keys: dict[str, str], step: Step) -> set[_Call]:
        new = [link for link, key in keys.items() if key not in self._pending]
        for start in range(0, len(new), LINKS_PER_CALL):
            chunk = {link: keys[link] for link in new[start : start + LINKS_PER_CALL]}
            self._spawn(upstream, chunk, step)
        return {self._pending[key] for key in keys.values() if key in self._pending}

    def _spawn(
        self, upstream: Upstream, keys: dict[str, str], step: Step, delay: float = 0
    ) -> None:
        # Second tries mostly sleep, and must not crowd out the calls that a search is waiting for.
        if len(self._calls) >= (MAX_CALLS // 2 if delay else MAX_CALLS):
            return
        call = asyncio.create_task(self._call(upstream, keys, step, delay))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        if not delay:
            self._pending.update(dict.fromkeys(keys.values(), call))

    async def _await(
        self, upstream: Upstream, health: Health, calls: set[_Call], caller: Caller
    ) -> dict[str, str]:
        left = (caller.deadline or math.inf) - time.monotonic()
        done, late = await asyncio.wait(calls, timeout=min(upstream.resolve_budget_seconds, left))
        real = {link: url for call in done for link, url in call.result().items()}
        if late:
            # Many searches can wait on one slow call, and that is still one miss.
            health.resolve_misses.add(min(call.get_name() for call in late))
        elif real:
            health.resolve_misses.clear()
        if len(health.resolve_misses) >= MISSES_TO_SKIP:
            health.resolve_misses.clear()
            health.resolve_skipped_until = time.monotonic() + SKIP_SECONDS
            log.warning(
                "upstream %s: /resolve keeps missing its budget, so for %d s searches will not "
                "wait for it and opaque links are dropped. Raise resolve_budget_seconds, or set "
                "trust_displayed_link = true in the policy",
                upstream.name,
                SKIP_SECONDS,
            )
        return real

    async def _call(
        self, upstream: Upstream, keys: dict[str, str], step: Step, delay: float
    ) -> dict[str, str]:
        await asyncio.sleep(delay)
        try:
            real, retry_after = await self._ask(upstream, list(keys), step)
        except GatewayError as error:
            log.debug("upstream %s: /resolve failed (%s)", upstream.name, error.code)
            return {}
        finally:
            for key in () if delay else keys.values():
                del self._pending[key]
        for link, url in real.items():
            self._cache.put(keys[link], url.encode())
        unready = {link: key for link, key in keys.items() if link not in real}
        if unready and retry_after and self._cache.ttl and not delay:
            self._spawn(upstream, unready, step, min(retry_after, MAX_RETRY_AFTER))
        return real

    async def _ask(
        self, upstream: Upstream, links: list[str], step: Step
    ) -> tuple[dict[str, str], float]:
        """Real URLs, and the seconds after which the rest may be ready."""
        # With a cache, an answer that comes after the budget is still of use to the next search.
        patience = max(upstream.resolve_budget_seconds, 60 if self._cache.ttl else 0) + 0.1
        patient = replace(upstream, timeout_seconds=patience)
        query = Query(RESOLVE, extras={"links": links})
        (exchange,) = upstream.provider.plan_search([query], [NO_STEERING], None)
        asker, deadline = step.caller, time.monotonic() + patience
        # It may outlive the request, so it shares only that step's list of attempts.
        with Memory(self._memory, "(resolve)", leave_room=True) as memory:
            caller = Caller(asker.request_id, asker.name, asker.via, memory, asker.key)
            own = Step(caller, RESOLVE, [""], deadline, attempts=step.attempts)
            (reply,) = (await self._client.send(patient, exchange, own)).replies

        urls, retry_after = reply.get("links"), reply.get("retryAfter")
        if not isinstance(urls, list) or len(urls) != len(links):
            return {}, 0
        pairs = zip(links, urls, strict=True)
        real = {link: url for link, url in pairs if isinstance(url, str) and url and url != link}
        return real, max(retry_after, 0) if isinstance(retry_after, int | float) else 0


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
