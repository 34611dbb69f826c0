"""Who reads a page: the gateway's own reader and any scrapers, in the route's order."""

import json
from copy import replace

from gateway.config.routes import Route, Upstream
from gateway.config.snapshot import Snapshot
from gateway.core.endpoints import SCRAPE, Json
from gateway.core.errors import GatewayError, NoMemory
from gateway.policy.links import Links, may_hold_links
from gateway.policy.policy import EndpointPolicy
from gateway.providers.base import Unsupported
from gateway.query import PageQuery, Query
from gateway.reader.failures import PageError
from gateway.reader.hops import NAME
from gateway.reader.read import Read
from gateway.reader.values import Fetched
from gateway.reader.walk import PageWalker
from gateway.request import Request
from gateway.upstream.lookup import ReplyLookup
from gateway.upstream.replies import Replies
from gateway.upstream.router import Router


def may_scrape(route: Route, policy: EndpointPolicy) -> bool:
    """Say whether this route's vendors may fetch pages for a caller under this policy.

    A vendor follows redirects unseen, so under domain rules only the operator can allow it.
    """
    return route.named or not policy.pages.has_rules


def gives_page_text(request: Request, query: Query, upstream: Upstream) -> bool:
    """Say whether to ask a search provider for its rows' pages, which it would scrape."""
    route, policy = request.routes[SCRAPE], request.client.policy.enforced[SCRAPE]
    if route.named:
        return any(each.name == upstream.name for each in route.upstreams)
    return may_scrape(route, policy.narrowed(query.narrowing))


class PageSources:
    def __init__(self, walker: PageWalker, router: Router, lookup: ReplyLookup) -> None:
        self._walker = walker
        self._router = router
        self._lookup = lookup

    async def fetch(self, read: Read, query: PageQuery) -> Fetched:
        route = read.request.routes[SCRAPE]
        scrapers = route.upstreams if may_scrape(route, read.policy) else ()
        if route.reader_at is None:
            if not scrapers:
                raise _nobody_reads(route, read.request.snapshot)
            return await self._scrape(read, query, route)

        before = replace(route, upstreams=scrapers[: route.reader_at])
        after = replace(route, upstreams=scrapers[route.reader_at :])
        if before.upstreams and read.suits_scraper(query.url):
            try:
                return await self._scrape(read, query, before)
            except NoMemory:
                raise
            except GatewayError:
                read.request.check_present()
        try:
            return await self._read(read, query)
        except PageError as error:
            if error.final or not (error.url and read.suits_scraper(error.url)):
                raise
            barred = error.code == "robots_denied" and not route.named
            if route.upstreams and (barred or not scrapers):
                error.message += f"; {_how_to_allow(route)}"
            if barred or not after.upstreams:
                raise
            query = replace(query, url=error.url)
        return await self._scrape(read, query, after)

    async def _read(self, read: Read, query: PageQuery) -> Fetched:
        read.step.upstream = NAME
        url, page = await self._walker.read(query.url, read, whole=query.whole)
        markdown = page.markdown or page.text
        claims = {name: urls if urls[1:] else urls[0] for name, urls in page.claims.items()}
        blocks: Json = {"text": page.text, "metadata": {"title": page.title} | claims, "credits": 0}
        if query.extras.get("includeMarkdown"):
            blocks["markdown"] = markdown
        if query.extras.get("includeLinks") and page.links:
            blocks["links"] = page.links.pages
        links = page.links
        # Plain text seldom has links, and those of the Markdown are then not its concern.
        if "markdown" not in blocks and not may_hold_links(page.text):
            links = Links([], [])
        return Fetched(url, blocks, NAME, len(page.text) + len(markdown), links)

    async def _scrape(self, read: Read, query: PageQuery, route: Route) -> Fetched:
        read.check_for_scraper(query.url)

        async def ask(upstream: Upstream) -> Replies:
            exchange = upstream.provider.plan_read(query)
            return await self._lookup.get(upstream, [exchange], read.request, read.step)

        ((reply,),), _ = await self._router.ask(route, read.request, read.step, ask)
        return Fetched(query.url, reply.blocks, reply.upstream.provider.name, reply.size)


def _nobody_reads(route: Route, snapshot: Snapshot) -> Unsupported:
    if route.upstreams:
        return Unsupported(f"the reader is turned off, and {_how_to_allow(route)}")
    could = any(each.provider.scrape_base_url for each in snapshot.upstreams.values())
    fix = "set scrape_base_url or reader.enabled" if could else "set reader.enabled"
    return Unsupported(f"nothing on this route serves /scrape; {fix}")


def _how_to_allow(route: Route) -> str:
    names = [NAME] * (route.reader_at is not None) + [each.name for each in route.upstreams]
    return f"no scraper may be tried unless the operator sets routes.scrape = {json.dumps(names)}"
