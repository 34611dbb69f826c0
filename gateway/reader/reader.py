"""A read: check the URL, fetch the page by the reader or a scraper, filter it."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from copy import replace
from functools import partial
from typing import Any

from gateway.core.endpoints import RESOLVE, SCRAPE
from gateway.core.errors import GatewayError, outcome_of
from gateway.core.turns import in_turns
from gateway.guard import Screen
from gateway.policy.filter import filter_page, scraped_elsewhere
from gateway.query import PageRequest
from gateway.reader.excerpt import excerpt
from gateway.reader.sources import Fetched, PageSources
from gateway.reader.urls import UrlCheck
from gateway.report import report
from gateway.request import RequestContext
from gateway.result import Origin, Page
from gateway.upstream.resolver import Resolver

MAX_PARALLEL_READS = 20


class Reader:
    def __init__(self, sources: PageSources, resolver: Resolver) -> None:
        self._sources = sources
        self._resolver = resolver

    async def read(self, context: RequestContext, requests: Sequence[PageRequest]) -> list[Page]:
        """A page for each request. None is fetched unless all are allowed. Raises GatewayError."""
        checks, reads = await self._prepare(context, requests)
        for check in checks:
            await check.before_sending()
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(read()) for read in reads]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [task.result() for task in tasks]

    async def read_each(
        self, context: RequestContext, requests: Sequence[PageRequest]
    ) -> list[Page | GatewayError]:
        """A page or a failure for each request. Raises GatewayError if the caller may read none."""
        _, reads = await self._prepare(context, requests)
        return await asyncio.gather(*(outcome_of(read()) for read in reads))

    async def read_beside(
        self, context: RequestContext, request: PageRequest, deadline: float
    ) -> Page:
        """For a search, which has a deadline of its own for its pages. Raises GatewayError."""
        return await self._read(context, request, self._begin(context, request, deadline))

    async def _prepare(
        self, context: RequestContext, requests: Sequence[PageRequest]
    ) -> tuple[list[UrlCheck], list[Callable[[], Coroutine[Any, Any, Page]]]]:
        """Each request's check, and a function that reads it when a slot is free."""
        requests = await Screen(context).pages(requests)
        checks = [self._begin(context, request, None) for request in requests]
        slots = asyncio.Semaphore(MAX_PARALLEL_READS)

        async def read(request: PageRequest, check: UrlCheck) -> Page:
            async with slots:
                return await self._read(context, request, check)

        return checks, [partial(read, *pair) for pair in zip(requests, checks, strict=True)]

    def _begin(
        self, context: RequestContext, request: PageRequest, deadline: float | None
    ) -> UrlCheck:
        step = context.begin(SCRAPE, [request.url])
        step.deadline, step.beside = min(step.deadline, deadline or step.deadline), bool(deadline)
        step.narrowed = request.narrowing is not None
        policy = context.client.policy.for_endpoint(SCRAPE).narrowed(request.narrowing)
        return UrlCheck(request.url, policy, step, context.routes[SCRAPE].reader_at is not None)

    async def _read(self, context: RequestContext, request: PageRequest, check: UrlCheck) -> Page:
        step = check.step
        try:
            url = await check.real_url(self._resolver, context.routes[RESOLVE])
            fetched = await self._sources.fetch(replace(request, url=url), check, context)
            if request.question:
                # Choosing passages copies the text.
                context.caller.memory.take(2 * fetched.size)
            page = await in_turns(partial(_deliver, context, request, check, fetched), fetched.size)
        except GatewayError as error:
            step.outcome = error.code
            raise
        finally:
            step.ended = time.monotonic()
        step.outcome = "ok"
        return page


def _deliver(
    context: RequestContext, request: PageRequest, check: UrlCheck, fetched: Fetched
) -> Page:
    policy, step, url = check.policy, check.step, fetched.url
    if elsewhere := scraped_elsewhere(fetched.blocks, policy):
        raise check.refusal(*elsewhere)
    filtered = filter_page(url, fetched.blocks, policy)
    blocks, decisions = filtered.reply, filtered.decisions
    step.decisions.append(decisions)
    if reported := context.client.policy.reported.get(SCRAPE):
        report(step, reported, check.judged, [filter_page(url, blocks, reported)])
    blocks, next_index = excerpt(blocks, request)
    changed = policy.restricted or policy.max_results or request.question or next_index
    origin = Origin([fetched.provider], not changed and fetched.provider == "serper")
    return Page(url, blocks, decisions, origin, next_index)
