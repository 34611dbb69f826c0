"""Serper. The gateway's API is Serper's own, so requests and replies pass through."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import httpx

from gateway.core.endpoints import SCRAPE, Endpoint, Json
from gateway.core.turns import pause
from gateway.policy.query import Steering, compose, crowds_out_allow_set
from gateway.providers.base import X_API_KEY, Exchange, Problem, Provider, WrongShape, json_body
from gateway.providers.retry_after import whole_seconds
from gateway.providers.tbs import format_tbs
from gateway.query import Feature, PageQuery, Query


class Serper(Provider, frozen=True):
    def serves(self, endpoint: Endpoint) -> bool:
        return True

    def plan_search(
        self, queries: Sequence[Query], steerings: Sequence[Steering], model: str | None
    ) -> list[Exchange]:
        endpoint = queries[0].endpoint
        calls = [
            (index, _parameters(query, text))
            for index, query in enumerate(queries)
            for text in compose(query.text, steerings[index])
        ]
        # A batch is one call, unless it is sharded.
        groups = [calls] if len(calls) == len(queries) else [[call] for call in calls]
        exchanges = [_exchange(endpoint, group) for group in groups]
        for exchange in exchanges:
            if queries[0].vendor != self.name:
                exchange.ignored = tuple(queries[0].extras)
            if any(crowds_out_allow_set(queries[n].text, steerings[n]) for n in exchange.items):
                exchange.ignored += (Feature.STEERING,)
        return exchanges

    def plan_read(self, request: PageQuery) -> Exchange:
        return _exchange(SCRAPE, [(0, {**request.extras, "url": request.url})])


def _parameters(query: Query, text: str) -> Json:
    pause()
    given = {
        "q": text or None,
        "url": query.url,
        "num": query.count,
        "page": query.page,
        "gl": query.country,
        "hl": query.language,
        "tbs": query.dates and format_tbs(query.dates),
    }
    extras = query.extras if query.vendor == PROVIDER.name else {}
    if query.safe:
        # An upstream that ignored case might read the caller's `SAFE` instead.
        extras = {name: value for name, value in extras.items() if name.lower() != "safe"}
        given |= PROVIDER.safe_search
    return {**extras, **{name: value for name, value in given.items() if value is not None}}


def _exchange(endpoint: Endpoint, calls: list[tuple[int, Json]]) -> Exchange:
    pause()
    items, parameters = zip(*calls, strict=True)
    path = "/" if endpoint is SCRAPE else f"/{endpoint.name}"
    body = json_body(parameters if len(items) > 1 else parameters[0])
    return Exchange(endpoint, items, partial(_read, endpoint, len(items)), path, body)


def _read(endpoint: Endpoint, count: int, data: Any) -> list[Json]:
    # One search answered by an array of one is still that search's reply.
    replies = data if isinstance(data, list) else [data]
    if len(replies) != count:
        raise WrongShape("does not have one element per search")
    for reply in replies:
        if not isinstance(reply, dict) or not _has_shape(endpoint, reply):
            raise WrongShape(f"does not have the shape of /{endpoint.name}")
    return replies


def _has_shape(endpoint: Endpoint, reply: Json) -> bool:
    if endpoint is SCRAPE:
        return isinstance(reply.get("text", reply.get("markdown")), str)
    if endpoint.rows in reply:
        return isinstance(reply[endpoint.rows], list)
    # A page can lack its main list, but an error inside a 200 must not pass for an empty page.
    has_block = any(isinstance(block, dict | list) for block in reply.values())
    return (has_block or "url" in reply) and "message" not in reply and "error" not in reply


def _quirks(status: int, body: Json) -> Problem | None:
    if status == 400:
        message = str(body.get("message")).lower()
        if "not enough credits" in message:
            return Problem.CREDITS
        if "not allowed for free accounts" in message:
            return Problem.OPERATORS
    return None


def _reset_in(headers: httpx.Headers, now: float) -> float | None:
    reset = whole_seconds(headers.get("x-ratelimit-reset", ""))
    return None if reset is None else max(reset - now, 0)


PROVIDER = Serper(
    name="serper",
    safe_search={"safe": "active"},
    base_url="https://google.serper.dev",
    base_url_env="SERPER_BASE_URL",
    scrape_base_url="https://scrape.serper.dev",
    key_env="SERPER_API_KEY",
    auth=X_API_KEY,
    quirks=_quirks,
    reset_in=_reset_in,
)
