"""The ddgs library, which needs no key. It does its own HTTP, so it stands in as a transport."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from copy import replace

import httpx
import orjson

from gateway.core.endpoints import Json
from gateway.providers.translate.adapter import Adapter, Outbound, post
from gateway.providers.translate.locales import country_code, language_code
from gateway.providers.translate.rows import rows_at
from gateway.providers.translate.search import Search, Supports

_MAX_THREADS = 8
_ALL = Supports(
    max_count=100,
    max_page=100,
    country=country_code,
    language=language_code,
    periods="dwmy",
    operators=True,
)
# Its two image engines spell periods differently, and one of them raises on the other's.
_IMAGES = replace(_ALL, periods="")


def build(search: Search) -> Outbound:
    country = (search.country or "us").lower().replace("gb", "uk")
    return post(
        "/text" if search.endpoint == "search" else f"/{search.endpoint}",
        query=search.query,
        region=f"{country}-{search.language or 'en'}",
        timelimit=search.period,
        max_results=search.count,
        page=search.page,
    )


class _Library(httpx.AsyncBaseTransport):
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_MAX_THREADS, "ddgs")

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        call = self._threads.submit(
            _call, request.url.path.strip("/"), orjson.loads(request.read())
        )
        seconds = request.extensions["timeout"]["read"]
        try:
            return await asyncio.wait_for(asyncio.wrap_future(call), seconds)
        except TimeoutError:
            raise httpx.ReadTimeout("timed out") from None


def _call(method: str, arguments: Json) -> httpx.Response:
    from ddgs import DDGS
    from ddgs.engines import ENGINES
    from ddgs.exceptions import RatelimitException, TimeoutException

    if method == "text" and ("timelimit" in arguments or arguments["page"] > 1):
        # Its encyclopedias give the same row whatever the period or the page.
        arguments["backend"] = ",".join(name for name in ENGINES["text"] if "pedia" not in name)
    try:
        results = getattr(DDGS(), method)(arguments.pop("query"), **arguments)
    except TimeoutException:
        raise TimeoutError from None
    except RatelimitException:
        return httpx.Response(429)
    except Exception as error:
        # The library raises for no hits too, and only the message tells that from a failure.
        return httpx.Response(200 if "No results found" in str(error) else 500, json={})
    return httpx.Response(200, content=orjson.dumps({"results": results}, default=str))


PROVIDER = Adapter(
    name="ddgs",
    base_url="library://ddgs",
    key_env=None,
    transport=_Library(),
    extra="ddgs",
    supports={"search": _ALL, "news": _ALL, "images": _IMAGES},
    build=build,
    read=rows_at(
        "results",
        link="href|url",
        snippet="body",
        date="date",
        source="source",
        imageUrl="image",
        imageWidth="width",
        imageHeight="height",
        thumbnailUrl="thumbnail",
    ),
)
