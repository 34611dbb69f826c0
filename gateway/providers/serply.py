"""Serply: Google's results."""

from gateway.providers.base import X_API_KEY
from gateway.providers.translate.adapter import Adapter, Outbound, get
from gateway.providers.translate.locales import country_code, regional_language
from gateway.providers.translate.rows import rows_at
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


PROVIDER = Adapter(
    name="serply",
    base_url="https://api.serply.io",
    key_env="SERPLY_API_KEY",
    auth=X_API_KEY,
    supports={"search": _WEB, "news": _WEB, "images": Supports(max_count=20, operators=True)},
    build=build,
    read=rows_at("results", link="link", snippet="description"),
    read_images=rows_at(
        "image_results",
        title="link.title|image.alt",
        link="link.href|link",
        imageUrl="original_image.src|original_image|image.src",
        imageWidth="original_image.width",
        imageHeight="original_image.height",
        thumbnailUrl="image.src",
    ),
)
