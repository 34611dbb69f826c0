"""The helpers with which an adapter turns a query into a request, and a reply into rows."""

from gateway.providers.tbs import american
from gateway.providers.translate.adapter import Adapter, Outbound, Scraper, get, post
from gateway.providers.translate.rows import dig, distinct, first, objects, rows
from gateway.providers.translate.search import (
    GOOGLE_LANGUAGES,
    MAIN_MARKETS,
    Dates,
    DomainLists,
    Search,
    Supports,
    country_code,
    language_code,
    listed_country,
    listed_language,
    regional_language,
)

__all__ = [
    "GOOGLE_LANGUAGES",
    "MAIN_MARKETS",
    "Adapter",
    "Dates",
    "DomainLists",
    "Outbound",
    "Scraper",
    "Search",
    "Supports",
    "american",
    "country_code",
    "dig",
    "distinct",
    "first",
    "get",
    "language_code",
    "listed_country",
    "listed_language",
    "objects",
    "post",
    "regional_language",
    "rows",
]
