"""Linkup. Its images name no source page, so they are not offered."""

from typing import Any

from gateway.core.endpoints import Json
from gateway.providers.base import Problem
from gateway.providers.translate.adapter import Adapter, Outbound, by_code, post
from gateway.providers.translate.rows import objects, rows
from gateway.providers.translate.search import Dates, DomainLists, Search, Supports

_CODES = {
    "SEARCH_QUERY_NO_RESULT": Problem.NO_HITS,
    "INSUFFICIENT_FUNDS_CREDITS": Problem.CREDITS,
    "EXCEED_BUDGET_LIMIT": Problem.CREDITS,
}


def build(search: Search) -> Outbound:
    return post(
        "/v1/search",
        q=search.query,
        depth="standard",
        outputType="searchResults",
        maxResults=search.count,
        fromDate=search.since,
        toDate=search.until,
        includeDomains=search.include,
        excludeDomains=search.exclude,
    )


def read(data: Any, search: Search) -> list[Json]:
    pages = [entry for entry in objects(data, "results") if entry.get("type") != "image"]
    return rows(pages, search, title="name", snippet="content")


PROVIDER = Adapter(
    name="linkup",
    base_url="https://api.linkup.so",
    key_env="LINKUP_API_KEY",
    supports={
        "search": Supports(
            max_count=100, dates=Dates.RANGE, domains=DomainLists(50, 50, together=True)
        )
    },
    build=build,
    read=read,
    quirks=by_code("error.code", _CODES),
)
