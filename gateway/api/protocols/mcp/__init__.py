"""The /mcp route. The SDK takes a second to import, so it is loaded by the first request."""

import asyncio
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.api import access
from gateway.api.audit import REQUEST
from gateway.api.protocol import Operation, Protocol
from gateway.core.errors import GatewayError
from gateway.request import Request
from gateway.runtime import Gateway

if TYPE_CHECKING:
    from gateway.api.protocols.mcp.server import McpServer

_servers: WeakKeyDictionary[Gateway, asyncio.Task[McpServer]] = WeakKeyDictionary()


async def answer(gateway: Gateway, request: Request) -> ASGIApp:
    return partial(_serve, gateway)


async def _serve(gateway: Gateway, scope: Scope, receive: Receive, send: Send) -> None:
    # The MCP specification asks for both checks, with or without a key.
    access.check_host(scope, scope[REQUEST].snapshot)
    access.check_origin(scope)
    if gateway not in _servers:
        if find_spec("mcp") is None:
            message = 'MCP needs the mcp extra; install it with pip install ".[mcp]"'
            raise GatewayError(501, "mcp_not_installed", message)
        _servers[gateway] = asyncio.create_task(_start(gateway))
    server = await asyncio.shield(_servers[gateway])
    await server(scope, receive, send)


async def _start(gateway: Gateway) -> McpServer:
    module = await asyncio.to_thread(import_module, f"{__name__}.server")
    server: McpServer = module.McpServer(gateway)
    gateway.on_import()
    gateway.keep_running(server.run())
    await server.ready.wait()
    return server


# Only a call of a tool counts as a request.
PROTOCOL = Protocol([Operation("/mcp", "mcp", answer, counted=False)])
