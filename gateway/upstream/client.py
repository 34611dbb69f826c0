"""A call to one upstream: its key, its reply, its price, and what it shows of its health."""

import logging
from collections.abc import Awaitable
from functools import lru_cache, partial
from typing import Any
from urllib.parse import urlencode

import httpx

from gateway.config.routes import Upstream, origin_of
from gateway.core.errors import GatewayError
from gateway.core.money import from_dollars
from gateway.core.turns import in_turns
from gateway.outbound.call import Call, send
from gateway.outbound.caller import Caller
from gateway.outbound.flights import Flight
from gateway.outbound.incoming import Incoming
from gateway.providers.base import Exchange, Provider
from gateway.steps import Attempt, Step
from gateway.upstream.failures import Blame, UpstreamError, from_transport
from gateway.upstream.health import Health, HealthBoard
from gateway.upstream.replies import Received, credits_of, interpret

log = logging.getLogger(__name__)

MAX_REPLY_BYTES = 10_000_000
MAX_QUEUE_SECONDS = 10
_parse_url = lru_cache(maxsize=256)(httpx.URL)


class UpstreamClient:
    def __init__(self, transport: httpx.AsyncBaseTransport, board: HealthBoard) -> None:
        self._transport = transport
        self._board = board

    async def send(
        self,
        upstream: Upstream,
        exchange: Exchange,
        caller: Caller,
        step: Step,
        flight: Flight[Any] | None = None,
    ) -> Received:
        health, transport = self._board.of(upstream), upstream.provider.transport or self._transport
        health.trying(upstream)
        call = _UpstreamCall(transport, upstream, health, exchange, caller)
        try:
            received = await send(call, caller, step, flight)
        except UpstreamError as error:
            if exchange.endpoint.shows_health or error.blame is Blame.ACCOUNT:
                health.failed(upstream, error)
            raise
        # A free call can succeed on an account that has no credit.
        if exchange.endpoint.credits:
            health.succeeded(upstream)
        return received


class _UpstreamCall(Call[Received]):
    max_bytes = MAX_REPLY_BYTES
    paid = must_finish = True

    def __init__(
        self,
        transport: httpx.AsyncBaseTransport,
        upstream: Upstream,
        health: Health,
        exchange: Exchange,
        caller: Caller,
    ) -> None:
        self.name, self.seconds = upstream.name, upstream.timeout_seconds
        self.max_retries = upstream.max_retries
        self.retry_budget_seconds = upstream.retry_budget_seconds
        self.queue = health.queue if exchange.endpoint.paced else None
        self.queue_seconds = MAX_QUEUE_SECONDS
        self._transport = transport
        self._upstream = upstream
        self._health = health
        self._exchange = exchange
        self._caller = caller
        self._key = caller.upstream_key if upstream.forwards_key else upstream.key

    def open(self, seconds: float) -> Awaitable[httpx.Response]:
        """Build the request from the config and the checked query, never a caller's headers."""
        provider, exchange, key = self._upstream.provider, self._exchange, self._key
        query, body = exchange.query, exchange.body
        if key and provider.auth.in_query:
            query, key = {**(query or {}), provider.auth.name: key}, None
        url = _parse_url(f"{self._upstream.base_url_for(exchange.endpoint)}{exchange.path}")
        request = httpx.Request(
            "GET" if body is None else "POST",
            url.copy_with(query=urlencode(query).encode()) if query else url,
            stream=httpx.ByteStream(body or b""),
            extensions={"timeout": {"read": seconds}, "brief": True},
        )
        request.headers = _headers(provider, key, self._caller.via, body is not None)
        if log.isEnabledFor(logging.DEBUG):
            origin = origin_of(str(url))
            log.debug("request %s: calling %s at %s", self._caller.id, self.name, origin)
        return self._transport.handle_async_request(request)

    async def read(self, reply: Incoming) -> Received:
        body, memory = await reply.read(), self._caller.memory
        read = partial(interpret, self._upstream, self._exchange, reply, body, self._key, memory)
        return await in_turns(read, len(body))

    def explain(self, failure: httpx.RequestError) -> GatewayError:
        return from_transport(self._upstream, failure)

    def price(self, result: Received | None) -> tuple[float, int]:
        endpoint, stated = self._exchange.endpoint, self._health.stated_costs
        if result is None:
            credits: float = endpoint.credits * len(self._exchange.items)
        else:
            credits = sum([credits_of(reply, endpoint) for reply in result.replies])
            if result.stated_cost is not None:
                stated[endpoint] = from_dollars(result.stated_cost)
                return credits, stated[endpoint]
        cost = round(credits * self._upstream.cost_per_credit)
        return credits, cost if result else stated.get(endpoint, cost)

    def note(self, attempt: Attempt) -> None:
        self._health.attempts[attempt.outcome] += 1
        self._health.credits += attempt.credits


@lru_cache(maxsize=256)
def _headers(provider: Provider, key: str | None, via: str, has_body: bool) -> httpx.Headers:
    headers = httpx.Headers({**provider.headers, "via": via})
    if key:
        headers[provider.auth.name] = provider.auth.prefix + key
    if has_body:
        headers["content-type"] = "application/json"
    return headers
