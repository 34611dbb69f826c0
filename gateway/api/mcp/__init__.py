"""The MCP door. The SDK takes a second to import, so that waits for the first request."""

import asyncio
import gc
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from gateway.api import access
from gateway.api.wire import Reply, Wire
from gateway.errors import GatewayError
from gateway.pipeline import Call
from gateway.runtime import Gateway

if TYPE_CHECKING:
    from gateway.api.mcp.server import McpServer


class LazyMcp:
    def __init__(self) -> None:
        self._server: McpServer | None = None
        self._starting = asyncio.Lock()

    async def __call__(self, gateway: Gateway, call: Call, wire: Wire) -> Reply:
        # The protocol asks for both checks, with or without a key.
        access.check_host(wire, call.snapshot)
        access.check_origin(wire)
        async with self._starting:
            self._server = self._server or await _start(gateway)
        return await self._server.answer(call, wire)


async def _start(gateway: Gateway) -> "McpServer":
    if find_spec("mcp") is None:
        message = 'MCP needs the mcp extra; install it with pip install ".[mcp]"'
        raise GatewayError(501, "mcp_not_installed", message)
    module = await asyncio.to_thread(import_module, f"{__name__}.server")
    server: McpServer = module.McpServer(gateway)
    # The SDK's objects live for ever, and every full collection would visit them.
    gc.freeze()
    gateway.keep_running(server.run())
    await server.ready.wait()
    return server
