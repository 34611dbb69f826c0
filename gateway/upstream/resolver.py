"""Turning Google's opaque links into real ones, through Serper's /resolve."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gateway.endpoints import RESOLVE, SearchRequest
from gateway.errors import GatewayError
from gateway.policy.filter import MAX_DEPTH
from gateway.policy.query import NO_STEERING
from gateway.state.cache import Cache
from gateway.upstream.fetcher import cache_key
from gateway.upstream.health import Health, HealthBoard
from gateway.upstream.model import Errand, Pages, Upstream
from gateway.upstream.sender import Sender

log = logging.getLogger(__name__)

LINKS_PER_CALL = 100
MAX_LINKS = 2000
MAX_CALLS = 2048
MAX_RETRY_AFTER = 120
MISSES_TO_SKIP = 3
SKIP_SECONDS = 300

_Call = asyncio.Task[dict[str, str]]


class Resolver:
    def __init__(self, sender: Sender, cache: Cache, board: HealthBoard) -> None:
        self._sender = sender
        self._cache = cache
        self._board = board
        self._calls: set[_Call] = set()
        self._pending: dict[str, _Call] = {}

    async def aclose(self) -> None:
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    async def clear(self, pages: Pages, opaque: Sequence[str], errand: Errand) -> Pages:
        """The pages with real URLs put in. Each link goes only to the upstream that gave it."""
        wanted, every = set(opaque), [page for own in pages for page in own]

        async def links_of(upstream: Upstream) -> dict[str, str]:
            own = [page for page in every if page.upstream is upstream]
            links = [text for page in own for text in _strings(page.reply) if text in wanted]
            wait = not all(page.stored_as for page in own)
            return await self.resolve(upstream, links, errand, wait=wait)

        upstreams = {page.upstream.name: page.upstream for page in every}.values()
        found = await asyncio.gather(*map(links_of, upstreams))
        real = {link: url for urls in found for link, url in urls.items()}
        return [[replace(p, reply=_substitute(p.reply, real)) for p in own] for own in pages]

    async def resolve(
        self, upstream: Upstream, links: Sequence[str], errand: Errand, *, wait: bool = True
    ) -> dict[str, str]:
        """The real URLs of as many links as are known, or arrive within the budget."""
        if not upstream.serves(RESOLVE):
            return {}
        links = list(dict.fromkeys(links))[:MAX_LINKS]
        keys = {link: cache_key(upstream, errand, link) for link in links}
        stored = await asyncio.gather(*map(self._cache.get, keys.values()))
        real = {link: url.decode() for link, url in zip(links, stored, strict=True) if url}
        missing = {link: key for link, key in keys.items() if link not in real}

        health = self._board.of(upstream)
        wait = wait and time.monotonic() >= health.resolve_skipped_until
        if missing and (wait or self._cache.ttl):
            calls = self._start(upstream, missing, errand)
            if wait and calls:
                real |= await self._await(upstream, health, calls)
        return real

    def _start(self, upstream: Upstream, keys: dict[str, str], errand: Errand) -> set[_Call]:
        new = [link for link, key in keys.items() if key not in self._pending]
        for start in range(0, len(new), LINKS_PER_CALL):
            chunk = {link: keys[link] for link in new[start : start + LINKS_PER_CALL]}
            self._spawn(upstream, chunk, errand)
        return {self._pending[key] for key in keys.values() if key in self._pending}

    def _spawn(
        self, upstream: Upstream, keys: dict[str, str], errand: Errand, delay: float = 0
    ) -> None:
        # Second tries mostly sleep, and must not crowd out the calls that a search is waiting for.
        if len(self._calls) >= (MAX_CALLS // 2 if delay else MAX_CALLS):
            return
        call = asyncio.create_task(self._call(upstream, keys, errand, delay))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        if not delay:
            self._pending.update(dict.fromkeys(keys.values(), call))

    async def _await(self, upstream: Upstream, health: Health, calls: set[_Call]) -> dict[str, str]:
        done, late = await asyncio.wait(calls, timeout=upstream.resolve_budget_seconds)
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
        self, upstream: Upstream, keys: dict[str, str], errand: Errand, delay: float
    ) -> dict[str, str]:
        await asyncio.sleep(delay)
        try:
            real, retry_after = await self._ask(upstream, list(keys), errand)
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
            self._spawn(upstream, unready, errand, min(retry_after, MAX_RETRY_AFTER))
        return real

    async def _ask(
        self, upstream: Upstream, links: list[str], errand: Errand
    ) -> tuple[dict[str, str], float]:
        """Real URLs, and the seconds after which the rest may be ready."""
        # With a cache, an answer that comes after the budget is still of use to the next search.
        patience = max(upstream.resolve_budget_seconds, 60 if self._cache.ttl else 0) + 0.1
        background = replace(
            errand, record=replace(errand.record), deadline=time.monotonic() + patience
        )
        patient = replace(upstream, timeout_seconds=patience)
        request = SearchRequest(RESOLVE, [{"links": links}])
        (exchange,) = upstream.provider.plan(request, NO_STEERING, None)
        (reply,) = (await self._sender.send(patient, exchange, background)).replies

        urls, retry_after = reply.get("links"), reply.get("retryAfter")
        if not isinstance(urls, list) or len(urls) != len(links):
            return {}, 0
        pairs = zip(links, urls, strict=True)
        real = {link: url for link, url in pairs if isinstance(url, str) and url and url != link}
        return real, max(retry_after, 0) if isinstance(retry_after, int | float) else 0


def _strings(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and depth <= MAX_DEPTH:
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member, depth + 1)


def _substitute(value: Any, real: Mapping[str, str], depth: int = 0) -> Any:
    if isinstance(value, str):
        return real.get(value, value)
    if isinstance(value, dict) and depth <= MAX_DEPTH:
        return {name: _substitute(member, real, depth + 1) for name, member in value.items()}
    if isinstance(value, list) and depth <= MAX_DEPTH:
        return [_substitute(member, real, depth + 1) for member in value]
    return value
