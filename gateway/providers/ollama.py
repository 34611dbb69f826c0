"""Ollama's hosted web search."""

from gateway.providers.translate.adapter import Adapter, Outbound, post
from gateway.providers.translate.rows import rows_at
from gateway.providers.translate.search import Search, Supports


def build(search: Search) -> Outbound:
    return post("/api/web_search", query=search.query, max_results=search.count)


PROVIDER = Adapter(
    name="ollama",
    base_url="https://ollama.com",
    key_env="OLLAMA_API_KEY",
    supports={"search": Supports(max_count=10)},
    build=build,
    read=rows_at("results", snippet="content"),
)
