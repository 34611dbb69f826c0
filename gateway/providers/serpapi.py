"""SerpApi's light Google engines."""

from copy import replace
from typing import Any

from gateway.core.endpoints import Json
from gateway.providers.base import Auth, Problem
from gateway.providers.translate.adapter import Adapter, Outbound, get
from gateway.providers.translate.locales import country_code, regional_language
from gateway.providers.translate.rows import dig, objects, rows
from gateway.providers.translate.search import Search, Supports

_ENGINES = {
    "search": ("google_light", "organic_results"),
    "news": ("google_news_light", "news_results"),
    "images": ("google_images_light", "images_results"),
}
_VERTICAL = Supports(
    max_count=10, max_page=100, country=country_code, language=regional_language, operators=True
)


def build(search: Search) -> Outbound:
    return get(
        "/search.json",
        engine=_ENGINES[search.endpoint][0],
        q=search.query,
        start=search.offset or None,
        gl=search.country and search.country.lower(),
        hl=search.language,
        as_qdr=search.period,
    )


def read(data: Any, search: Search) -> list[Json]:
    found = rows(
        objects(data, _ENGINES[search.endpoint][1]),
        search,
        link="link",
        snippet="snippet",
        date="date",
        source="source|source.name",
        imageUrl="original",
        thumbnailUrl="thumbnail",
        displayedLink="displayed_link",
    )
    for row in found:
        if row["link"].startswith(("/goto?", "/url?")):
            row["link"] = f"https://www.google.com{row['link']}"
    return found


def quirks(status: int, body: Json) -> Problem | None:
    error, outcome = str(body.get("error", "")).lower(), dig(body, "search_metadata.status")
    if status == 429 and "out of searches" in error:
        return Problem.CREDITS
    if status == 200 and outcome == "Error":
        return Problem.FAILED
    return Problem.NO_HITS if status == 200 and outcome == "Success" and error else None


PROVIDER = Adapter(
    name="serpapi",
    safe_search={"safe": "active"},
    base_url="https://serpapi.com",
    key_env="SERPAPI_API_KEY",
    auth=Auth("api_key", in_query=True),
    supports={
        "search": replace(_VERTICAL, periods="dwmy"),
        "news": _VERTICAL,
        "images": replace(_VERTICAL, max_count=100),
    },
    build=build,
    read=read,
    quirks=quirks,
)
