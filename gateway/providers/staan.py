"""Staan. It takes a market, which is a language and a country together."""

from typing import Any

from gateway.core.endpoints import Json
from gateway.providers.translate.adapter import Adapter, Outbound, post
from gateway.providers.translate.locales import country_code, language_code
from gateway.providers.translate.rows import objects, rows
from gateway.providers.translate.search import DomainLists, Search, Supports

_MARKETS = {
    "fr": ["fr"],
    "de": ["de"],
    "en": ["us", "gb", "fr", "ca", "au", "in", "ie", "nz", "za", "sg"],
}


def market(gl: str, hl: str) -> tuple[str, str]:
    country, language = (country_code(gl, hl) or "").lower(), language_code(gl, hl)
    if language not in _MARKETS:
        language = country if country in _MARKETS else "en"
    return language, country if country in _MARKETS[language] else _MARKETS[language][0]


def country(gl: str, hl: str) -> str | None:
    chosen = market(gl, hl)[1]
    return chosen if chosen.upper() == country_code(gl, hl) else None


def language(gl: str, hl: str) -> str | None:
    chosen = market(gl, hl)[0]
    return chosen if chosen == language_code(gl, hl) else None


def build(search: Search) -> Outbound:
    return post(
        "/v2/search/web",
        q=search.query,
        offset=(search.page - 1) * 10,
        # Always sent: Staan defaults to French, and a Serper caller expects American English.
        market="-".join(market(search.country or "", search.language or "")),
        # Staan refuses `www.`. Removing it only loosens an inclusion, but would exclude too much.
        include_domains=[domain.removeprefix("www.") for domain in search.include],
        exclude_domains=[domain for domain in search.exclude if not domain.startswith("www.")],
        full_content="markdown" if search.with_pages else None,
        extra_snippets=search.with_pages or None,
    )


def read(data: Any, search: Search) -> list[Json]:
    entries = objects(data, "web.results")
    for entry in entries if search.with_pages else ():
        chunks = (snippet.get("chunk") for snippet in objects(entry, "extra_snippets"))
        entry["chunks"] = "\n\n".join(chunk for chunk in chunks if isinstance(chunk, str))
    return rows(
        entries,
        search,
        snippet="snippet",
        date="published_date",
        pageText="full_content.text|chunks",
    )


PROVIDER = Adapter(
    name="staan",
    base_url="https://api.staan.ai",
    key_env="STAAN_API_KEY",
    supports={
        "search": Supports(
            max_count=10,
            max_page=4,
            country=country,
            language=language,
            domains=DomainLists(10, 10),
            operators=True,
            max_query=400,
        )
    },
    build=build,
    read=read,
)
