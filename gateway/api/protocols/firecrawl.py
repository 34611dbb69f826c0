"""Firecrawl's API, version 2."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field
from starlette.responses import Response

from gateway.api.forms import Count, Domains, Form, Text
from gateway.api.messages import json_response
from gateway.api.protocol import Operation, Protocol
from gateway.api.vendors import ignored_in, reply, status_of
from gateway.core.endpoints import ENDPOINTS, SCRAPE, SEARCH, Json
from gateway.core.errors import GatewayError
from gateway.providers.tbs import parse_tbs
from gateway.query import Feature, PageQuery, PageText, Query, count_for
from gateway.request import Request
from gateway.result import Row
from gateway.runtime import Gateway

MAX_PAGES = 20
_FIELDS = {Feature.COUNTRY: "country", Feature.DATES: "tbs"}
# A format or a source is given as "name" or as {"type": "name"}.
_type_name = BeforeValidator(lambda value: value.get("type") if isinstance(value, dict) else value)


class FirecrawlFormats(Form):
    formats: Sequence[Annotated[str, _type_name]] = Field(default=("markdown",), max_length=20)
    onlyMainContent: bool = True

    def ignored(self, *served: str) -> list[str]:
        """List the unknown options, and the formats that were asked for but not served."""
        return [*self.options, *(f"formats.{name}" for name in self.formats if name not in served)]


class FirecrawlScrape(FirecrawlFormats):
    url: Text
    origin: str | None = None


class FirecrawlSearch(Form):
    query: Text
    limit: Count = 5
    sources: Sequence[Annotated[Literal["web", "news", "images"], _type_name]] = ("web",)
    includeDomains: Domains = ()
    excludeDomains: Domains = ()
    tbs: Text | None = None
    country: Text | None = None
    scrapeOptions: FirecrawlFormats | None = None
    origin: str | None = None


async def search(gateway: Gateway, request: Request) -> Response:
    form = FirecrawlSearch.from_body(request)
    sources, reading = dict.fromkeys(form.sources), form.scrapeOptions
    narrowed = await form.narrowing("includeDomains", "excludeDomains")
    await request.count(len(sources))
    dates, only_dates = parse_tbs(form.tbs) if form.tbs else (None, True)
    data, ignored = {}, [] if only_dates else ["tbs"]
    for source in sources:
        query = Query(
            ENDPOINTS.get(source, SEARCH),
            form.query,
            count_for(form.limit),
            form.limit,
            country=form.country and form.country.lower(),
            dates=dates,
            narrowing=narrowed,
            read_pages=MAX_PAGES if reading and source != "images" else 0,
            page_text=PageText.MARKDOWN,
            whole_pages=bool(reading and not reading.onlyMainContent),
            vendor="firecrawl",
            extras=form.options,
        )
        (result,) = await gateway.searcher.search(request, [query])
        data[source] = [_render_row(row, rank, source) for rank, row in enumerate(result.rows, 1)]
        ignored += ignored_in(result, _FIELDS)
    ignored += [f"scrapeOptions.{name}" for name in reading.ignored("markdown")] if reading else []
    return reply({"success": True, "data": data}, ignored)


def _render_row(row: Row, rank: int, source: str) -> Json:
    shown: Json = {"url": row.link, "title": row.title, "position": rank}
    if source == "images":
        return shown | {"imageUrl": row.image_url}
    shown |= {"description": row.snippet} if source == "web" else {"snippet": row.snippet}
    if row.date:
        shown["date"] = row.date
    # The SDK takes any row with a `markdown` key, even a null one, for a document.
    if row.content:
        shown["markdown"] = row.content
        shown["metadata"] = {"title": row.title, "sourceURL": row.link, "url": row.link}
    return shown


async def scrape(gateway: Gateway, request: Request) -> Response:
    form = FirecrawlScrape.from_body(request)
    extras = {"includeMarkdown": True} | ({"includeLinks": True} if "links" in form.formats else {})
    query = PageQuery(form.url, extras=extras, whole=not form.onlyMainContent)
    (page,) = await gateway.reader.read(request, [query])
    metadata = {"title": page.title, "sourceURL": form.url, "url": page.url, "statusCode": 200}
    data: Json = {"markdown": page.markdown, "metadata": metadata}
    if "links" in form.formats and "links" in page.blocks:
        data["links"] = page.blocks["links"]
    return reply({"success": True, "data": data}, form.ignored(*data))


def _error(error: GatewayError) -> Response:
    # The SDKs would ask three times for a page that gave a 502.
    status = 500 if error.code == "page_unreadable" else status_of(error)
    return json_response({"success": False, "error": error.message}, status)


PROTOCOL = Protocol(
    [
        Operation("/v2/search", SEARCH.name, search, form=FirecrawlSearch),
        Operation("/v2/scrape", SCRAPE.name, scrape, form=FirecrawlScrape),
    ],
    vendor="firecrawl",
    # The synchronous Python client drops a prefix.
    prefixes=["/firecrawl", ""],
    error=_error,
)
