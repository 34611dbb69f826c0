"""Brave Search."""

from copy import replace

import httpx

from gateway.providers.base import Auth, Problem
from gateway.providers.retry_after import whole_seconds
from gateway.providers.translate.adapter import Adapter, Outbound, by_code, get
from gateway.providers.translate.locales import (
    GOOGLE_LANGUAGES,
    MAIN_MARKETS,
    listed_country,
    listed_language,
)
from gateway.providers.translate.rows import rows_at
from gateway.providers.translate.search import Dates, DomainLists, Search, Supports

_IMAGES = Supports(
    max_count=200,
    country=listed_country(MAIN_MARKETS),
    language=listed_language(
        "ar eu bn bg ca zh-hans zh-hant hr cs da nl en en-gb et fi fr gl de gu he hi hu is it jp "
        "kn ko lv lt ms ml mr nb pl pt-br pt-pt pa ro ru sr sk sl es sv ta te th tr uk vi",
        GOOGLE_LANGUAGES | {"ja": "jp"},
    ),
    operators=True,
    max_query=400,
    max_words=50,
)
# Goggles travel in the URL, so their number is kept modest.
_NEWS = replace(
    _IMAGES,
    max_count=50,
    max_page=10,
    periods="dwmy",
    dates=Dates.RANGE,
    domains=DomainLists(50, 50),
)
_CODES = {
    "SUBSCRIPTION_TOKEN_INVALID": Problem.AUTH,
    "QUOTA_LIMITED": Problem.CREDITS,
    # Some plans have no Goggles.
    "OPTION_NOT_IN_PLAN": Problem.STEERING,
}


def build(search: Search) -> Outbound:
    goggles = [f"$discard,site={domain}" for domain in search.exclude]
    if search.include:
        goggles = ["$discard", *(f"$site={domain}" for domain in search.include)]
    return get(
        f"/res/v1/{'web' if search.endpoint == 'search' else search.endpoint}/search",
        q=search.query,
        count=search.count,
        offset=search.page - 1 or None,
        country=search.country,
        search_lang=search.language,
        freshness=f"p{search.period}" if search.period else search.span,
        goggles="\n".join(goggles) or None,
        text_decorations="false" if search.endpoint == "search" else None,
    )


def reset_in(headers: httpx.Headers, now: float) -> float | None:
    # The per-second window comes first, then the monthly one.
    return whole_seconds(headers.get("x-ratelimit-reset", "").partition(",")[0])


PROVIDER = Adapter(
    name="brave",
    safe_search={"safesearch": "strict"},
    base_url="https://api.search.brave.com",
    key_env="BRAVE_SEARCH_API_KEY",
    auth=Auth("x-subscription-token"),
    supports={"search": replace(_NEWS, max_count=20), "news": _NEWS, "images": _IMAGES},
    build=build,
    read=rows_at(
        {"search": "web.results", "news": "results"},
        snippet="description",
        date="age|page_age",
        native="extra_snippets page_age language",
    ),
    read_images=rows_at(
        "results",
        source="source",
        imageUrl="properties.url",
        imageWidth="properties.width",
        imageHeight="properties.height",
        thumbnailUrl="thumbnail.src",
        native="page_fetched confidence",
    ),
    options="safesearch ui_lang spellcheck extra_snippets units",
    quirks=by_code("error.code", _CODES),
    reset_in=reset_in,
)
