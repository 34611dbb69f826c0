"""Ollama's hosted web search."""

from typing import Any

from gateway.core.endpoints import Json
from gateway.providers.translate.adapter import Adapter, Outbound, post
from gateway.providers.translate.rows import objects, rows
from gateway.providers.translate.search import Search, Supports


def build(search: Search) -> Outbound:
    return post("/api/web_search", query=search.query, max_results=search.count)


def read(data: Any, search: Search) -> list[Json]:
    return rows(objects(data, "results"), title="title", link="url", snippet="content")


PROVIDER = Adapter(
    name="ollama",
    base_url="https://ollama.com",
    key_env="OLLAMA_API_KEY",
    supports={"search": Supports(max_count=10)},
    build=build,
    read=read,
)
