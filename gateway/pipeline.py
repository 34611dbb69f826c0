"""A search's whole story, for every front door and provider: admit, fetch, filter, record."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.config.snapshot import Client, Snapshot
from gateway.endpoints import DEFAULT_NUM, RESOLVE, SCRAPE, Json, SearchRequest
from gateway.errors import GatewayError
from gateway.observe.record import Record, Refusal
from gateway.policy.filter import Filtered, filter_reply, scraped_elsewhere
from gateway.policy.judge import OPAQUE, Verdict, closed
from gateway.policy.policy import Terms
from gateway.state.limits import Limits
from gateway.upstream.fusion import fuse
from gateway.upstream.model import Errand, Page, Route
from gateway.upstream.resolver import Resolver
from gateway.upstream.router import Fetched, Router


@dataclass(slots=True)
class Call:
    """An authenticated request. It keeps this snapshot to the end, whatever is reloaded."""

    snapshot: Snapshot
    client: Client
    errand: Errand


class Pipeline:
    def __init__(self, limits: Limits, router: Router, resolver: Resolver) -> None:
        self._limits = limits
        self._router = router
        self._resolver = resolver

    async def search(self, call: Call, request: SearchRequest) -> list[Filtered]:
        """One result per item of the request. Raises GatewayError."""
        record, quota, count = call.errand.record, call.client.quota, len(request.items)
        if call.snapshot.server.log_queries:
            record.query = "\n".join(str(i.get("q", i.get("url", ""))) for i in request.items)
        terms = call.client.policy.terms[request.endpoint]
        if not terms.permitted:
            raise _denied(closed(request.endpoint).reason)

        second = await self._limits.take(quota, count)
        try:
            return await self._answer(call, request, terms)
        except GatewayError:
            if not record.billable:
                self._limits.give_back(quota, count, second, minute_too=not record.attempts)
            raise

    async def _answer(self, call: Call, request: SearchRequest, terms: Terms) -> list[Filtered]:
        errand, route = call.errand, call.snapshot.routes[request.endpoint]
        if terms.restricted:
            request = await self._check(request, terms, route, errand)

        fetched = await self._router.fetch(route, request, terms.steering, errand)
        results = _filter(fetched.pages, request, terms, route)
        opaque = [link for result in results for link in result.opaque]
        if opaque and request.endpoint is not RESOLVE:
            fetched.pages = await self._resolver.clear(fetched.pages, opaque, errand)
            results = _filter(fetched.pages, request, terms, route)
        if request.endpoint is SCRAPE:
            for page in fetched.pages:
                if verdict := scraped_elsewhere(page.reply, terms):
                    raise _refuse_url(errand.record, verdict)

        _record(errand.record, results)
        if reported := call.client.policy.reported.get(request.endpoint):
            _report(errand.record, request, results, reported)
        _annotate(results, request, terms, fetched, route, call.snapshot)
        return results

    async def _check(
        self, request: SearchRequest, terms: Terms, route: Route, errand: Errand
    ) -> SearchRequest:
        """The request as it may be sent: queries stripped, and each URL to fetch passed."""
        items = [{**i, "q": i["q"].strip()} if "q" in i else i for i in request.items]
        if request.endpoint.fetches_url:
            opaque = [item["url"] for item in items if terms.pages.link(item["url"]) is OPAQUE]
            if opaque and route.upstreams:
                real = await self._resolver.resolve(route.upstreams[0], opaque, errand)
                items = [{**item, "url": real.get(item["url"], item["url"])} for item in items]
            for item in items:
                if not (verdict := terms.pages.link(item["url"])).allowed:
                    raise _refuse_url(errand.record, verdict)
        return SearchRequest(request.endpoint, items, request.batch, request.limit)


def _filter(
    pages: list[Page], request: SearchRequest, terms: Terms, route: Route
) -> list[Filtered]:
    endpoint, results = request.endpoint, []
    for item, own in zip(request.items, _by_item(pages, request), strict=True):
        if len(own) == 1 and not route.fuse:
            reply, num = own[0].reply, own[0].num
        else:
            reply, num = fuse([page.reply for page in own], endpoint), item.get("num", DEFAULT_NUM)
        results.append(filter_reply(reply, endpoint, terms, request.limit or num))
    return results


def _by_item(pages: list[Page], request: SearchRequest) -> list[list[Page]]:
    grouped: list[list[Page]] = [[] for _ in request.items]
    for page in pages:
        grouped[page.item].append(page)
    return grouped


def _record(record: Record, results: list[Filtered]) -> None:
    for result in results:
        record.delivered += result.delivered
        record.filtered += result.filtered
        record.unresolved += result.unresolved
    record.refused = _distinct([verdict for result in results for verdict in result.refusals])


def _report(record: Record, request: SearchRequest, results: list[Filtered], terms: Terms) -> None:
    """Note what a policy in report mode would have taken from what is being delivered."""
    endpoint = request.endpoint
    verdicts = [v for r in results for v in filter_reply(r.reply, endpoint, terms).refusals]
    if endpoint.fetches_url:
        verdicts += (terms.pages.link(item["url"]) for item in request.items)
    if not terms.permitted:
        verdicts.append(closed(endpoint))
    record.would_refuse = _distinct(verdicts)


def _annotate(
    results: list[Filtered],
    request: SearchRequest,
    terms: Terms,
    fetched: Fetched,
    route: Route,
    snapshot: Snapshot,
) -> None:
    """Add the `gateway` object, unless the reply is Serper's own and nothing restricts it."""
    grouped = _by_item(fetched.pages, request)
    for result, item, pages in zip(results, request.items, grouped, strict=True):
        providers = ",".join(dict.fromkeys(page.upstream.provider.name for page in pages))
        if providers == "serper" and not (terms.restricted or terms.max_results or route.fuse):
            continue
        reply = result.reply
        if request.endpoint.rows:
            reply.setdefault(request.endpoint.rows, [])
        if "q" in item:
            echo = reply.get("searchParameters")
            echo = echo if isinstance(echo, dict) else {}
            reply["searchParameters"] = {**echo, "q": item["q"].strip()}
        summary: Json = {"total_results": result.delivered, "filtered": result.filtered}
        if result.unresolved:
            summary["unresolved"] = result.unresolved
        if route.fuse or not snapshot.serper_only:
            summary["provider"] = providers
        if ignored := sorted({name for page in pages for name in page.ignored}):
            summary["ignored"] = ignored
        if fetched.failures:
            summary["failed"] = {name: error.code for name, error in fetched.failures.items()}
        reply["gateway"] = summary


def _distinct(verdicts: Sequence[Verdict]) -> list[Refusal]:
    return list(dict.fromkeys((v.host, v.reason) for v in verdicts if not v.allowed))


def _denied(message: str) -> GatewayError:
    return GatewayError(403, "policy_denied", message)


def _refuse_url(record: Record, verdict: Verdict) -> GatewayError:
    record.refused = _distinct([verdict])
    # The rule is for the audit log. A caller learns only what it can do something about.
    if verdict.host:
        return _denied("url is not a source that the policy allows")
    return _denied(f"url cannot be checked: {verdict.reason}")
