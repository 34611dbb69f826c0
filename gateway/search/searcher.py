"""A search: check it, fetch it, filter it."""

from collections.abc import Awaitable, Sequence
from copy import replace
from functools import partial

from gateway.config.routes import Replies, Route, Upstream, size_of
from gateway.core.endpoints import RESOLVE, Endpoint
from gateway.core.turns import in_turns
from gateway.guard import Screen
from gateway.policy.decisions import Filtered
from gateway.policy.filter import filter_reply
from gateway.policy.policy import EndpointPolicy
from gateway.query import DEFAULT_COUNT, Query
from gateway.reader.reader import Reader
from gateway.reader.sources import gives_page_text
from gateway.reader.urls import UrlCheck
from gateway.report import report
from gateway.request import RequestContext
from gateway.result import Result
from gateway.search.fusion import fuse
from gateway.search.origin import origin_of
from gateway.search.pages import add_pages
from gateway.search.steering import SteeredSearch
from gateway.step import Step
from gateway.upstream.resolver import Resolver
from gateway.upstream.router import Router


class Searcher:
    def __init__(
        self, router: Router, upstreams: SteeredSearch, resolver: Resolver, reader: Reader
    ) -> None:
        self._router = router
        self._upstreams = upstreams
        self._resolver = resolver
        self._reader = reader

    async def search(self, context: RequestContext, queries: Sequence[Query]) -> list[Result]:
        """A result for each query. They share an endpoint. Raises GatewayError."""
        endpoint, queries = queries[0].endpoint, await Screen(context).queries(queries)
        if context.client.policy.safe_search:
            queries = [replace(query, safe=True) for query in queries]
        step = context.begin(endpoint, [query.text or query.url or "" for query in queries])
        policy, route = (
            context.client.policy.for_endpoint(endpoint),
            context.routes[endpoint],
        )
        if policy.restricted:
            queries = [
                q if q.text == (t := q.text.strip()) else replace(q, text=t) for q in queries
            ]
        if endpoint.fetches_url:
            queries = [await self._checked(query, policy, context, step) for query in queries]
        policies = [policy.narrowed(query.narrowing) for query in queries]
        step.narrowed = any(query.narrowing for query in queries)

        def ask(upstream: Upstream) -> Awaitable[Replies]:
            sent = [
                replace(each, read_pages=0)
                if each.read_pages and not gives_page_text(context, each, upstream)
                else each
                for each in queries
            ]
            return self._upstreams.ask(sent, [each.steering for each in policies], step, upstream)

        replies, failed = await self._router.ask(route, step, ask)

        judge, size = partial(_filter, queries, policies, route), size_of(replies)
        filtered = await in_turns(partial(judge, replies), size)
        # A reply with no main list is the answer of /resolve itself.
        if endpoint.rows and (opaque := [link for each in filtered for link in each.opaque]):
            replies = await self._resolver.clear(replies, opaque, step, policy)
            filtered = await in_turns(partial(judge, replies), size)
        step.decisions = [each.decisions for each in filtered]

        if reported := context.client.policy.reported.get(endpoint):
            again = map(partial(_as_if, endpoint, reported), filtered)
            urls = [query.url for query in queries if query.url]
            await in_turns(partial(report, step, reported, urls, again), size)
        results = [
            Result(query, kept.reply, kept.decisions, origin_of(query, own, applied, route, failed))
            for query, kept, own, applied in zip(queries, filtered, replies, policies, strict=True)
        ]
        if any(query.read_pages for query in queries):
            await add_pages(self._reader, context, results)
        return results

    async def _checked(
        self, query: Query, policy: EndpointPolicy, context: RequestContext, step: Step
    ) -> Query:
        """For a search by an image's URL, which the upstream will fetch."""
        check = UrlCheck(query.url or "", policy, step, followed=False)
        url = await check.real_url(self._resolver, context.routes[RESOLVE])
        check.for_scraper(url)
        return replace(query, url=url)


def _as_if(endpoint: Endpoint, policy: EndpointPolicy, delivered: Filtered) -> Filtered:
    return filter_reply(delivered.reply, endpoint, policy)


def _filter(
    queries: Sequence[Query], policies: Sequence[EndpointPolicy], route: Route, replies: Replies
) -> list[Filtered]:
    filtered = []
    for query, policy, own in zip(queries, policies, replies, strict=True):
        if len(own) == 1 and not route.fuse:
            blocks, limit = own[0].blocks, own[0].exchange.limit
        else:
            blocks = fuse([reply.blocks for reply in own], query.endpoint)
            limit = query.count or DEFAULT_COUNT
        filtered.append(filter_reply(blocks, query.endpoint, policy, query.limit or limit))
    return filtered
