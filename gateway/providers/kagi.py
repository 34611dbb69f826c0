"""Kagi."""

from gateway.providers.base import Diagnosis, Problem
from gateway.providers.translate.adapter import Adapter, Outbound, post
from gateway.providers.translate.locales import country_code
from gateway.providers.translate.rows import rows_at
from gateway.providers.translate.search import Dates, DomainLists, Search, Supports

_ALL = Supports(
    max_count=1024,
    max_page=10,
    country=country_code,
    dates=Dates.RANGE,
    domains=DomainLists(10, 10, together=True),
)
_LISTS = {"search": "data.search", "news": "data.news", "images": "data.image"}
_WRONG_ADDRESS = "refuses this machine's IP address; check the key's restrictions"


def build(search: Search) -> Outbound:
    return post(
        "/api/v1/search",
        query=search.query,
        limit=search.count,
        page=search.page,
        workflow=None if search.endpoint == "search" else search.endpoint,
        filters={"region": search.country, "after": search.since, "before": search.until},
        lens={"sites_included": search.include, "sites_excluded": search.exclude},
    )


PROVIDER = Adapter(
    name="kagi",
    base_url="https://kagi.com",
    key_env="KAGI_API_KEY",
    supports=dict.fromkeys(_LISTS, _ALL),
    build=build,
    read=rows_at(
        _LISTS,
        snippet="snippet",
        date="time",
        imageUrl="image.url",
        imageWidth="image.width",
        imageHeight="image.height",
    ),
    statuses={403: Diagnosis(Problem.AUTH, _WRONG_ADDRESS)},
)
