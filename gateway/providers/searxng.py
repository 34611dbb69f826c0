"""SearXNG, on the operator's own server."""

import re

from gateway.core.endpoints import Json
from gateway.providers.base import Diagnosis, Problem
from gateway.providers.translate.adapter import Adapter, Outbound, get
from gateway.providers.translate.locales import country_code, regional_language
from gateway.providers.translate.rows import rows_at
from gateway.providers.translate.search import Search, Supports

# `!g` picks an engine, `!!g` redirects to another site, `:de` and `<3` change settings.
_COMMAND = re.compile(r"(?<!\S)(?=!!|[!?:]\w|<\d)[!:<?]+")
_NO_JSON = "has JSON turned off; add json to search.formats in its settings.yml"
_LIMITER = (
    "is refusing the gateway as a bot; set server.limiter to false in its settings.yml, "
    "or add the gateway's address to pass_ip in its limiter.toml"
)


def country(gl: str, hl: str) -> str | None:
    """Return the country only if it can be a language's region, the one form SearXNG takes."""
    language = regional_language(gl, hl)
    return country_code(gl, hl) if language and "-" not in language else None


_ALL = Supports(
    max_count=100,
    max_page=100,
    country=country,
    language=regional_language,
    periods="dwmy",
    operators=True,
)


def build(search: Search) -> Outbound:
    return get(
        "/search",
        q=_COMMAND.sub("", search.query),
        format="json",
        categories="general" if search.endpoint == "search" else search.endpoint,
        pageno=search.page,
        language="-".join(filter(None, (search.language, search.country))) or None,
        time_range=search.period_name,
    )


def quirks(status: int, body: Json) -> Diagnosis | None:
    if not body.get("results") and body.get("unresponsive_engines"):
        return Diagnosis(Problem.FAILED, "found nothing because its engines are unresponsive")
    return None


PROVIDER = Adapter(
    name="searxng",
    safe_search={"safesearch": "2"},
    base_url=None,
    base_url_env="SEARXNG_URL",
    key_env=None,
    supports={"search": _ALL, "news": _ALL, "images": _ALL},
    build=build,
    read=rows_at(
        "results",
        snippet="content",
        date="publishedDate",
        native="score content engine engines category",
    ),
    read_images=rows_at("results", imageUrl="img_src", thumbnailUrl="thumbnail_src"),
    options="safesearch engines categories",
    statuses={403: Diagnosis(Problem.AUTH, _NO_JSON), 429: Diagnosis(Problem.RATE, _LIMITER)},
    quirks=quirks,
)
