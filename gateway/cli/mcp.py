"""The `mcp` command, which relays a running gateway's tools to a host that speaks only stdio."""

import asyncio
import logging
import os
from argparse import Namespace
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from typing import Any

from gateway import __version__
from gateway.cli import UsageError

TIMEOUT_SECONDS = 600


def mcp(arguments: Namespace) -> None:
    if find_spec("mcp") is None:
        raise UsageError('this needs the mcp extra; install it with pip install ".[mcp]"')
    # The SDK's warnings quote the messages that caused them, queries and all.
    logging.disable()
    url = arguments.url.rstrip("/").removesuffix("/mcp") + "/mcp"
    asyncio.run(_relay(url, os.environ.get("SERPGATE_KEY", "").strip()))


async def _relay(url: str, key: str) -> None:
    import httpx2
    from mcp import Client, types
    from mcp.client.streamable_http import streamable_http_client
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server
    from mcp.shared.exceptions import MCPError

    async def ask[T](request: Callable[[Client], Awaitable[T]]) -> T:
        """Send one request on a new connection, so that the gateway may restart in between."""
        why = f"the gateway at {url} cannot be reached"

        async def note(response: httpx2.Response) -> None:
            nonlocal why
            refused = response.status_code == 403
            hint = "; check SERPGATE_KEY and server.allowed_hosts" if refused else ""
            why = f"the gateway answered with status {response.status_code}{hint}"

        try:
            async with (
                httpx2.AsyncClient(
                    headers={"x-api-key": key},
                    timeout=TIMEOUT_SECONDS,
                    event_hooks={"response": [note]},
                ) as http,
                Client(streamable_http_client(url, http_client=http)) as gateway,
            ):
                return await request(gateway)
        except Exception:
            raise MCPError(types.INTERNAL_ERROR, why) from None

    async def list_tools(context: Any, params: object) -> types.ListToolsResult:
        return await ask(lambda gateway: gateway.list_tools())

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        return await ask(lambda gateway: gateway.call_tool(params.name, params.arguments))

    server = Server(
        "serpgate", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
