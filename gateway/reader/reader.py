"""Reading pages: check each URL, fetch its page by the reader or a scraper, and filter it."""

import asyncio
import time
from collections.abc import Sequence
from copy import replace
from functools import partial

from gateway.core.endpoints import SCRAPE, Json
from gateway.core.errors import GatewayError, outcome_of
from gateway.core.redis_link import RedisLink
from gateway.core.turns import in_turns
from gateway.guard import QueryGuard
from gateway.outbound.call import all_or_none
from gateway.policy.filter import filter_page, scraped_elsewhere
from gateway.policy.policy import EndpointPolicy
from gateway.query import PageQuery
from gateway.reader.bookmarks import Bookmarks
from gateway.reader.links import PageFilter, texts_of
from gateway.reader.passages import DEFAULT_CHARACTERS, best_passages
from gateway.reader.read import Read
from gateway.reader.sources import PageSources
from gateway.reader.values import Fetched
from gateway.reader.workers import Workers
from gateway.request import Request
from gateway.result import Origin, Page
from gateway.upstream.resolver import Resolver

MAX_PARALLEL_READS = 20


class Reader:
    """Its methods raise GatewayError."""

    def __init__(
        self, sources: PageSources, resolver: Resolver, workers: Workers, redis: RedisLink | None
    ) -> None:
        self._sources = sources
        self._filter = PageFilter(workers)
        self._bookmarks = Bookmarks(redis)
        self._resolver = resolver

    async def read(self, request: Request, queries: Sequence[PageQuery]) -> list[Page]:
        """Return every page or fail. None is fetched unless all are allowed."""
        queries, slots = await QueryGuard(request).pages(queries), read_slots()
        reads = [(begin_read(request, query), query) for query in queries]
        for read, _ in reads:
            await read.check_first()
        return await all_or_none(self.fetch(*pair, slots) for pair in reads)

    async def read_each(
        self, request: Request, queries: Sequence[PageQuery]
    ) -> list[Page | GatewayError]:
        """Return a page or a failure for each query."""
        queries, slots = await QueryGuard(request).pages(queries), read_slots()
        reads = [(begin_read(request, query), query) for query in queries]
        return await asyncio.gather(*(outcome_of(self.fetch(*pair, slots)) for pair in reads))

    async def fetch(self, read: Read, query: PageQuery, slots: asyncio.Semaphore) -> Page:
        """Carry out a read that has begun."""
        try:
            async with slots:
                url = await read.real_url(self._resolver)
                fetch = partial(self._sources.fetch, read, replace(query, url=url))
                in_parts = query.start or (query.max_characters and not read.step.with_search)
                fetched = await (self._bookmarks.fetch(read, query, fetch) if in_parts else fetch())
                page = await self._filtered(read, query, fetched)
        except GatewayError as error:
            read.step.outcome = error.code
            raise
        finally:
            read.step.ended = time.monotonic()
        read.step.outcome = "ok"
        return page

    async def filter_text(
        self, request: Request, query: PageQuery, text: str, policy: EndpointPolicy
    ) -> str:
        """Filter and cut a page's text that came with a search."""
        filtered, _ = await self._filter.filter(request, query.url, {"text": text}, policy)
        blocks, _ = await self._cut(request, query, query.url, filtered.reply, policy)
        return str(blocks["text"])

    async def _filtered(self, read: Read, query: PageQuery, fetched: Fetched) -> Page:
        request, policy, step, url = read.request, read.policy, read.step, fetched.url
        claimed = partial(scraped_elsewhere, fetched.blocks, policy)
        if elsewhere := await in_turns(claimed, fetched.size):
            raise read.refusal(*elsewhere)
        filtered, links = await self._filter.filter(
            request, url, fetched.blocks, policy, fetched.links
        )
        step.decisions.append(filtered.decisions)
        if reported := request.client.policy.reported.get(SCRAPE):
            again = partial(filter_page, url, filtered.reply, links, reported)
            step.report(reported, read.verdicts, [(await in_turns(again, fetched.size))[0]])
        blocks, next_index = await self._cut(request, query, url, filtered.reply, policy)
        changed = policy.restricted or policy.max_results or query.question or next_index
        origin = Origin([fetched.provider], not changed and fetched.provider == "serper")
        return Page(url, blocks, filtered.decisions, origin, next_index)

    async def _cut(
        self, request: Request, query: PageQuery, url: str, page: Json, policy: EndpointPolicy
    ) -> tuple[Json, int | None]:
        texts = texts_of(page)
        size = sum(map(len, texts.values()))
        if query.question:
            # Choosing passages copies the text.
            request.memory.take(2 * size)
        parts, next_index = await in_turns(partial(_excerpt, texts, query), size)
        # A cut through a block of code can make a link of what was only code.
        if parts != texts:
            parts = (await self._filter.filter(request, url, parts, policy))[0].reply
        return page | parts, next_index


def read_slots() -> asyncio.Semaphore:
    """Return the limit on how many of one request's pages are read at once."""
    return asyncio.Semaphore(MAX_PARALLEL_READS)


def begin_read(request: Request, query: PageQuery) -> Read:
    step = request.begin(SCRAPE, [query.url])
    step.narrowed = query.narrowing is not None
    policy = request.client.policy.for_endpoint(SCRAPE).narrowed(query.narrowing)
    return Read(request, step, query.url, policy)


def _excerpt(texts: dict[str, str], query: PageQuery) -> tuple[Json, int | None]:
    """Cut a page's text to the part that was asked for. Also return where any rest starts."""
    blocks, start, next_index = {}, query.start, None
    for name, text in texts.items():
        if query.question:
            limit = query.max_characters or DEFAULT_CHARACTERS
            blocks[name] = best_passages(text[start:], query.question, limit)
        else:
            end = start + (query.max_characters or len(text))
            blocks[name] = text[start:end]
            next_index = end if end < len(text) else next_index
    return blocks, next_index
