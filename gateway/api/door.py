"""What every front door shares: admission, one error shape, and one record per request."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.api import access
from gateway.api.timeout import SharedTimeout
from gateway.api.wire import Reply, Wire
from gateway.errors import GatewayError, busy
from gateway.observe.record import Record
from gateway.pipeline import Call
from gateway.runtime import Gateway
from gateway.upstream.model import Errand

log = logging.getLogger(__name__)

BODY_SECONDS = 10

Handler = Callable[[Gateway, Call, Wire], Awaitable[Reply]]


class Door:
    def __init__(
        self,
        gateway: Gateway,
        name: str,
        handler: Handler | None,
        methods: Sequence[str] = ("GET", "POST"),
    ) -> None:
        self._gateway = gateway
        self._name = name
        self._handler = handler
        self._methods = methods
        self._body_timeout = SharedTimeout(BODY_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, gateway, wire = time.monotonic(), self._gateway, Wire(scope, receive, send)
        record = Record(self._name, gateway.config.snapshot.version)
        crowded = gateway.in_flight > 0
        gateway.in_flight += 1
        try:
            if self._handler is None:
                raise GatewayError(404, "not_found", "there is no such endpoint")
            call = self._admit(wire, record)
            await wire.read_body(self._body_timeout)
            reply = await self._handler(gateway, call, wire)
        except Exception as error:
            reply = Reply.error(note_failure(record, error))
        except BaseException:
            record.status, record.code = 499, "caller_gone"
            raise
        finally:
            gateway.in_flight -= 1
            record.seconds = time.monotonic() - started
            gateway.record(record)

        reply.headers.append((b"x-request-id", record.id.encode()))
        if record.upstream:
            reply.headers.append((b"x-gateway-upstream", record.upstream.encode()))
        if record.cache:
            reply.headers.append((b"x-cache", record.cache.encode()))
        if reply.status == 405:
            reply.headers.append((b"allow", ", ".join(self._methods).encode()))
        await wire.send(reply, crowded=crowded)

    def _admit(self, wire: Wire, record: Record) -> Call:
        gateway, snapshot = self._gateway, self._gateway.config.snapshot
        if wire.scope["method"] not in self._methods:
            raise GatewayError(405, "method_not_allowed", f"use {' or '.join(self._methods)}")
        if gateway.in_flight > snapshot.server.max_in_flight:
            raise busy("the gateway is full")
        via = access.next_via(wire, gateway.via)
        client, caller_key = access.identify(wire, snapshot)
        record.client, record.policy = client.name, client.policy.name
        fresh = b"no-cache" in wire.headers.get(b"cache-control", b"").lower()
        return Call(snapshot, client, Errand(record, via, caller_key, fresh))


def note_failure(record: Record, error: Exception) -> GatewayError:
    """Record a failure, and give the form of it that a caller may see."""
    if not isinstance(error, GatewayError):
        log.error("request %s failed unexpectedly", record.id, exc_info=error)
        error = GatewayError(500, "internal_error", "the gateway failed, and delivered nothing")
    record.status, record.code = error.status, error.code
    return error


def not_found(gateway: Gateway) -> ASGIApp:
    door = Door(gateway, "unknown", None)

    async def refuse(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await door(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    return refuse
