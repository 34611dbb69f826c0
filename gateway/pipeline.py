"""A search's whole story, for every front door and provider: admit, fetch, filter, record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from gateway.config.snapshot import Client, Snapshot
from gateway.endpoints import DEFAULT_NUM, RESOLVE, SCRAPE, SearchRequest
from gateway.errors import GatewayError, denied
from gateway.observe.record import Record, Refusal
from gateway.policy.filter import Filtered, filter_reply, scraped_elsewhere
from gateway.policy.judge import OPAQUE, Verdict, closed
from gateway.policy.policy import EndpointPolicy
from gateway.replays import Replays, replay_key
from gateway.state.limits import Limits
from gateway.summary import as_it_came, summarize
from gateway.upstream.fusion import fuse
from gateway.upstream.model import Errand, Pages, Route
from gateway.upstream.resolver import Resolver
from gateway.upstream.router import Router


@dataclass(slots=True)
class Call:
    """An authenticated request. It keeps this snapshot to the end, whatever is reloaded."""

    snapshot: Snapshot
    client: Client
    errand: Errand


@dataclass(slots=True)
class Answer:
    body: bytes
    """Filtered JSON in Serper's shape: an array for a batch."""
    removed: Sequence[tuple[Any, Verdict]] = ()
    """The first search's refused rows, for an operator's eyes. A replay has none."""


class Pipeline:
    def __init__(
        self, limits: Limits, replays: Replays, router: Router, resolver: Resolver
    ) -> None:
        self._limits = limits
        self._replays = replays
        self._router = router
        self._resolver = resolver

    async def search(self, call: Call, request: SearchRequest) -> Answer:
        """Raises GatewayError."""
        record, quota, count = call.errand.record, call.client.quota, len(request.items)
        if call.snapshot.server.log_queries:
            record.query = "\n".join(str(i.get("q", i.get("url", ""))) for i in request.items)
        terms = call.client.policy.for_endpoint(request.endpoint)

        second = await self._limits.take(quota, count)
        key = replay_key(request, call.errand)
        if not call.errand.fresh and (body := self._replays.play(key, record)):
            return Answer(body)
        try:
            return await self._answer(call, request, terms, key)
        except GatewayError:
            if not record.billable:
                self._limits.give_back(quota, count, second, minute_too=not record.attempts)
            raise

    async def _answer(
        self, call: Call, request: SearchRequest, terms: EndpointPolicy, key: bytes
    ) -> Answer:
        errand, route = call.errand, call.snapshot.routes[request.endpoint]
        if terms.restricted:
            _strip_queries(request)
            if request.endpoint.fetches_url:
                await self._check_urls(request, terms, route, errand)

        pages, failures = await self._router.fetch(route, request, terms.steering, errand)
        results = _filter(pages, request, terms, route)
        opaque = [link for result in results for link in result.opaque]
        if opaque and request.endpoint is not RESOLVE:
            pages = await self._resolver.clear(pages, opaque, errand)
            results = _filter(pages, request, terms, route)
        if request.endpoint is SCRAPE:
            for (page,) in pages:
                if verdict := scraped_elsewhere(page.reply, terms):
                    raise _refuse_url(errand.record, verdict)

        _record(errand.record, results)
        if reported := call.client.policy.reported.get(request.endpoint):
            _report(errand.record, request, results, reported)
        always_named = route.fuse or not call.snapshot.serper_only
        for result, item, own in zip(results, request.items, pages, strict=True):
            if route.fuse or not as_it_came(terms, own):
                summarize(result, request.endpoint, item, own if always_named else (), failures)

        body = orjson.dumps([r.reply for r in results] if request.batch else results[0].reply)
        source = pages[0][0].stored_as
        if source and len(pages) == len(pages[0]) == 1 and not (opaque or failures):
            self._replays.keep(key, source, errand.record, body)
        return Answer(body, results[0].removed)

    async def _check_urls(
        self, request: SearchRequest, terms: EndpointPolicy, route: Route, errand: Errand
    ) -> None:
        """Before any transport. An opaque URL is replaced by the real one, which is judged."""
        opaque = [item["url"] for item in request.items if terms.pages.link(item["url"]) is OPAQUE]
        if opaque and route.upstreams:
            real = await self._resolver.resolve(route.upstreams[0], opaque, errand)
            for item in request.items:
                item["url"] = real.get(item["url"], item["url"])
        for item in request.items:
            if not (verdict := terms.pages.link(item["url"])).allowed:
                raise _refuse_url(errand.record, verdict)


def _strip_queries(request: SearchRequest) -> None:
    for item in request.items:
        if "q" in item:
            item["q"] = item["q"].strip()


def _filter(
    pages: Pages, request: SearchRequest, terms: EndpointPolicy, route: Route
) -> list[Filtered]:
    endpoint, results = request.endpoint, []
    for item, own in zip(request.items, pages, strict=True):
        if len(own) == 1 and not route.fuse:
            reply, num = own[0].reply, own[0].num
        else:
            reply, num = fuse([page.reply for page in own], endpoint), item.get("num", DEFAULT_NUM)
        results.append(filter_reply(reply, endpoint, terms, request.limit or num))
    return results


def _record(record: Record, results: list[Filtered]) -> None:
    refusals = []
    for result in results:
        record.delivered += result.delivered
        record.filtered += result.filtered
        record.unresolved += result.unresolved
        refusals += result.refusals
    record.refused = _distinct(refusals)


def _report(
    record: Record, request: SearchRequest, results: list[Filtered], terms: EndpointPolicy
) -> None:
    """Note what a policy in report mode would have taken from what is being delivered."""
    endpoint = request.endpoint
    verdicts = [v for r in results for v in filter_reply(r.reply, endpoint, terms).refusals]
    if endpoint.fetches_url:
        verdicts += (terms.pages.link(item["url"]) for item in request.items)
    if not terms.permitted:
        verdicts.append(closed(endpoint))
    record.would_refuse = _distinct(verdicts)


def _distinct(verdicts: Sequence[Verdict]) -> list[Refusal]:
    return list({(v.host, v.reason): None for v in verdicts if not v.allowed})


def _refuse_url(record: Record, verdict: Verdict) -> GatewayError:
    record.refused = _distinct([verdict])
    # The rule is for the audit log. A caller learns only what it can do something about.
    if verdict.host:
        return denied("url is not a source that the policy allows")
    return denied(f"url cannot be checked: {verdict.reason}")
