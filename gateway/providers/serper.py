"""Serper. Callers already speak its language, so requests and replies pass through."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import httpx

from gateway.endpoints import SCRAPE, Endpoint, Json, SearchRequest
from gateway.policy.query import Steering, compose
from gateway.providers.base import (
    X_API_KEY,
    Exchange,
    Problem,
    Provider,
    WrongShape,
    json_body,
)
from gateway.providers.retry_after import whole_seconds


class Serper(Provider):
    def serves(self, endpoint: Endpoint) -> bool:
        return True

    def plan(self, request: SearchRequest, steering: Steering, model: str | None) -> list[Exchange]:
        endpoint = request.endpoint
        steered = steering.allow or steering.deny
        calls = [
            (index, {**item, "q": query} if steered else item)
            for index, item in enumerate(request.items)
            for query in compose(item.get("q", ""), steering)
        ]
        if request.batch and len(calls) == len(request.items):
            return [_exchange(endpoint, range(len(calls)), [item for _, item in calls])]
        return [_exchange(endpoint, (index,), item) for index, item in calls]


def _exchange(endpoint: Endpoint, items: Sequence[int], payload: Json | list[Json]) -> Exchange:
    read = partial(_read, endpoint, len(items) if isinstance(payload, list) else None)
    path = "/" if endpoint is SCRAPE else f"/{endpoint.name}"
    return Exchange(endpoint, items, read, path, json_body(payload))


def _read(endpoint: Endpoint, batch_size: int | None, data: Any) -> list[Json]:
    # One search answered by an array of one is still that search's reply.
    replies = data if isinstance(data, list) else [data]
    if len(replies) != (batch_size or 1):
        raise WrongShape("does not have one element per search")
    for reply in replies:
        if not isinstance(reply, dict) or not _is_answer(endpoint, reply):
            raise WrongShape(f"does not have the shape of /{endpoint.name}")
    return replies


def _is_answer(endpoint: Endpoint, reply: Json) -> bool:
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
    base_url="https://google.serper.dev",
    base_url_env="SERPER_BASE_URL",
    scrape_base_url="https://scrape.serper.dev",
    key_env="SERPER_API_KEY",
    auth=X_API_KEY,
    quirks=_quirks,
    reset_in=_reset_in,
)
