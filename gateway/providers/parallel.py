"""Parallel."""

from gateway.providers.base import X_API_KEY
from gateway.providers.translate.adapter import Adapter, Outbound, post
from gateway.providers.translate.locales import country_code
from gateway.providers.translate.rows import rows_at
from gateway.providers.translate.search import Dates, DomainLists, Search, Supports

# Parallel ignores exclusions when there are inclusions.
_WEB = Supports(
    max_count=20,
    country=country_code,
    dates=Dates.SINCE,
    domains=DomainLists(200, 200),
    max_query=200,
)


def build(search: Search) -> Outbound:
    sources = {
        "include_domains": search.include,
        "exclude_domains": search.exclude,
        "after_date": search.since,
    }
    settings = {"max_results": search.count, "location": search.country, "source_policy": sources}
    return post(
        "/v1/search", search_queries=[search.query], mode="basic", advanced_settings=settings
    )


PROVIDER = Adapter(
    name="parallel",
    base_url="https://api.parallel.ai",
    key_env="PARALLEL_API_KEY",
    auth=X_API_KEY,
    supports={"search": _WEB},
    build=build,
    read=rows_at("results", snippet="excerpts", date="publish_date"),
)
