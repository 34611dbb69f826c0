"""Claude's web search tool. Snippets are the passages that it cites, never its own words."""

from typing import Any

from gateway.core.endpoints import Json
from gateway.providers.base import X_API_KEY, Diagnosis, Problem
from gateway.providers.translate.adapter import Adapter, Outbound, post
from gateway.providers.translate.locales import country_code
from gateway.providers.translate.rows import dig, distinct, objects, rows
from gateway.providers.translate.search import DomainLists, Search, Supports


def build(search: Search) -> Outbound:
    tool = {
        "type": "web_search_20250305",
        "name": "web_search",
        "max_uses": 1,
        "allowed_domains": search.include,
        "blocked_domains": search.exclude,
        "user_location": search.user_location,
    }
    messages = [{"role": "user", "content": search.prompt}]
    return post(
        "/v1/messages", model=search.model, max_tokens=1024, messages=messages, tools=[tool]
    )


def _searches(body: Any) -> list[Json]:
    return [b for b in objects(body, "content") if b.get("type") == "web_search_tool_result"]


def _hits(body: Any) -> list[Json]:
    answered = (block for block in _searches(body) if not dig(block, "content.error_code"))
    return [hit for block in answered for hit in objects(block, "content")]


def read(data: Any, search: Search) -> list[Json]:
    citations = [
        cited for block in objects(data, "content") for cited in objects(block, "citations")
    ]
    passages = {str(cited.get("url")): cited.get("cited_text") for cited in reversed(citations)}
    hits = [hit | {"cited": passages.get(str(hit.get("url")))} for hit in _hits(data)]
    return distinct(rows(hits, search, snippet="cited", date="page_age"))


def quirks(status: int, body: Json) -> Diagnosis | Problem | None:
    message = str(dig(body, "error.message"))
    if status == 400 and ("credit balance" in message or "API usage limits" in message):
        return Problem.CREDITS
    if status == 400 and "not accessible to our user agent" in message:
        return Problem.STEERING
    if status == 400 and ("user_location" in message or "country code" in message.lower()):
        return Problem.COUNTRY
    if status >= 300 or _hits(body):
        return None
    codes = [dig(block, "content.error_code") for block in _searches(body)]
    if "too_many_requests" in codes:
        return Problem.RATE
    if any(codes) or not codes or body.get("stop_reason") == "pause_turn":
        return Diagnosis(Problem.FAILED, "did not finish its search")
    return None


PROVIDER = Adapter(
    name="claude",
    base_url="https://api.anthropic.com",
    key_env="ANTHROPIC_API_KEY",
    auth=X_API_KEY,
    headers={"anthropic-version": "2023-06-01"},
    default_model="claude-haiku-4-5-20251001",
    timeout_seconds=60,
    supports={"search": Supports(max_count=100, country=country_code, domains=DomainLists(50, 50))},
    build=build,
    read=read,
    quirks=quirks,
)
