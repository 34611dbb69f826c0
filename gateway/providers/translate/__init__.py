"""From Serper's language to another provider's and back. Everything that an adapter imports."""

from gateway.providers.translate.adapter import Adapter, Outbound, get, post
from gateway.providers.translate.rows import dig, distinct, objects, rows
from gateway.providers.translate.search import (
    GOOGLE_LANGUAGES,
    MAIN_MARKETS,
    Dates,
    DomainLists,
    Search,
    Supports,
    american,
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
    "Search",
    "Supports",
    "american",
    "country_code",
    "dig",
    "distinct",
    "get",
    "language_code",
    "listed_country",
    "listed_language",
    "objects",
    "post",
    "regional_language",
    "rows",
]
