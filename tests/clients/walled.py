"""An agent behind the closed firewall: `walled.py CLIENT URL...` searches, reads each URL and asks.

No client but MCP's is given a base URL. It prints what each call gave or raised.
"""

import asyncio
import json
import os
import sys

from vendors import outcome

KEY, QUESTION = f"key-{sys.argv[1]}", "where do foxes live"


def langchain():
    import requests
    from langchain_community.utilities import GoogleSerperAPIWrapper

    def post(url, /, **body):
        # LangChain's wrapper only searches.
        return requests.post(url, json=body, headers={"x-api-key": KEY}, timeout=60).text

    return (
        lambda: GoogleSerperAPIWrapper(serper_api_key=KEY).results(QUESTION),
        lambda url: post("https://scrape.serper.dev", url=url, includeMarkdown=True),
        lambda: post("https://google.serper.dev/answer", q=QUESTION),
    )


def tavily():
    from tavily import TavilyClient

    client = TavilyClient(KEY)
    return (
        lambda: client.search(QUESTION, max_results=20, include_raw_content=True),
        client.extract,
        lambda: client.search(QUESTION, max_results=20, include_answer=True)["answer"],
    )


def exa():
    from exa_py import Exa

    client = Exa(KEY)
    return (
        lambda: client.search(QUESTION),
        lambda url: client.get_contents([url]),
        lambda: client.answer(QUESTION, text=True),
    )


def mcp():
    import httpx
    from mcp import ClientSession
    from mcp.client.streamable_http import streamable_http_client

    async def call(tool, **arguments):
        async with (
            httpx.AsyncClient(headers={"authorization": f"Bearer {KEY}"}, timeout=60) as http,
            streamable_http_client(f"{os.environ['GATEWAY_URL']}/mcp", http_client=http) as ends,
            ClientSession(*ends[:2]) as session,
        ):
            await session.initialize()
            return (await session.call_tool(tool, arguments)).content[0].text

    return (
        lambda: asyncio.run(call("web_search", query=QUESTION, read_pages=10)),
        lambda url: asyncio.run(call("read_page", url=url)),
        lambda: asyncio.run(call("answer", question=QUESTION)),
    )


if __name__ == "__main__":
    search, read, ask = globals()[sys.argv[1]]()
    reads = [outcome(read, url) for url in sys.argv[2:]]
    print(json.dumps({"search": outcome(search), "reads": reads, "answer": outcome(ask)}))
