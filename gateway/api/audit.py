"""Middleware that answers every failure in its protocol's shape, and records every request."""

import logging
import time
from collections.abc import Callable

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.errors import GatewayError, caller_gone
from gateway.observe.record import Record, cache_of, new_id, query_of, totals_of, upstream_of
from gateway.pipeline.context import RequestContext
from gateway.pipeline.screen import Screen
from gateway.runtime import Gateway

log = logging.getLogger(__name__)

REQUEST_ID = "serpgate.request_id"
CONTEXT = "serpgate.context"
"""The keys of the ASGI scope. A request that was not let in has no context."""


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
                failure = shown_error(error, request_id)
            # Sent from here, so that a slow reader does not keep the failure's frames alive.
            if failure and not status:
                await self._response(failure)(scope, receive, send_marked)
        finally:
            if not status:
                failure = caller_gone()
            # The server keeps the scope until the connection's next request.
            context = scope.pop(CONTEXT, None)
            times = began, time.monotonic() - clock
            self._gateway.record(self._record(request_id, times, status, failure, context))

    def _response(self, error: GatewayError) -> Response:
        response = self._render(error)
        response.headers.update(error.headers)
        if error.retry_after and error.retry_after.isprintable():
            response.raw_headers.append((b"retry-after", error.retry_after.strip().encode()))
        return response

    def _record(
        self,
        request_id: str,
        times: tuple[float, float],
        status: int,
        failure: GatewayError | None,
        context: RequestContext | None,
    ) -> Record:
        failure = failure or (context.error if context else None)
        status, code = (failure.status, failure.code) if failure else (status, None)
        if context is None:
            version = self._gateway.config.snapshot.version
            return Record(request_id, *times, self._name, version, status, code)
        snapshot, client, steps = context.snapshot, context.client, context.steps
        query = query_of(steps) if snapshot.server.log_queries else None
        if query and context.guarded:
            # What is only reported has left, but stays out of the log.
            query = "\n".join(
                map(Screen(context).masked, (text for step in steps for text in step.asked))
            )
        who = client.name, client.policy.name
        return Record(
            request_id,
            *times,
            context.name,
            snapshot.version,
            status,
            code,
            *who,
            totals_of(steps),
            query,
            tuple(context.guarded),
        )


def shown_error(error: Exception, request_id: str) -> GatewayError:
    """The form of a failure that a caller may see."""
    if isinstance(error, GatewayError):
        return error.copy()
    log.error("request %s failed unexpectedly", request_id, exc_info=error)
    return GatewayError(500, "internal_error", "the gateway failed, and delivered nothing")


def _marks(request_id: str, context: RequestContext | None) -> list[tuple[bytes, bytes]]:
    headers = [(b"x-request-id", request_id.encode())]
    if context and (upstream := upstream_of(context.steps)):
        headers.append((b"x-gateway-upstream", upstream.encode()))
    if context and (cache := cache_of(context.steps)):
        headers.append((b"x-cache", cache.encode()))
    return headers
