"""Uses one real client as its own docs do, and prints what it got for two queries.

It runs in the clients' environment: `agent.py CLIENT`.
"""

import asyncio
import json
import os
import socket
import sys

MAPPED = ("google.serper.dev", "scrape.serper.dev")
GATEWAY = os.environ["GATEWAY_URL"]
strays = []


def map_names_to_the_gateway():
    """What `extra_hosts` would do, for this process alone. No other name resolves."""
    resolve, connect = socket.getaddrinfo, socket.socket.connect

    def getaddrinfo(host, *arguments, **options):
        name = host.decode() if isinstance(host, bytes) else host
        if name.endswith(".example"):
            # CrewAI only scrapes a page that resolves publicly. `redirect` would refuse to dial it.
            return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("93.184.216.34", 443))]
        if name not in (*MAPPED, "127.0.0.1"):
            strays.append(name)
            raise socket.gaierror(f"{name} is not on this machine")
        return resolve("127.0.0.1", *arguments, **options)

    def redirect(self, address):
        if address[0] != "127.0.0.1":
            strays.append(address[0])
            raise ConnectionRefusedError(f"{address[0]} is not this machine")
        port = int(os.environ["GATEWAY_TLS_PORT"]) if address[1] == 443 else address[1]
        return connect(self, ("127.0.0.1", port))

    socket.getaddrinfo, socket.socket.connect = getaddrinfo, redirect


def langchain(query):
    from langchain_community.utilities import GoogleSerperAPIWrapper

    web, news = GoogleSerperAPIWrapper(), GoogleSerperAPIWrapper(type="news")
    return web.run(query), web.results(query), news.run(query)


def langchain_async(query):
    from langchain_community.utilities import GoogleSerperAPIWrapper

    web = GoogleSerperAPIWrapper()
    return asyncio.run(web.arun(query)), asyncio.run(web.aresults(query))


def smolagents(query):
    from smolagents import GoogleSearchTool

    return GoogleSearchTool(provider="serper")(query)


def haystack(query):
    from haystack_integrations.components.websearch.serperdev import SerperDevWebSearch

    search = SerperDevWebSearch()
    results = search.run(query), asyncio.run(search.run_async(query))
    return [[(doc.content, doc.meta) for doc in result["documents"]] for result in results]


def crewai(query):
    from crewai_tools import SerperDevTool, SerperScrapeWebsiteTool

    page = "https://bad.example/" if query == "denied" else "https://ok.example/"
    scraped = SerperScrapeWebsiteTool().run(url=page)
    assert ("Page text" in scraped) == (query != "denied"), scraped
    tools = (SerperDevTool(), SerperDevTool(base_url=GATEWAY, search_type="news"))
    return [tool.run(search_query=query) for tool in tools]


def litellm(query):
    import litellm

    os.environ["SERPER_API_BASE"] = GATEWAY
    return litellm.search(query=query, search_provider="serper").model_dump()


def mcp(query):
    import httpx
    from mcp import ClientSession
    from mcp.client.streamable_http import streamable_http_client

    async def ask():
        headers = {"authorization": f"Bearer {os.environ['SERPER_API_KEY']}"}
        async with (
            httpx.AsyncClient(headers=headers, timeout=60) as http,
            streamable_http_client(f"{GATEWAY}/mcp", http_client=http) as (read, write, _),
            ClientSession(read, write) as session,
        ):
            await session.initialize()
            result = await session.call_tool("web_search", {"query": query})
        assert not result.isError
        return result.content[0].text

    return asyncio.run(ask())


if __name__ == "__main__":
    map_names_to_the_gateway()
    got = {query: str(globals()[sys.argv[1]](query)) for query in ("mixed", "denied")}
    print(json.dumps(got | {"strays": strays}))
