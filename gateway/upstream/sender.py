"""Sending one exchange to one upstream: pacing, the key, time limits, retries and health."""

import logging
import time
from functools import lru_cache, partial
from typing import Any

import httpx
import orjson

from gateway.endpoints import RESOLVE, SCRAPE, Endpoint, Json
from gateway.errors import GatewayError
from gateway.providers.base import Exchange, Problem, Provider, WrongShape
from gateway.server.process import keep_in_step
from gateway.upstream import failures
from gateway.upstream.failures import Blame, UpstreamError
from gateway.upstream.health import Health, HealthBoard
from gateway.upstream.model import Errand, Received, Upstream, credits_of, origin_of
from gateway.upstream.pacing import Pacer
from gateway.upstream.retry import with_retries
from gateway.upstream.transport import Transport, content

log = logging.getLogger(__name__)

# A shorter key is a placeholder, and scrubbing it would mangle ordinary words.
_MIN_SCRUBBED_KEY = 12
_parse_url = lru_cache(maxsize=256)(httpx.URL)


class Sender:
    def __init__(self, board: HealthBoard) -> None:
        self._board = board
        self._transport = Transport()
        self._unpaced = Pacer()

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def send(self, upstream: Upstream, exchange: Exchange, errand: Errand) -> Received:
        health, endpoint = self._board.of(upstream), exchange.endpoint
        health.trying(upstream)
        attempt = partial(self._attempt, upstream, health, exchange, errand)
        try:
            received = await with_retries(attempt, upstream, errand.deadline)
        except UpstreamError as error:
            # A page that will not load, or a slow /resolve, says nothing about searches.
            if error.blame is Blame.ACCOUNT or not (endpoint.fetches_url or endpoint is RESOLVE):
                health.failed(upstream, error)
            raise
        if endpoint is not RESOLVE:
            health.succeeded(upstream)
        for reply in received.replies:
            spent = credits_of(reply, endpoint)
            errand.record.credits += spent
            health.credits += spent
        return received

    async def _attempt(
        self, upstream: Upstream, health: Health, exchange: Exchange, errand: Errand
    ) -> Received:
        record = errand.record
        key = errand.caller_key if upstream.forwards_key else upstream.key
        request = _request(upstream, exchange, key, errand.via)
        if time.monotonic() >= errand.deadline:
            raise GatewayError(504, "upstream_timeout", "the request's deadline has passed")
        # /resolve has a rate limit of its own, and is slow enough to starve searches of turns.
        pacer = self._unpaced if exchange.endpoint is RESOLVE else health.pacer
        if not pacer.try_acquire():
            await pacer.acquire(record.client, errand.deadline)
        record.attempts += 1
        if log.isEnabledFor(logging.DEBUG):
            origin = origin_of(str(request.url))
            log.debug("request %s: calling %s at %s", record.id, upstream.name, origin)

        transport = upstream.provider.transport or self._transport
        started, billable = time.monotonic(), True
        left = errand.deadline - started
        request.extensions["seconds"] = max(min(upstream.timeout_seconds, left), 0)
        try:
            if pacer.active > 1:
                await keep_in_step()
            response = await transport.handle_async_request(request)
            billable = response.status_code < 300
        except httpx.RequestError as error:
            billable = not isinstance(error, httpx.ConnectError)
            raise health.counted(failures.from_transport(upstream, error)) from None
        finally:
            pacer.release()
            record.billable |= billable
            record.upstream_seconds += time.monotonic() - started
        try:
            received = _read(upstream, exchange, response, key)
        except UpstreamError as error:
            raise health.counted(error) from None
        health.attempts["ok"] += 1
        return received


def _request(upstream: Upstream, exchange: Exchange, key: str | None, via: str) -> httpx.Request:
    """Built from the snapshot and the checked parameters alone, never from the caller's headers."""
    provider, query, body = upstream.provider, exchange.query, exchange.body
    if key and provider.auth.in_query:
        query, key = {**(query or {}), provider.auth.name: key}, None
    base = upstream.scrape_base_url if exchange.endpoint is SCRAPE else upstream.base_url
    request = httpx.Request(
        "GET" if body is None else "POST",
        _parse_url(f"{base}{exchange.path}"),
        stream=httpx.ByteStream(body or b""),
        extensions={"query": query},
    )
    request.headers = _headers(provider, key, via, body is not None)
    return request


@lru_cache(maxsize=256)
def _headers(provider: Provider, key: str | None, via: str, has_body: bool) -> httpx.Headers:
    headers = httpx.Headers({**provider.headers, "via": via})
    if key:
        headers[provider.auth.name] = provider.auth.prefix + key
    if has_body:
        headers["content-type"] = "application/json"
    return headers


def _read(
    upstream: Upstream, exchange: Exchange, response: httpx.Response, key: str | None
) -> Received:
    body = content(response)
    if key and len(key) >= _MIN_SCRUBBED_KEY:
        body = body.replace(key.encode(), b"[key]")
        # The one header that reaches the caller verbatim.
        if response.status_code >= 300 and key in response.headers.get("retry-after", ""):
            del response.headers["retry-after"]
    try:
        data: Any = orjson.loads(body)
    except orjson.JSONDecodeError:
        if response.is_success:
            raise failures.bad_reply(upstream, "the reply is not JSON") from None
        data = None
    try:
        if diagnosis := upstream.provider.diagnose(response.status_code, data):
            if diagnosis.problem is not Problem.NO_HITS:
                raise failures.from_reply(upstream, response, data, diagnosis, key)
            body, data = b"{}", {}
        replies = exchange.read(data)
    except WrongShape as error:
        raise failures.bad_reply(upstream, f"the reply {error}") from None
    return Received(body, replies, _worth_keeping(exchange.endpoint, replies))


def _worth_keeping(endpoint: Endpoint, replies: list[Json]) -> bool:
    rows = endpoint.rows or "text"
    for reply in replies:
        if not reply.get(rows):
            return False
    # /resolve answers "not ready yet" with a 200.
    return endpoint is not RESOLVE
