"""How a protocol describes itself to the router and the shared middleware."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct
from pydantic import BaseModel
from starlette.responses import Response
from starlette.types import ASGIApp, Scope

from gateway.api.access import presented_key
from gateway.api.messages import error_response
from gateway.core.endpoints import Json
from gateway.core.errors import GatewayError
from gateway.request import Request
from gateway.runtime import Gateway

Handler = Callable[[Gateway, Request], Awaitable[ASGIApp]]
"""Parses a request, searches or reads, and renders a response, which may stream."""


class Operation(Struct, frozen=True):
    """One path of a protocol, and the handler that answers it."""

    path: str
    name: str
    """What the audit log and the metrics call it."""
    handler: Handler
    methods: Sequence[str] = ("POST",)
    counted: bool = True
    """Whether it counts against limits before its body is read. A handler may count more."""
    form: type[BaseModel] | Json | None = None
    """The model that checks its requests, or their JSON schema."""
    media_type: str = "application/json"


class Protocol(Struct, frozen=True):
    """An API that the gateway speaks: its paths, where its key is, and how its errors look."""

    operations: Sequence[Operation]
    vendor: str | None = None
    """The vendor whose API it is. None for Serper's API and for the gateway's own."""
    prefixes: Sequence[str] = ("",)
    key: Callable[[Scope], str] = presented_key
    key_field: str | None = None
    """The field of the body that may hold the key, when `key` finds none."""
    error: Callable[[GatewayError], Response] = error_response

    @property
    def paths(self) -> list[tuple[str, Operation]]:
        return [(prefix + each.path, each) for prefix in self.prefixes for each in self.operations]
