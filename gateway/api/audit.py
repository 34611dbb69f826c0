"""Middleware that answers every failure in its protocol's shape, and records every request."""

import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from urllib.parse import unquote_plus

import orjson
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.api.messages import header
from gateway.core.errors import ExpiredKey, GatewayError, caller_gone
from gateway.guard import Screen
from gateway.records.record import Record, new_id
from gateway.records.sums import cache_of, totals_of, upstream_of
from gateway.request import RequestContext
from gateway.runtime import Gateway

log = logging.getLogger(__name__)

REQUEST_ID = "serpgate.request_id"
CONTEXT = "serpgate.context"
"""The keys of the ASGI scope. A request that was not let in has no context."""
_KEY_HEADERS = (b"x-api-key", b"authorization", b"x-subscription-token")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


class Audit:
    def __init__(
        self, app: ASGIApp, gateway: Gateway, name: str, render: Callable[[GatewayError], Response]
    ) -> None:
        self._app = app
        self._gateway = gateway
        self._name = name
        self._render = render

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, clock = time.time(), time.monotonic()
        request_id = scope[REQUEST_ID] = new_id()
        status, failure = 0, None

        async def send_marked(message: Message) -> None:
            nonlocal status, failure
            if message["type"] == "http.response.start":
                status, context = message["status"], scope.get(CONTEXT)
                message["headers"] = [*message["headers"], *_marks(request_id, context)]
                if context and context.caller.gone:
                    failure = caller_gone()
            await send(message)

        try:
            try:
                await self._app(scope, receive, send_marked)
            except Exception as error:
                failure = shown_error(error, scope)
            # Sent from here, so that a slow reader does not keep the failure's frames alive.
            if failure and not status:
                await self._response(failure)(scope, receive, send_marked)
        finally:
            if not status:
                failure = caller_gone()
            record = self._record(scope, began, time.monotonic() - clock, status, failure)
            self._gateway.record(record)

    def _response(self, error: GatewayError) -> Response:
        response = self._render(error)
        response.headers.update(error.headers)
        if error.retry_after and error.retry_after.isprintable():
            response.raw_headers.append((b"retry-after", error.retry_after.strip().encode()))
        return response

    def _record(
        self, scope: Scope, began: float, seconds: float, status: int, failure: GatewayError | None
    ) -> Record:
        # The server keeps the scope until the connection's next request.
        context: RequestContext | None = scope.pop(CONTEXT, None)
        failure = failure or (context.error if context else None)
        status, code = (failure.status, failure.code) if failure else (status, None)
        snapshot = context.snapshot if context else self._gateway.config.snapshot
        name, steps = (context.name, context.steps) if context else (self._name, ())
        head = scope[REQUEST_ID], began, seconds, name, snapshot.version, status, code
        record = Record(*head, totals_of(steps), steps)
        if given := header(scope, b"traceparent"):
            record.traceparent = given if _TRACEPARENT.fullmatch(given) else None
        if context:
            _describe(record, context)
            context.caller.on_late_call = partial(
                self._gateway.history.add_call, context.client.name, record.team
            )
        elif code == "unauthorized":
            record.address = (scope.get("client") or [None])[0]
            record.client = failure.client if isinstance(failure, ExpiredKey) else None
        return record


def _describe(record: Record, context: RequestContext) -> None:
    client = context.client
    record.client, record.team = client.name, client.team.name if client.team else None
    record.policy, record.policy_texts = client.policy.name, client.policy.texts
    record.counted, record.guarded = context.allowance.counted, tuple(context.guarded)
    if client.log_queries and context.steps:
        asked = [text for step in context.steps for text in step.asked]
        # What is only reported has left, but stays out of the log.
        record.query = "\n".join(map(Screen(context).masked, asked) if context.guarded else asked)


def shown_error(error: Exception, scope: Scope) -> GatewayError:
    """Turn a failure into what its caller may see. An unexpected one is logged."""
    if isinstance(error, GatewayError):
        return error.copy()
    private = {"private": _texts_of(scope)}
    log.error("request %s failed unexpectedly", scope[REQUEST_ID], exc_info=error, extra=private)
    return GatewayError(500, "internal_error", "the gateway failed, and delivered nothing")


def _texts_of(scope: Scope) -> list[str]:
    """List all that a request holds which could be a query or a key."""
    keys = (header(scope, name) for name in _KEY_HEADERS)
    texts = [unquote_plus(scope["query_string"].decode(errors="replace")), *keys]
    if context := scope.get(CONTEXT):
        texts += [context.key, unquote_plus(context.body.decode(errors="replace"))]
        texts += (text for step in context.steps for text in step.asked)
        # Written out again, it has none of the escapes that would hide a word.
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            texts.append(re.sub(r"\\.", " ", orjson.dumps(orjson.loads(context.body)).decode()))
    return texts


def _marks(request_id: str, context: RequestContext | None) -> list[tuple[bytes, bytes]]:
    headers = [(b"x-request-id", request_id.encode())]
    if context and (upstream := upstream_of(context.steps)):
        headers.append((b"x-gateway-upstream", upstream.encode()))
    if context and (cache := cache_of(context.steps)):
        headers.append((b"x-cache", cache.encode()))
    return headers
