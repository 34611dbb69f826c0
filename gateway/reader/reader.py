"""Reading pages: check each URL, fetch its page by the reader or a scraper, and filter it."""

import asyncio
import time
from collections.abc import Sequence
from copy import replace
from functools import partial

from gateway.core.endpoints import SCRAPE, Json
from gateway.core.errors import GatewayError, outcome_of
from gateway.core.turns import in_turns
from gateway.guard import QueryGuard
from gateway.outbound.call import all_or_none
from gateway.policy.filter import filter_page, scraped_elsewhere
from gateway.query import PageQuery
from gateway.reader.passages import DEFAULT_CHARACTERS, best_passages
from gateway.reader.read import Read
from gateway.reader.sources import Fetched, PageSources
from gateway.request import Request
from gateway.result import Origin, Page
from gateway.upstream.resolver import Resolver

MAX_PARALLEL_READS = 20


class Reader:
    """Its methods raise GatewayError."""

    def __init__(self, sources: PageSources, resolver: Resolver) -> None:
        self._sources = sources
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
                fetched = await self._sources.fetch(read, replace(query, url=url))
                if query.question:
                    # Choosing passages copies the text.
                    read.request.memory.take(2 * fetched.size)
                page = await in_turns(partial(_filtered, read, query, fetched), fetched.size)
        except GatewayError as error:
            read.step.outcome = error.code
            raise
        finally:
            read.step.ended = time.monotonic()
        read.step.outcome = "ok"
        return page


def read_slots() -> asyncio.Semaphore:
    """Return the limit on how many of one request's pages are read at once."""
    return asyncio.Semaphore(MAX_PARALLEL_READS)


def begin_read(request: Request, query: PageQuery) -> Read:
    step = request.begin(SCRAPE, [query.url])
    step.narrowed = query.narrowing is not None
    policy = request.client.policy.for_endpoint(SCRAPE).narrowed(query.narrowing)
    return Read(request, step, query.url, policy)


def excerpt(blocks: Json, query: PageQuery) -> tuple[Json, int | None]:
    """Cut a page's text to the part that was asked for. Also return where any rest starts."""
    blocks, start, next_index = dict(blocks), query.start, None
    for name in ("text", "markdown"):
        if type(text := blocks.get(name)) is not str:
            continue
        if query.question:
            limit = query.max_characters or DEFAULT_CHARACTERS
            blocks[name] = best_passages(text[start:], query.question, limit)
        else:
            end = start + (query.max_characters or len(text))
            blocks[name] = text[start:end]
            next_index = end if end < len(text) else next_index
    return blocks, next_index


def _filtered(read: Read, query: PageQuery, fetched: Fetched) -> Page:
    policy, step, url = read.policy, read.step, fetched.url
    if elsewhere := scraped_elsewhere(fetched.blocks, policy):
        raise read.refusal(*elsewhere)
    filtered = filter_page(url, fetched.blocks, policy)
    step.decisions.append(filtered.decisions)
    if reported := read.request.client.policy.reported.get(SCRAPE):
        step.report(reported, read.verdicts, [filter_page(url, filtered.reply, reported)])
    blocks, next_index = excerpt(filtered.reply, query)
    changed = policy.restricted or policy.max_results or query.question or next_index
    origin = Origin([fetched.provider], not changed and fetched.provider == "serper")
    return Page(url, blocks, filtered.decisions, origin, next_index)
