"""Middleware that lets a request in: its key, its limits, a slot and its body, in that order."""

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.api import access
from gateway.api.audit import CONTEXT, REQUEST_ID
from gateway.api.body import Inbox, make_room, read_body
from gateway.api.messages import header, parse_json
from gateway.api.protocol import Operation, Protocol
from gateway.caller import Caller
from gateway.core.errors import GatewayError, WrongMethod, busy
from gateway.core.pool import Memory
from gateway.limits.allowance import Allowance
from gateway.request import RequestContext
from gateway.runtime import Gateway

MAX_HEAD_BYTES = 16 * 1024
REQUEST_BYTES = 32_000
"""The memory that any request takes, with its connection."""


class Admission:
    def __init__(
        self, app: ASGIApp, gateway: Gateway, protocol: Protocol, operation: Operation
    ) -> None:
        self._app = app
        self._gateway = gateway
        self._protocol = protocol
        self._operation = operation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway, request, body = self._gateway, Request(scope, receive), None
        self._check_head(scope)
        via = access.next_via(request, gateway.via)
        key = self._protocol.key(request)
        if not key and self._protocol.key_field:
            body, key = await self._key_in_body(request, self._protocol.key_field)
        context = scope[CONTEXT] = self._context(request, key, via)

        name, crowd = context.client.name, len(context.snapshot.by_name) > 1
        self._take_slot(name, leave_room=crowd)
        try:
            with context.caller.memory as memory:
                memory.take(REQUEST_BYTES)
                if self._operation.counted:
                    await context.allowance.count(1)
                if body is None:
                    body = await read_body(request, memory)
                await make_room(body, memory)
                context.body = body
                inbox = Inbox(body, receive, context.caller)
                try:
                    await self._app(scope, inbox, send)
                finally:
                    inbox.close()
        except GatewayError as error:
            context.error = error.copy()
            raise
        finally:
            gateway.slots.give_back(name, 1)
            if context.error:
                context.refund()

    def _check_head(self, scope: Scope) -> None:
        if scope["method"] not in self._operation.methods:
            raise WrongMethod(self._operation.methods)
        size = len(scope["query_string"])
        for name, value in scope["headers"]:
            size += len(name) + len(value) + 4
        if size > MAX_HEAD_BYTES:
            message = "the headers and query string are larger than 16 KiB"
            raise GatewayError(431, "headers_too_large", message)

    def _context(self, request: Request, key: str, via: str) -> RequestContext:
        gateway, snapshot = self._gateway, self._gateway.config.snapshot
        if self._protocol.vendor and snapshot.forwards_keys:
            # The key may be another vendor's real one, which Serper must not be sent.
            message = "this gateway passes keys on to Serper, so it serves no other vendor's API"
            raise GatewayError(403, "unauthorized", message)
        client, own_key = access.identify(request, key, snapshot)
        memory = Memory(gateway.memory, client.name, leave_room=len(snapshot.by_name) > 1)
        fresh = "no-cache" in header(request.scope, b"cache-control").lower()
        allowance = Allowance(gateway.limits, client.quota, client.team)
        who = request.scope[REQUEST_ID], client.name, via
        caller = Caller(*who, memory, own_key, fresh, allowance.budget)
        return RequestContext(self._operation.name, snapshot, client, caller, allowance, key)

    async def _key_in_body(self, request: Request, field: str) -> tuple[bytes, str]:
        """Until they are known, all such callers count as one client."""
        self._take_slot(None, leave_room=True)
        try:
            with Memory(self._gateway.memory, None, leave_room=True) as memory:
                body = await read_body(request, memory)
                await make_room(body, memory)
                given = parse_json(body)
        finally:
            self._gateway.slots.give_back(None, 1)
        key = given.get(field) if isinstance(given, dict) else None
        return body, key.strip() if isinstance(key, str) else ""

    def _take_slot(self, client: str | None, *, leave_room: bool) -> None:
        if not self._gateway.slots.take(client, 1, leave_room=leave_room):
            raise busy("the gateway is full")
