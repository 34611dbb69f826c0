"""Middleware that begins a request, answers a failure in its protocol's shape, and records it."""

import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote_plus

import orjson
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.api.messages import header
from gateway.core.errors import GatewayError, caller_gone
from gateway.core.turns import keep_in_step
from gateway.guard import QueryGuard
from gateway.request import Request
from gateway.runtime import Gateway
from gateway.steps import cache_of, upstream_of

log = logging.getLogger(__name__)

REQUEST = "serpgate.request"
"""The key under which an ASGI scope holds its Request."""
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
        began, ended, status = time.monotonic(), 0.0, 0
        request = scope[REQUEST] = self._gateway.new_request(self._name)
        request.query_string = scope["query_string"]

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_marks(request)]
                if request.gone:
                    request.error = caller_gone()
            await send(message)

        try:
            try:
                await self._app(scope, receive, send_marked)
            except Exception as error:
                request.error = shown_error(error, request)
            # Sent from here, so that a slow reader does not keep the failure's frames alive.
            if request.error and not status:
                await self._response(request.error)(scope, receive, send_marked)
            ended = time.monotonic()
            if self._gateway.slots.used:
                await keep_in_step()
        finally:
            # The server keeps the scope until the connection's next request.
            del scope[REQUEST]
            if not status:
                request.error = caller_gone()
            request.end(status, (ended or time.monotonic()) - began)
            _describe(request, scope)
            self._gateway.record(request)

    def _response(self, error: GatewayError) -> Response:
        response = self._render(error)
        response.headers.update(error.headers)
        if error.retry_after and error.retry_after.isprintable():
            response.raw_headers.append((b"retry-after", error.retry_after.strip().encode()))
        return response


def shown_error(error: Exception, request: Request) -> GatewayError:
    """Turn a failure into what its caller may see. An unexpected one is logged."""
    if isinstance(error, GatewayError):
        return error.copy()
    private = {"private": _texts_of(request)}
    log.error("request %s failed unexpectedly", request.id, exc_info=error, extra=private)
    return GatewayError(500, "internal_error", "the gateway failed, and delivered nothing")


def _texts_of(request: Request) -> list[str]:
    """List all that a request holds which could be a query or a key."""
    texts = [request.key, *(text for step in request.steps for text in step.asked)]
    texts += (
        unquote_plus(raw.decode(errors="replace")) for raw in (request.query_string, request.body)
    )
    # Written out again, it has none of the escapes that would hide a word.
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
        texts.append(re.sub(r"\\.", " ", orjson.dumps(orjson.loads(request.body)).decode()))
    return texts


def _describe(request: Request, scope: Scope) -> None:
    """Add what only the records need."""
    if (given := header(scope, b"traceparent")) and _TRACEPARENT.fullmatch(given):
        request.traceparent = given
    if request.code == "unauthorized" and not request.allowance:
        request.address = (scope.get("client") or [None])[0]
    if request.client.log_queries and request.steps:
        asked = [text for step in request.steps for text in step.asked]
        # What the guard only reports has left, but stays out of the log.
        shown = map(QueryGuard(request).masked, asked) if request.guarded else asked
        request.logged_query = "\n".join(shown)


def _marks(request: Request) -> list[tuple[bytes, bytes]]:
    headers = [(b"x-request-id", request.id.encode())]
    if upstream := upstream_of(request.steps):
        headers.append((b"x-gateway-upstream", upstream.encode()))
    if cache := cache_of(request.steps):
        headers.append((b"x-cache", cache.encode()))
    return headers
