"""Perplexity's Search API, which returns pages rather than an answer."""

from gateway.providers.tbs import american
from gateway.providers.translate.adapter import Adapter, Outbound, post
from gateway.providers.translate.locales import country_code, language_code
from gateway.providers.translate.rows import rows_at
from gateway.providers.translate.search import Dates, DomainLists, Search, Supports

_WEB = Supports(
    max_count=20,
    country=country_code,
    language=language_code,
    periods="hdwmy",
    dates=Dates.RANGE,
    domains=DomainLists(20, 20),
)


def build(search: Search) -> Outbound:
    return post(
        "/search",
        query=search.query,
        max_results=search.count,
        search_context_size="low",
        country=search.country,
        search_language_filter=search.language and [search.language],
        search_recency_filter=search.period_name,
        search_after_date_filter=search.since and american(search.since),
        search_before_date_filter=search.until and american(search.until),
        search_domain_filter=search.include or [f"-{domain}" for domain in search.exclude],
    )


PROVIDER = Adapter(
    name="perplexity",
    base_url="https://api.perplexity.ai",
    key_env="PERPLEXITY_API_KEY",
    supports={"search": _WEB},
    build=build,
    read=rows_at("results", snippet="snippet", date="date", native="snippet last_updated"),
    options="search_context_size search_mode search_language_filter max_tokens max_tokens_per_page",
)
