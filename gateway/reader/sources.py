"""Who reads a page: the gateway's own reader and any scrapers, in the route's order."""

import json
from copy import replace
from functools import partial
from typing import NamedTuple

from gateway.config.routes import Replies, Route, Upstream
from gateway.config.snapshot import Snapshot
from gateway.core.endpoints import SCRAPE, Json
from gateway.core.errors import GatewayError, NoMemory
from gateway.core.turns import in_turns
from gateway.policy.markdown import links_in
from gateway.policy.policy import EndpointPolicy
from gateway.providers.base import Unsupported
from gateway.query import PageRequest, Query
from gateway.reader.failures import PageError
from gateway.reader.hops import NAME
from gateway.reader.urls import UrlCheck
from gateway.reader.walk import PageWalker
from gateway.request import RequestContext
from gateway.upstream.lookup import ReplyLookup
from gateway.upstream.router import Router


class Fetched(NamedTuple):
    url: str
    """The last one that is known."""
    blocks: Json
    provider: str
    size: int


def may_scrape(route: Route, policy: EndpointPolicy) -> bool:
    """Say whether this route's vendors may fetch pages for a caller under this policy.

    A vendor follows redirects unseen, so under domain rules only the operator can allow it.
    """
    return route.named or not policy.pages.has_rules


def gives_page_text(context: RequestContext, query: Query, upstream: Upstream) -> bool:
    """Say whether to ask a search provider for its rows' pages, which it would scrape."""
    route, policy = context.routes[SCRAPE], context.client.policy.enforced[SCRAPE]
    if route.named:
        return any(each.name == upstream.name for each in route.upstreams)
    return may_scrape(route, policy.narrowed(query.narrowing))


def _how_to_allow(route: Route) -> str:
    names = [NAME] * (route.reader_at is not None) + [each.name for each in route.upstreams]
    return f"no scraper may be tried unless the operator sets routes.scrape = {json.dumps(names)}"


class PageSources:
    def __init__(self, walker: PageWalker, router: Router, lookup: ReplyLookup) -> None:
        self._walker = walker
        self._router = router
        self._lookup = lookup

    async def fetch(
        self, request: PageRequest, check: UrlCheck, context: RequestContext
    ) -> Fetched:
        snapshot, route = context.snapshot, context.routes[SCRAPE]
        scrapers = route.upstreams if may_scrape(route, check.policy) else ()
        withheld = _how_to_allow(route) if route.upstreams and not scrapers else ""
        if route.reader_at is None:
            if withheld:
                raise Unsupported(f"the reader is turned off, and {withheld}")
            if not scrapers:
                could = any(u.provider.scrape_base_url for u in snapshot.upstreams.values())
                fix = "set scrape_base_url or reader.enabled" if could else "set reader.enabled"
                raise Unsupported(f"nothing on this route serves /scrape; {fix}")
            return await self._scrape(request, check, route)

        before = replace(route, upstreams=scrapers[: route.reader_at])
        after = replace(route, upstreams=scrapers[route.reader_at :])
        if before.upstreams and check.suits_scraper(request.url):
            try:
                return await self._scrape(request, check, before)
            except NoMemory:
                raise
            except GatewayError:
                check.step.caller.check_present()
        try:
            return await self._read(request, check, snapshot)
        except PageError as error:
            if error.final or not (error.url and check.suits_scraper(error.url)):
                raise
            barred = error.code == "robots_denied" and not route.named
            if withheld or (barred and route.upstreams):
                error.message += f"; {_how_to_allow(route)}"
            if barred or not after.upstreams:
                raise
            request = replace(request, url=error.url)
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
