"""A read: check the URL, fetch the page, filter it."""

from collections.abc import Awaitable, Sequence
from dataclasses import replace
from functools import partial

from gateway.bounds.turns import in_turns
from gateway.endpoints import SCRAPE
from gateway.model.query import PageRequest
from gateway.model.result import Page
from gateway.model.step import Step
from gateway.pipeline.context import RequestContext
from gateway.pipeline.origin import origin_of
from gateway.pipeline.report import report
from gateway.pipeline.urls import allowed_urls, refuse_url
from gateway.policy.filter import Filtered, filter_page, scraped_elsewhere
from gateway.policy.policy import EndpointPolicy
from gateway.providers.base import Unsupported
from gateway.upstream.lookup import ReplyLookup
from gateway.upstream.model import Replies, Upstream, size_of
from gateway.upstream.resolver import Resolver
from gateway.upstream.router import Router


class Reader:
    def __init__(self, router: Router, lookup: ReplyLookup, resolver: Resolver) -> None:
        self._router = router
        self._lookup = lookup
        self._resolver = resolver

    async def read(self, context: RequestContext, requests: Sequence[PageRequest]) -> list[Page]:
        """A page for each request. Raises GatewayError."""
        urls = [request.url for request in requests]
        step = context.begin(SCRAPE, urls)
        policy, route = context.client.policy.for_endpoint(SCRAPE), context.snapshot.routes[SCRAPE]
        policies = [policy.narrowed(request.narrowing) for request in requests]
        urls = await allowed_urls(urls, policies, route, step, self._resolver)
        requests = [replace(request, url=url) for request, url in zip(requests, urls, strict=True)]
        if not route.upstreams:
            could = any(u.provider.scrape_base_url for u in context.snapshot.upstreams.values())
            raise Unsupported(f"no upstream serves /scrape{'; set scrape_base_url' * could}")

        replies, _ = await self._router.ask(route, step, partial(self._ask, requests, step))

        judge, size = partial(_filter, urls, policies, step), size_of(replies)
        filtered = await in_turns(partial(judge, replies), size)
        if opaque := [link for each in filtered for link in each.opaque]:
            replies = await self._resolver.clear(replies, opaque, step, policy)
            filtered = await in_turns(partial(judge, replies), size)
        step.decisions = [each.decisions for each in filtered]

        if reported := context.client.policy.reported.get(SCRAPE):
            again = (filter_page(u, f.reply, reported) for u, f in zip(urls, filtered, strict=True))
            await in_turns(partial(report, step, reported, urls, again), size)
        return [
            Page(url, kept.reply, kept.decisions, origin_of(own, applied, route, {}))
            for url, kept, own, applied in zip(urls, filtered, replies, policies, strict=True)
        ]

    def _ask(
        self, requests: Sequence[PageRequest], step: Step, upstream: Upstream
    ) -> Awaitable[Replies]:
        return self._lookup.get(upstream, upstream.provider.plan_read(requests), step)


def _filter(
    urls: Sequence[str], policies: Sequence[EndpointPolicy], step: Step, replies: Replies
) -> list[Filtered]:
    filtered = []
    for url, policy, (reply,) in zip(urls, policies, replies, strict=True):
        if verdict := scraped_elsewhere(reply.blocks, policy):
            raise refuse_url(url, verdict, step)
        filtered.append(filter_page(url, reply.blocks, policy))
    return filtered
