"""Uses one vendor's real client, and prints what each call gave or raised: `vendors.py CLIENT`.

Each function takes a key, and gives a search and, where the client has one, a read.
"""

import asyncio
import json
import os
import sys

from agent import GATEWAY, map_names_to_the_gateway, strays


def tavily_python(key):
    from tavily import TavilyClient

    client = TavilyClient(key, api_base_url=f"{GATEWAY}/tavily/")
    return lambda: client.search("fox", include_raw_content=True), client.extract


def tavily_async(key):
    from tavily import AsyncTavilyClient

    def client():
        return AsyncTavilyClient(key, api_base_url=f"{GATEWAY}/tavily")

    return lambda: asyncio.run(client().search("fox")), lambda url: asyncio.run(
        client().extract(url)
    )


def langchain_tavily(key):
    from langchain_tavily import TavilyExtract, TavilySearch

    def invoke(tool, **fields):
        result = tool(tavily_api_key=key, api_base_url=f"{GATEWAY}/tavily").invoke(fields)
        if "error" in result and isinstance(result, dict):
            raise result["error"]
        return result

    return lambda: invoke(TavilySearch, query="fox"), lambda url: invoke(TavilyExtract, urls=[url])


def pydantic_ai(key):
    from pydantic_ai.common_tools.tavily import tavily_search_tool
    from tavily import AsyncTavilyClient

    tool = tavily_search_tool(client=AsyncTavilyClient(key, api_base_url=f"{GATEWAY}/tavily"))
    return lambda: asyncio.run(tool.function("fox")), None


def exa_py(key):
    from exa_py import Exa

    client = Exa(key, base_url=f"{GATEWAY}/exa")
    return lambda: client.search("fox"), lambda url: client.get_contents([url])


def exa_answers(key):
    from exa_py import Exa

    client = Exa(key, base_url=f"{GATEWAY}/exa")

    def ask():
        whole, chunks = client.answer("fox"), list(client.stream_answer("fox"))
        assert "".join(chunk.content or "" for chunk in chunks) == whole.answer
        assert [each.url for each in chunks[-1].citations] == [whole.citations[0].url]
        return whole

    return ask, None


def tavily_answers(key):
    from tavily import TavilyClient

    def ask():
        reply = TavilyClient(key, api_base_url=f"{GATEWAY}/tavily").search(
            "fox", include_answer=True
        )
        assert reply["answer"].endswith("at dusk. [1]")
        return reply

    return ask, None


def langchain_exa(key):
    from langchain_exa import ExaSearchRetriever

    retriever = ExaSearchRetriever(exa_api_key=key, exa_base_url=f"{GATEWAY}/exa")
    return lambda: retriever.invoke("fox"), None


def langchain_brave(key):
    from langchain_community.utilities import BraveSearchWrapper

    wrapper = BraveSearchWrapper(api_key=key, base_url=f"{GATEWAY}/brave/res/v1/web/search")
    return lambda: wrapper.run("fox"), None


def langchain_searxng(key):
    from langchain_community.utilities import SearxSearchWrapper

    wrapper = SearxSearchWrapper(searx_host=GATEWAY.replace("//", f"//agent:{key}@") + "/searxng")
    return lambda: (wrapper.run("fox"), wrapper.results("fox", 5)), None


def firecrawl_py(key):
    from firecrawl import Firecrawl

    client, options = Firecrawl(api_key=key, api_url=GATEWAY), {"formats": ["markdown"]}
    return lambda: (
        client.search("fox"),
        client.search("fox", scrape_options=options),
    ), client.scrape


def perplexityai(key):
    from perplexity import Perplexity

    client = Perplexity(api_key=key, base_url=f"{GATEWAY}/perplexity", max_retries=0)
    return lambda: client.search.create(query=["fox", "den"]), None


def outcome(function, *arguments):
    try:
        return str(function(*arguments))
    except Exception as error:
        return f"raised {type(error).__name__}: {error}"


if __name__ == "__main__":
    map_names_to_the_gateway()
    make = globals()[sys.argv[1]]
    search, read = make("key-agent")
    got = {"search": outcome(search)}
    if read:
        got |= {"read": outcome(read, os.environ["PAGE"])}
        got |= {"denied": outcome(read, os.environ["DENIED_PAGE"])}
    got |= {key: outcome(make(f"key-{key}")[0]) for key in ("wrong", "spent", "barred")}
    assert not strays
    print(json.dumps(got))
