"""Z.ai. Its domain and time filters are documented only for another engine, so none is sent."""

from gateway.providers.base import Problem
from gateway.providers.translate.adapter import Adapter, Outbound, by_code, post
from gateway.providers.translate.rows import rows_at
from gateway.providers.translate.search import Search, Supports

_CODES = {"401": Problem.AUTH, "1001": Problem.AUTH, "1113": Problem.CREDITS}


def build(search: Search) -> Outbound:
    return post(
        "/api/paas/v4/web_search",
        search_engine="search-prime",
        search_query=search.query,
        count=search.count,
    )


PROVIDER = Adapter(
    name="zai",
    base_url="https://api.z.ai",
    key_env="ZAI_API_KEY",
    supports={"search": Supports(max_count=50)},
    build=build,
    read=rows_at("search_result", link="link", snippet="content", date="publish_date"),
    quirks=by_code("error.code|code", _CODES),
)
