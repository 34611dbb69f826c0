"""Who reads a page: the gateway's own reader and any scrapers, in the route's order."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from gateway.bounds.turns import in_turns
from gateway.config.snapshot import Snapshot
from gateway.endpoints import SCRAPE, Json
from gateway.errors import GatewayError, NoMemory
from gateway.model.query import PageRequest
from gateway.pipeline.context import RequestContext
from gateway.pipeline.urls import UrlCheck
from gateway.policy.markdown import links_in
from gateway.providers.base import Unsupported
from gateway.reader.failures import PageError
from gateway.reader.hops import NAME
from gateway.reader.walk import PageWalker
from gateway.upstream.lookup import ReplyLookup
from gateway.upstream.model import Replies, Route, Upstream
from gateway.upstream.router import Router


class Fetched(NamedTuple):
    url: str
    """The last one that is known."""
    blocks: Json
    provider: str
    size: int


class PageSources:
    def __init__(self, walker: PageWalker, router: Router, lookup: ReplyLookup) -> None:
        self._walker = walker
        self._router = router
        self._lookup = lookup

    async def fetch(
        self, request: PageRequest, check: UrlCheck, context: RequestContext
    ) -> Fetched:
        snapshot, route = context.snapshot, context.routes[SCRAPE]
        if route.reader_at is None:
            if not route.upstreams:
                could = any(u.provider.scrape_base_url for u in snapshot.upstreams.values())
                fix = "set scrape_base_url or reader.enabled" if could else "set reader.enabled"
                raise Unsupported(f"nothing on this route serves /scrape; {fix}")
            return await self._scrape(request, check, route)

        before = replace(route, upstreams=route.upstreams[: route.reader_at])
        after = replace(route, upstreams=route.upstreams[route.reader_at :])
        scrapable = check.suits_scraper(request.url)
        if before.upstreams and scrapable:
            try:
                return await self._scrape(request, check, before)
            except NoMemory:
                raise
            except GatewayError:
                check.step.caller.check_present()
        try:
            if not (after.upstreams and scrapable) or self._walker.dialer.gets_out():
                return await self._read(request, check, snapshot)
        except PageError as error:
            if error.final or not (
                after.upstreams and error.url and check.suits_scraper(error.url)
            ):
                raise
            request = structs.replace(request, url=error.url)
        return await self._scrape(request, check, after)

    async def _read(self, request: PageRequest, check: UrlCheck, snapshot: Snapshot) -> Fetched:
        check.step.upstream = NAME
        url, page = await self._walker.read(
            request.url, check.hop, check.may_dial, snapshot.reader, check.step
        )
        text, markdown = page["text"], page.get("markdown") or page["text"]
        metadata = {"title": page["title"]} | (
            {"og:url": page["claimed"]} if page.get("claimed") else {}
        )
        blocks: Json = {"text": text, "metadata": metadata, "credits": 0}
        if request.extras.get("includeMarkdown"):
            blocks["markdown"] = markdown
        if request.extras.get("includeLinks"):
            blocks["links"] = await in_turns(partial(links_in, markdown, url), len(markdown))
        return Fetched(url, blocks, NAME, len(text) + len(markdown))

    async def _scrape(self, request: PageRequest, check: UrlCheck, route: Route) -> Fetched:
        check.for_scraper(request.url)

        async def ask(upstream: Upstream) -> Replies:
            exchange = upstream.provider.plan_read(request)
            return await self._lookup.get(upstream, [exchange], check.step)

        ((reply,),), _ = await self._router.ask(route, check.step, ask)
        return Fetched(request.url, reply.blocks, reply.upstream.provider.name, reply.size)
