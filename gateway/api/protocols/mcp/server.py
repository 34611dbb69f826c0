"""The MCP SDK's server. It is stateless, so that any replica can answer any request."""

import asyncio
import logging
from typing import Any

import orjson
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.types import Message, Receive, Scope, Send

from gateway import __version__
from gateway.api.audit import REQUEST, shown_error
from gateway.api.protocols.mcp.tools import TOOLS
from gateway.core.errors import GatewayError, bad_request
from gateway.request import Request
from gateway.runtime import Gateway

_SdkContext = ServerRequestContext[Any, Any]
_SCHEMAS = {name: tool.arguments.model_json_schema() for name, tool in TOOLS.items()}


class McpServer:
    def __init__(self, gateway: Gateway) -> None:
        # The SDK's warnings quote the messages that caused them, queries and all.
        logging.getLogger("mcp").setLevel(logging.CRITICAL)
        self._gateway = gateway
        server = Server(
            "serpgate",
            version=__version__,
            on_list_tools=_list_tools,
            on_call_tool=self._call_tool,
            # Without it, the SDK lists every tool before each call.
            get_tool_input_schema=_SCHEMAS.get,
        )
        self._sessions = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self.ready = asyncio.Event()

    async def run(self) -> None:
        async with self._sessions.run():
            self.ready.set()
            await asyncio.Event().wait()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_noting_errors(message: Message) -> None:
            if message.get("status", 200) >= 400:
                scope[REQUEST].error = GatewayError(message["status"], "mcp_error", "")
            await send(message)

        await self._sessions.handle_request(scope, receive, send_noting_errors)

    async def _call_tool(
        self, sdk: _SdkContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        request = _request_of(sdk)
        if (tool := TOOLS.get(params.name)) is None:
            request.error = bad_request(f"the tools are {', '.join(TOOLS)}")
            raise MCPError(types.INVALID_PARAMS, f"unknown tool; {request.error.message}")
        try:
            request.endpoint = tool.endpoint.name
            result = await tool.run(self._gateway, request, params.arguments or {})
        except Exception as failure:
            error = request.error = shown_error(failure, request)
            wait = f" (retry after: {error.retry_after})" if error.retry_after else ""
            return types.CallToolResult(
                content=_text(f"{error.code}: {error.message}{wait}"), is_error=True
            )
        return types.CallToolResult(
            content=_text(orjson.dumps(result).decode()), structured_content=result
        )


async def _list_tools(sdk: _SdkContext, params: object) -> types.ListToolsResult:
    read_only = types.ToolAnnotations(read_only_hint=True, open_world_hint=True)
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=name,
                description=tool.description,
                input_schema=_SCHEMAS[name],
                annotations=read_only,
            )
            for name, tool in TOOLS.items()
            if tool.offered(_request_of(sdk))
        ]
    )


def _request_of(sdk: _SdkContext) -> Request:
    assert sdk.request
    request: Request = sdk.request.scope[REQUEST]
    return request


def _text(text: str) -> list[types.ContentBlock]:
    return [types.TextContent(type="text", text=text)]
