"""Calling one upstream: pacing, the key, time limits, retries and health."""

import logging
import time
from functools import lru_cache, partial
from urllib.parse import urlencode

import httpx

from gateway.config.routes import Received, Upstream, credits_of, origin_of
from gateway.core.errors import GatewayError
from gateway.core.money import from_dollars
from gateway.core.turns import in_turns
from gateway.outbound.queue import Pacer
from gateway.outbound.retry import with_retries
from gateway.providers.base import Exchange, Provider
from gateway.step import Attempt, Step
from gateway.upstream import failures
from gateway.upstream.failures import Blame, UpstreamError
from gateway.upstream.health import Health, HealthBoard
from gateway.upstream.replies import download, interpret

log = logging.getLogger(__name__)

CALL_BYTES = 56_000
"""The memory that a connection and its buffers take."""
_parse_url = lru_cache(maxsize=256)(httpx.URL)


class UpstreamClient:
    def __init__(self, transport: httpx.AsyncBaseTransport, board: HealthBoard) -> None:
        self._transport = transport
        self._board = board
        self._unpaced = Pacer()

    async def send(self, upstream: Upstream, exchange: Exchange, step: Step) -> Received:
        health, shows_health = self._board.of(upstream), exchange.endpoint.shows_health
        health.trying(upstream)
        attempt = partial(self._attempt, upstream, health, exchange, step)
        try:
            received = await with_retries(attempt, upstream, step.deadline, sleep=step.caller.sleep)
        except UpstreamError as error:
            if shows_health or error.blame is Blame.ACCOUNT:
                health.failed(upstream, error)
            raise
        # A free call can succeed on an account that has no credit.
        if exchange.endpoint.credits:
            health.succeeded(upstream)
        return received

    async def _attempt(
        self, upstream: Upstream, health: Health, exchange: Exchange, step: Step
    ) -> Received:
        caller = step.caller
        if time.monotonic() >= step.deadline:
            raise GatewayError(504, "upstream_timeout", "the request's deadline has passed")
        pacer = health.pacer if exchange.endpoint.paced else self._unpaced
        if not pacer.try_acquire():
            async with caller.waiting():
                await pacer.acquire(caller.name, step.deadline)
        try:
            caller.check_present()
            if caller.payer:
                caller.payer.check()
            caller.memory.take(CALL_BYTES)
            try:
                return await self._call(upstream, health, exchange, step)
            finally:
                caller.memory.give_back(CALL_BYTES)
        finally:
            pacer.release()

    async def _call(
        self, upstream: Upstream, health: Health, exchange: Exchange, step: Step
    ) -> Received:
        caller, started = step.caller, time.monotonic()
        key = caller.key if upstream.forwards_key else upstream.key
        seconds = max(min(upstream.timeout_seconds, step.deadline - started), 0)
        request = _request(upstream, exchange, key, caller.via, seconds)
        if log.isEnabledFor(logging.DEBUG):
            origin = origin_of(str(request.url))
            log.debug("request %s: calling %s at %s", caller.request_id, upstream.name, origin)

        transport = upstream.provider.transport or self._transport
        outcome, billable, credits, cost = "cancelled", bool(exchange.endpoint.credits), 0.0, 0
        try:
            try:
                response = await transport.handle_async_request(request)
                billable &= response.status_code < 300
                body = await download(response, caller.memory)
            except httpx.RequestError as error:
                billable &= not isinstance(error, httpx.ConnectError)
                raise failures.from_transport(upstream, error) from None
            read = partial(interpret, upstream, exchange, response, body, key, caller.memory)
            received = await in_turns(read, len(body))
            outcome = "ok"
            for reply in received.replies:
                credits += credits_of(reply, exchange.endpoint)
            if (stated := received.stated_cost) is None:
                cost = round(credits * upstream.cost_per_credit)
            else:
                cost = from_dollars(stated)
            return received
        except GatewayError as error:
            outcome = error.code
            raise
        finally:
            took = time.monotonic() - started
            step.attempts.append(
                Attempt(upstream.name, outcome, started, took, billable, credits, cost)
            )
            health.attempts[outcome] += 1
            health.credits += credits
            if cost and caller.payer:
                await caller.payer.pay(cost)


def _request(
    upstream: Upstream, exchange: Exchange, key: str | None, via: str, seconds: float
) -> httpx.Request:
    """Built from the snapshot and the checked query alone, never from the caller's headers."""
    provider, query, body = upstream.provider, exchange.query, exchange.body
    if key and provider.auth.in_query:
        query, key = {**(query or {}), provider.auth.name: key}, None
    url = _parse_url(f"{upstream.base_url_for(exchange.endpoint)}{exchange.path}")
    request = httpx.Request(
        "GET" if body is None else "POST",
        url.copy_with(query=urlencode(query).encode()) if query else url,
        stream=httpx.ByteStream(body or b""),
        extensions={"timeout": {"read": seconds}},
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
