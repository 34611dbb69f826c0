"""Letting a request in: its key, a slot, its limits and its body, in that order."""

from copy import replace

from starlette.types import Receive, Scope, Send

from gateway.api import access
from gateway.api.audit import REQUEST
from gateway.api.body import Inbox, make_room, read_body, reserve_body
from gateway.api.messages import header, parse_json
from gateway.api.protocol import Operation, Protocol
from gateway.config.clients import has_expired
from gateway.core.errors import GatewayError, busy
from gateway.core.pool import Memory
from gateway.core.turns import keep_in_step
from gateway.limits.allowance import Allowance
from gateway.request import STRANGER, Request
from gateway.runtime import Gateway

MAX_HEAD_BYTES = 16 * 1024
REQUEST_BYTES = 32_000
"""The memory that any request takes, with its connection."""


class Admission:
    """The ASGI app of one route. It takes every method, so that a wrong one is audited too."""

    def __init__(self, gateway: Gateway, protocol: Protocol, operation: Operation) -> None:
        self._gateway = gateway
        self._protocol = protocol
        self._operation = operation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway, body = self._gateway, None
        request: Request = scope[REQUEST]
        self._check_head(scope)
        request.via = access.next_via(scope, gateway.via)
        request.key = self._protocol.key(scope)
        if not request.key and self._protocol.key_field:
            body, request.key = await self._key_in_body(scope, receive, self._protocol.key_field)
        self._identify(request, scope)

        self._take_slot(memory := request.memory)
        try:
            with memory:
                memory.take(REQUEST_BYTES)
                # Counting can wait for the disk, and meanwhile the server buffers what arrives.
                room = reserve_body(scope, memory) if body is None else 0
                if self._operation.counted:
                    await request.count(1)
                request.body = await read_body(receive, memory, room) if body is None else body
                await make_room(request.body, memory)
                await self._answer(request, scope, receive, send)
        except GatewayError as error:
            request.error = error.copy()
            raise
        finally:
            gateway.slots.give_back(memory.owner, 1)
            if request.error:
                request.refund()

    async def _answer(self, request: Request, scope: Scope, receive: Receive, send: Send) -> None:
        inbox = Inbox(request, receive)
        try:
            if crowded := self._gateway.slots.used > 1:
                await keep_in_step()
            response = await self._operation.handler(self._gateway, request)
            if crowded:
                await keep_in_step()
            await response(scope, inbox, send)
        finally:
            inbox.close()

    def _check_head(self, scope: Scope) -> None:
        if scope["method"] not in (methods := self._operation.methods):
            error = GatewayError(405, "method_not_allowed", f"use {' or '.join(methods)}")
            error.headers = {"allow": ", ".join(methods)}
            raise error
        size = len(scope["query_string"])
        for name, value in scope["headers"]:
            size += len(name) + len(value) + 4
        if size > MAX_HEAD_BYTES:
            message = "the headers and query string are larger than 16 KiB"
            raise GatewayError(431, "headers_too_large", message)

    def _identify(self, request: Request, scope: Scope) -> None:
        # A body can take seconds to arrive, and the key in it may have been revoked meanwhile.
        snapshot = request.snapshot = self._gateway.config.snapshot
        if self._protocol.vendor and snapshot.forwards_keys:
            # The key may be another vendor's real one, which Serper must not be sent.
            message = "this gateway passes keys on to Serper, so it serves no other vendor's API"
            raise access.unauthorized(message)
        client = access.identify(scope, request.key, snapshot)
        if client.expires and has_expired(client.expires):
            request.client = replace(STRANGER, name=client.name)
            message = f"this key expired at the end of {client.expires} UTC; ask for a new one"
            raise access.unauthorized(message)
        request.client = client
        request.upstream_key = request.key if snapshot.forwards_keys else None
        request.allowance = Allowance(self._gateway.limits, client.quota, client.team)
        request.fresh = "no-cache" in header(scope, b"cache-control").lower()
        request.memory.owner, request.memory.leave_room = client.name, len(snapshot.by_name) > 1

    async def _key_in_body(self, scope: Scope, receive: Receive, field: str) -> tuple[bytes, str]:
        """Read the body for its key. Until they are known, all such callers count as one client."""
        self._take_slot(memory := Memory(self._gateway.memory))
        try:
            with memory:
                body = await read_body(receive, memory, reserve_body(scope, memory))
                await make_room(body, memory)
                given = parse_json(body)
        finally:
            self._gateway.slots.give_back(memory.owner, 1)
        key = given.get(field) if isinstance(given, dict) else None
        return body, key.strip() if isinstance(key, str) else ""

    def _take_slot(self, memory: Memory) -> None:
        if not self._gateway.slots.take(memory.owner, 1, leave_room=memory.leave_room):
            raise busy("the gateway is full")
