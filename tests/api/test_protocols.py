"""MCP, through the SDK's own client, and Open WebUI."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from tests.support.gateway import DENY, client
from tests.support.upstream import page

OK, BAD = "https://ok.example/a", "https://bad.example/a"
ACCEPT = {"accept": "application/json, text/event-stream"}
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@asynccontextmanager
async def connected(gateway, mode="auto"):
    async with (
        httpx2.AsyncClient(headers={"authorization": "Bearer key-a"}, timeout=60) as http,
        Client(streamable_http_client(f"{gateway.url}/mcp", http_client=http), mode=mode) as mcp,
    ):
        yield mcp


async def call(mcp, tool, **arguments):
    result = await mcp.call_tool(tool, arguments)
    return result.content[0].text if result.is_error else json.loads(result.content[0].text)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_tools_show_little_and_are_filtered(start, upstream, mode):
    gateway = await start(client("a"))
    upstream.returns(BAD, OK, OK)
    async with connected(gateway, mode) as mcp:
        tools = {t.name: list(t.input_schema["properties"]) for t in (await mcp.list_tools()).tools}
        searches = ("web_search", "news_search", "image_search")
        usual = ["query", "max_results", "time_range", "include_domains", "exclude_domains"]
        assert tools == {
            "web_search": [*usual, "read_pages"],
            "news_search": usual,
            "image_search": usual,
            "read_page": ["url", "query", "max_characters", "start_index", "whole_page"],
            "answer": ["question", "context"],
        }
        for tool in searches:
            assert await call(mcp, tool, query="fox", max_results=1, time_range="week") == {
                "query": "fox",
                "total_results": 1,
                "results": [{"title": "Title 2", "url": OK, "snippet": "Snippet 2"}],
            }
            assert upstream.seen[-1].json == {"q": "(fox) -site:bad.example", "tbs": "qdr:w"}
        assert await call(mcp, "read_page", url=OK) == {"url": OK, "text": "Page text"}
        assert (await call(mcp, "read_page", url=BAD)).startswith("policy_denied")
        upstream.returns(BAD)
        assert (await call(mcp, "web_search", query="fox"))["total_results"] == 0
    assert [seen.path for seen in upstream.seen] == ["/search", "/news", "/images", "/", "/search"]


async def test_every_door_shares_one_cache_limit_and_record(start, upstream):
    gateway = await start(client("a", "requests_per_day = 3"), ttl=60)
    upstream.returns(BAD, OK)
    await gateway.search("fox", "a")
    await gateway.post("/openwebui/search", {"query": "fox", "count": 3}, "a")
    async with connected(gateway) as mcp:
        await call(mcp, "web_search", query="fox")
        assert (await call(mcp, "web_search", query="fox")).startswith("daily_limit")
    records = [r for r in gateway.audit() if r.endpoint == "search"]
    assert [(r.client, r.status, r.cache, r.filtered) for r in records] == [
        ("a", 200, "miss", 1),
        ("a", 200, "hit", 1),
        ("a", 200, "hit", 1),
        ("a", 429, None, 0),
    ]


async def test_bad_arguments_and_closed_endpoints_are_tool_errors(start, upstream):
    gateway = await start(client("a"), policy=f'{DENY}\nendpoints = ["search"]')
    async with connected(gateway) as mcp:
        assert [tool.name for tool in (await mcp.list_tools()).tools] == ["web_search"]
        assert "policy_denied" in await call(mcp, "news_search", query="q")
        assert "query" in await call(mcp, "web_search", query=" ")
        assert "max_results" in await call(mcp, "web_search", query="q", max_results=21)
        assert "policy" in await call(mcp, "web_search", query="q", policy="open")
        with pytest.raises(MCPError, match="the tools are") as unknown:
            await call(mcp, "made_up")
        assert unknown.value.code == -32602
    assert upstream.seen == []


@pytest.mark.parametrize(
    ("name", "headers", "status"),
    [
        ("a", {}, 200),
        ("a", {"host": "serpgate:8080"}, 200),
        ("nobody", {}, 403),
        ("a", {"host": "rebound.example"}, 403),
        ("a", {"origin": "https://page.example"}, 403),
    ],
)
async def test_mcp_checks_the_key_the_host_and_the_origin(start, name, headers, status):
    gateway = await start(client("a"), server='allowed_hosts = ["serpgate"]')
    assert (await gateway.post("/mcp", LIST, name, headers=ACCEPT | headers)).status_code == status


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"method": 1}', b"\xff", pytest.param(b"[" * 100_000, id="deep")]
)
async def test_a_bad_mcp_message_is_a_4xx(gateway, body):
    headers = ACCEPT | {"content-type": "application/json"}
    assert (await gateway.http.post("/mcp", content=body, headers=headers)).status_code == 400
    assert gateway.last.status == 400


async def test_open_webui_gets_a_bare_array(start, upstream):
    gateway = await start(client("a"))
    upstream.answers({"organic": [*page(BAD, OK)["organic"], {"link": OK}, {"link": OK}]})
    headers = {"authorization": "Bearer key-a", "x-openwebui-user-email": "private"}
    response = await gateway.post("/openwebui/search", {"query": "q", "count": 2}, headers=headers)
    assert response.json() == [
        {"link": OK, "title": "Title 2", "snippet": "Snippet 2"},
        {"link": OK, "title": "", "snippet": ""},
    ]
    assert "private" not in str(upstream.seen)
    for body, named in (
        ([], "object"),
        ({"query": 1}, "query"),
        ({"query": "q", "count": 0}, "count"),
    ):
        response = await gateway.post("/openwebui/search", body, "a")
        assert (response.status_code, named in response.text) == (400, True)


async def test_no_extra_is_imported_until_it_is_used(site):
    script = (
        "import sys, gateway.cli.serve, gateway.app; gateway.app.create_app(sys.argv[1]);"
        "print(*{'mcp', 'redis', 'cryptography', 'ddgs'} & set(sys.modules), end='.')"
    )
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, site.config, stdout=asyncio.subprocess.PIPE
    )
    assert (await process.communicate())[0] == b"."


@pytest.mark.parametrize("count", [5000, 100_000])
async def test_a_call_with_many_unknown_arguments_gets_a_short_error(gateway, count):
    tool = {"name": "web_search", "arguments": {f"{n:x}": 0 for n in range(count)}}
    message = LIST | {"method": "tools/call", "params": tool}
    headers = ACCEPT | {"content-type": "application/json"}
    body = json.dumps(message, separators=(",", ":"))
    response = await gateway.http.post("/mcp", content=body, headers=headers)
    assert (gateway.last.status, len(response.text) < 1000) == (400, True)


@pytest.mark.parametrize("empty", [None, 0, ""])
async def test_an_empty_optional_argument_means_its_default(start, empty):
    async with connected(await start(client("a"))) as mcp:
        found = await call(mcp, "web_search", query="q", max_results=empty, time_range=empty)
    assert found["total_results"] == 1
