"""Keenable."""

from gateway.providers.base import X_API_KEY
from gateway.providers.translate.adapter import Adapter, Outbound, post
from gateway.providers.translate.rows import rows_at
from gateway.providers.translate.search import Dates, DomainLists, Search, Supports


def build(search: Search) -> Outbound:
    return post(
        "/v1/search",
        query=search.query,
        mode="pro",
        max_results=search.count,
        published_after=search.since,
        published_before=search.until,
        site=next(iter(search.include), None),
    )


PROVIDER = Adapter(
    name="keenable",
    base_url="https://api.keenable.ai",
    key_env="KEENABLE_API_KEY",
    auth=X_API_KEY,
    supports={"search": Supports(max_count=50, dates=Dates.RANGE, domains=DomainLists(include=1))},
    build=build,
    read=rows_at("results", snippet="snippet|description", date="published_at"),
)
