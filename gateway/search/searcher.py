"""A search: guard the query, steer it, fetch the replies, and filter them."""

from collections.abc import Awaitable, Sequence
from copy import replace
from functools import partial

from gateway.config.routes import Route, Upstream
from gateway.core.turns import in_turns
from gateway.guard import QueryGuard
from gateway.policy.decisions import Filtered
from gateway.policy.filter import filter_reply
from gateway.policy.policy import EndpointPolicy
from gateway.query import DEFAULT_COUNT, Query
from gateway.reader.read import Read
from gateway.reader.reader import Reader
from gateway.reader.sources import gives_page_text
from gateway.request import Request
from gateway.result import Origin, Result
from gateway.search.fusion import fuse
from gateway.search.pages import add_pages
from gateway.search.steering import SteeredSearch
from gateway.steps import Step
from gateway.upstream.replies import Replies, Reply, size_of
from gateway.upstream.resolver import Resolver
from gateway.upstream.router import Failed, Router


class Searcher:
    def __init__(
        self, router: Router, steered: SteeredSearch, resolver: Resolver, reader: Reader
    ) -> None:
        self._router = router
        self._steered = steered
        self._resolver = resolver
        self._reader = reader

    async def search(self, request: Request, queries: Sequence[Query]) -> list[Result]:
        """Return a result for each query. They share an endpoint. Raises GatewayError."""
        endpoint, queries = queries[0].endpoint, await QueryGuard(request).queries(queries)
        if request.client.policy.safe_search:
            queries = [replace(query, safe=True) for query in queries]
        step = request.begin(endpoint, [query.text or query.url or "" for query in queries])
        policy, route = request.client.policy.for_endpoint(endpoint), request.routes[endpoint]
        if policy.restricted:
            queries = [replace(query, text=query.text.strip()) for query in queries]
        if endpoint.fetches_url:
            queries = [await self._with_real_url(request, step, each, policy) for each in queries]
        policies = [policy.narrowed(query.narrowing) for query in queries]
        step.narrowed = any(query.narrowing for query in queries)

        def ask(upstream: Upstream) -> Awaitable[Replies]:
            sent = [_for_upstream(request, query, upstream) for query in queries]
            steerings = [each.steering for each in policies]
            return self._steered.ask(upstream, sent, steerings, request, step)

        replies, failed = await self._router.ask(route, request, step, ask)

        judge, size = partial(_filter, queries, policies, route), size_of(replies)
        filtered = await in_turns(partial(judge, replies), size)
        # A reply with no main list is the answer of /resolve itself.
        if endpoint.rows and (opaque := [link for each in filtered for link in each.opaque]):
            replies = await self._resolver.resolve_in(replies, opaque, request, step, policy)
            filtered = await in_turns(partial(judge, replies), size)
        step.decisions = [each.decisions for each in filtered]

        if reported := request.client.policy.reported.get(endpoint):
            again = (filter_reply(each.reply, endpoint, reported) for each in filtered)
            urls = [query.url for query in queries if query.url]
            await in_turns(partial(step.report, reported, urls, again), size)
        results = [
            Result(query, kept.reply, kept.decisions, _origin(query, own, applied, route, failed))
            for query, kept, own, applied in zip(queries, filtered, replies, policies, strict=True)
        ]
        if any(query.read_pages for query in queries):
            await add_pages(self._reader, request, results)
        return results

    async def _with_real_url(
        self, request: Request, step: Step, query: Query, policy: EndpointPolicy
    ) -> Query:
        """Judge the URL of an image to search by, which the upstream will fetch."""
        read = Read(request, step, query.url or "", policy)
        read.check_for_scraper(url := await read.real_url(self._resolver))
        return replace(query, url=url)


def _for_upstream(request: Request, query: Query, upstream: Upstream) -> Query:
    if query.read_pages and not gives_page_text(request, query, upstream):
        return replace(query, read_pages=0)
    return query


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


def _origin(
    query: Query, replies: Sequence[Reply], policy: EndpointPolicy, route: Route, failed: Failed
) -> Origin:
    providers = list({reply.upstream.provider.name: None for reply in replies})
    ignored = [feature for reply in replies for feature in reply.exchange.ignored]
    changed = policy.restricted or policy.max_results or route.fuse or query.redacted
    return Origin(providers, not changed and providers == ["serper"], route.fuse, ignored, failed)
