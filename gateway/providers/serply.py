"""Serply: Google's results."""

from typing import Any

from gateway.core.endpoints import Json
from gateway.providers.base import X_API_KEY
from gateway.providers.translate.adapter import Adapter, Outbound, get
from gateway.providers.translate.locales import country_code, regional_language
from gateway.providers.translate.rows import objects, rows
from gateway.providers.translate.search import Search, Supports

_WEB = Supports(
    max_count=10,
    max_page=100,
    country=country_code,
    language=regional_language,
    periods="dwmy",
    operators=True,
)


def build(search: Search) -> Outbound:
    if search.endpoint == "images":
        return get("/v1/image", q=search.query)
    return get(
        "/v1/search",
        q=search.query,
        num=search.count,
        start=search.offset or None,
        gl=search.country and search.country.lower(),
        hl=search.language,
        tbs=search.period and f"qdr:{search.period}",
        # /v1/news gives Google's redirect links, which name no source.
        tbm="nws" if search.endpoint == "news" else None,
    )


def read(data: Any, search: Search) -> list[Json]:
    if search.endpoint != "images":
        return rows(objects(data, "results"), title="title", link="link", snippet="description")
    return rows(
        objects(data, "image_results"),
        title="link.title|image.alt",
        link="link.href|link",
        imageUrl="original_image.src|original_image|image.src",
        imageWidth="original_image.width",
        imageHeight="original_image.height",
        thumbnailUrl="image.src",
    )


PROVIDER = Adapter(
    name="serply",
    base_url="https://api.serply.io",
    key_env="SERPLY_API_KEY",
    auth=X_API_KEY,
    supports={"search": _WEB, "news": _WEB, "images": Supports(max_count=20, operators=True)},
    build=build,
    read=read,
)
