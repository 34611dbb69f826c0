"""Firecrawl's search."""

from copy import replace
from typing import Any

from gateway.core.endpoints import Json
from gateway.providers.tbs import format_tbs
from gateway.providers.translate.adapter import Adapter, Outbound, Scraper, post
from gateway.providers.translate.locales import country_code
from gateway.providers.translate.rows import dig, objects, rows
from gateway.providers.translate.search import Dates, DomainLists, Search, Supports
from gateway.query import Recency

# Firecrawl turns its domain lists into `site:` operators, so they have the same limits.
_VERTICAL = Supports(
    max_count=100, country=country_code, domains=DomainLists(10, 10), operators=True, max_query=500
)


def _source(search: Search) -> str:
    return "web" if search.endpoint == "search" else search.endpoint


def _tbs(search: Search) -> str | None:
    dates = Recency(search.period, since=search.since, until=search.until)
    return format_tbs(dates) if dates != Recency() else None


def build(search: Search) -> Outbound:
    return post(
        "/v2/search",
        query=search.query,
        limit=search.count,
        sources=[{"type": _source(search)}],
        country=search.country,
        tbs=_tbs(search),
        includeDomains=search.include,
        excludeDomains=search.exclude,
        highlights=False,
        scrapeOptions={"formats": ["markdown"]} if search.with_pages else None,
    )


def read(data: Any, search: Search) -> list[Json]:
    entries = objects(data, f"data.{_source(search)}")
    for entry in entries:
        # Drop text that came through a redirect, so that the gateway reads and judges it.
        if dig(entry, "metadata.url") not in (None, entry.get("url")):
            entry.pop("markdown", None)
    return rows(
        entries,
        search,
        snippet="description|snippet",
        date="date",
        imageUrl="imageUrl",
        imageWidth="imageWidth",
        imageHeight="imageHeight",
        pageText="markdown",
    )


PROVIDER = Adapter(
    name="firecrawl",
    base_url="https://api.firecrawl.dev",
    key_env="FIRECRAWL_API_KEY",
    supports={
        "search": replace(_VERTICAL, periods="hdwmy", dates=Dates.RANGE),
        "news": _VERTICAL,
        "images": _VERTICAL,
    },
    build=build,
    read=read,
    scraper=Scraper(
        lambda page: post(
            "/v2/scrape",
            url=page.url,
            formats=["markdown"],
            onlyMainContent=False if page.whole else None,
        ),
        lambda data: dig(data, "data"),
        markdown="markdown",
        title="metadata.title",
        url="metadata.url",
    ),
    options="location categories",
    credits_field="creditsUsed",
)
