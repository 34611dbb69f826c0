"""The SDK's server, stateless, so that any replica can answer any request."""

import asyncio
import logging
from typing import Any

import orjson
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message

from gateway import __version__
from gateway.api.door import note_failure
from gateway.api.mcp.tools import TOOLS
from gateway.api.wire import Reply, Wire
from gateway.errors import bad_request
from gateway.pipeline import Call
from gateway.runtime import Gateway

_CALL = "serpgate.call"
_Context = ServerRequestContext[Any, Any]


class McpServer:
    def __init__(self, gateway: Gateway) -> None:
        # Its warnings quote the messages that caused them, queries and all.
        logging.getLogger("mcp").setLevel(logging.CRITICAL)
        self._gateway = gateway
        server = Server(
            "serpgate", version=__version__, on_list_tools=_list_tools, on_call_tool=self._call_tool
        )
        self._sessions = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self.ready = asyncio.Event()

    async def run(self) -> None:
        async with self._sessions.run():
            self.ready.set()
            await asyncio.Event().wait()

    async def answer(self, call: Call, wire: Wire) -> Reply:
        """Replay an admitted request to the SDK, and collect what it sends."""
        inbox: asyncio.Queue[Message] = asyncio.Queue()
        inbox.put_nowait({"type": "http.request", "body": wire.body})
        reply = Reply(500, b"", [])

        async def collect(message: Message) -> None:
            if message["type"] == "http.response.start":
                reply.status = message["status"]
                reply.headers = [h for h in message["headers"] if h[0] != b"content-length"]
            reply.body += message.get("body", b"")

        await self._sessions.handle_request({**wire.scope, _CALL: call}, inbox.get, collect)
        if reply.status != 200:
            record = call.errand.record
            record.status, record.code = reply.status, "mcp_error" if reply.status >= 400 else None
        return reply

    async def _call_tool(
        self, context: _Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        call = _call_of(context)
        try:
            if (tool := TOOLS.get(params.name)) is None:
                raise bad_request(f"the tools are {', '.join(TOOLS)}")
            call.errand.record.endpoint = tool.endpoint.name
            result = await tool.run(self._gateway, call, params.arguments or {})
        except Exception as failure:
            error = note_failure(call.errand.record, failure)
            wait = f" (retry after: {error.retry_after})" if error.retry_after else ""
            return types.CallToolResult(
                content=_text(f"{error.code}: {error.message}{wait}"), is_error=True
            )
        return types.CallToolResult(
            content=_text(orjson.dumps(result).decode()), structured_content=result
        )


async def _list_tools(context: _Context, params: object) -> types.ListToolsResult:
    read_only = types.ToolAnnotations(read_only_hint=True, open_world_hint=True)
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=name,
                description=tool.description,
                input_schema=tool.arguments.model_json_schema(),
                annotations=read_only,
            )
            for name, tool in TOOLS.items()
            if tool.offered(_call_of(context))
        ]
    )


def _call_of(context: _Context) -> Call:
    assert context.request
    call: Call = context.request.scope[_CALL]
    return call


def _text(text: str) -> list[types.ContentBlock]:
    return [types.TextContent(type="text", text=text)]
