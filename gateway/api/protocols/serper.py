"""Serper's API."""

import time
from collections.abc import Callable
from functools import partial

from starlette.responses import Response
from starlette.types import Scope

from gateway.api.access import presented_key
from gateway.api.base_urls import wrong_base_url
from gateway.api.messages import header, json_response, parameters, parse_json
from gateway.api.protocol import Operation, Protocol
from gateway.api.protocols.serper_fields import (
    FEATURES,
    parse_items,
    schema_of,
    to_page_request,
    to_query,
)
from gateway.config.snapshot import Snapshot
from gateway.core.endpoints import ENDPOINTS, SCRAPE, Endpoint, Json
from gateway.core.turns import in_turns
from gateway.limits.quota import DAY, MINUTE
from gateway.query import Feature
from gateway.request import Request
from gateway.result import Page, Result
from gateway.runtime import Gateway

UNLIMITED = 1_000_000_000
"""Clients compare Serper's `balance` and `rateLimit` with numbers, so no limit is a big one."""


async def search(endpoint: Endpoint, gateway: Gateway, request: Request) -> Response:
    queries, batch = await _parse(endpoint, partial(to_query, endpoint), request)
    results = await gateway.searcher.search(request, queries)
    replies = [render_result(result, request.snapshot) for result in results]
    return json_response(replies if batch else replies[0])


async def scrape(gateway: Gateway, request: Request) -> Response:
    queries, batch = await _parse(SCRAPE, to_page_request, request)
    pages = await gateway.reader.read(request, queries)
    replies = [render_page(page, request.snapshot) for page in pages]
    return json_response(replies if batch else replies[0])


async def account(gateway: Gateway, request: Request) -> Response:
    """Show the caller's own allowance. The operator's balance is never asked for."""
    quota, team = request.client.quota, request.client.team
    used = await gateway.limits.used_today(quota)
    left = UNLIMITED if quota.per_day is None else quota.per_day - used
    if team and team.quota.per_day:
        left = min(left, team.quota.per_day - await gateway.limits.used_today(team.quota))
    return json_response(
        {
            "balance": max(left, 0),
            "rateLimit": -(-quota.per_minute // MINUTE) if quota.per_minute else UNLIMITED,
            "gateway": {
                "client": request.client.name,
                "policy": request.client.policy.name,
                "requests_per_minute": quota.per_minute,
                "requests_per_day": quota.per_day,
                "used_today": used,
                "resets_in_seconds": DAY - int(time.time()) % DAY,
            },
        }
    )


async def _parse[T](
    endpoint: Endpoint, convert: Callable[[Json], T], request: Request
) -> tuple[list[T], bool]:
    """Return the request's items, and whether they came as an array."""
    body = request.body
    given = parse_json(body)
    if isinstance(given, dict) and "query" in given and not ("q" in given or "url" in given):
        raise wrong_base_url("/tavily", "/exa", "/perplexity")
    parse = partial(parse_items, endpoint, convert, given, parameters(request.query_string))
    items = await in_turns(parse, len(body))
    if len(items) > 1:
        await request.count(len(items))
    return items, isinstance(given, list)


def render_result(result: Result, snapshot: Snapshot) -> Json:
    reply, query = _with_summary(result, snapshot), result.query
    if not result.origin.verbatim:
        if query.endpoint.rows:
            reply.setdefault(query.endpoint.rows, [])
        if query.redacted:
            reply["gateway"]["redacted"] = query.redacted
        if query.text:
            # The upstream echoes the steered query.
            given = reply.get("searchParameters")
            echo = given if type(given) is dict else {}
            reply["searchParameters"] = {**echo, "q": query.text.strip()}
    return reply


def render_page(page: Page, snapshot: Snapshot) -> Json:
    reply = _with_summary(page, snapshot)
    if not page.origin.verbatim:
        reply["gateway"]["final_url"] = page.url
    if page.next_index:
        reply["gateway"]["next_index"] = page.next_index
    return reply


def _with_summary(page: Page | Result, snapshot: Snapshot) -> Json:
    origin, decisions = page.origin, page.decisions
    if origin.verbatim:
        return page.blocks
    summary: Json = {"total_results": decisions.delivered, "filtered": decisions.filtered}
    if decisions.unresolved:
        summary["unresolved"] = decisions.unresolved
    if decisions.by_breadcrumb:
        summary["by_breadcrumb"] = decisions.by_breadcrumb
    if origin.fused or not snapshot.serper_only:
        summary["provider"] = ",".join(origin.providers)
    if ignored := set(origin.ignored):
        if Feature.STEERING in ignored:
            summary["unsteered"] = "the query is too long to be aimed at the allowed sources"
        if ignored := ignored - {Feature.STEERING}:
            summary["ignored"] = sorted({FEATURES.get(name, str(name)) for name in ignored})
    if origin.failed:
        summary["failed"] = origin.failed
    return {**page.blocks, "gateway": summary}


def _key(scope: Scope) -> str:
    if b"format=json" in scope["query_string"].split(b"&"):
        raise wrong_base_url("/searxng")
    if not (key := presented_key(scope)) and header(scope, b"x-subscription-token"):
        raise wrong_base_url("/brave/res/v1/web/search")
    return key


_METHODS = ("GET", "POST")
PROTOCOL = Protocol(
    [
        *(
            Operation(
                f"/{name}", name, partial(search, endpoint), _METHODS, form=schema_of(endpoint)
            )
            for name, endpoint in ENDPOINTS.items()
            if endpoint is not SCRAPE
        ),
        *(
            Operation(path, SCRAPE.name, scrape, _METHODS, form=schema_of(SCRAPE))
            for path in ("/scrape", "/")
        ),
        Operation("/account", "account", account, _METHODS, counted=False),
    ],
    key=_key,
)
