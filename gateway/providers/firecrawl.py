"""Firecrawl's search."""

from dataclasses import replace
from typing import Any

from gateway.endpoints import Json
from gateway.model.query import Recency
from gateway.providers.tbs import format_tbs
from gateway.providers.translate import (
    Adapter,
    Dates,
    DomainLists,
    Outbound,
    Search,
    Supports,
    country_code,
    objects,
    post,
    rows,
)

# Its lists become `site:` operators, so they are no roomier than those.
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
    )


def read(data: Any, search: Search) -> list[Json]:
    return rows(
        objects(data, f"data.{_source(search)}"),
        title="title",
        link="url",
        snippet="description|snippet",
        date="date",
        imageUrl="imageUrl",
        imageWidth="imageWidth",
        imageHeight="imageHeight",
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
    credits_field="creditsUsed",
)
