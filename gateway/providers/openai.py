"""OpenAI's web search tool. Snippets come from its search results, never from the model."""

import re
from typing import Any

from gateway.core.endpoints import Json
from gateway.providers.base import Diagnosis, Problem
from gateway.providers.translate.adapter import Adapter, Outbound, post
from gateway.providers.translate.locales import country_code
from gateway.providers.translate.rows import dig, distinct, objects, rows
from gateway.providers.translate.search import DomainLists, Search, Supports

_NO_CREDIT = {"insufficient_quota", "credit_balance_exhausted"}
_TRACKING = re.compile(r"(?<=[?&])utm_source=[^&#]*&|[?&]utm_source=[^&#]*")


def build(search: Search) -> Outbound:
    tool = {
        "type": "web_search",
        "filters": {"allowed_domains": search.include},
        "user_location": search.user_location,
    }
    return post(
        "/v1/responses",
        model=search.model,
        input=search.prompt,
        tools=[tool],
        include=["web_search_call.results"],
        # Each search is billed, and every query is otherwise stored.
        max_tool_calls=1,
        store=False,
    )


def _output(body: Any, kind: str) -> list[Json]:
    return [item for item in objects(body, "output") if item.get("type") == kind]


def _hits(body: Any) -> list[Json]:
    found = [hit for call in _output(body, "web_search_call") for hit in objects(call, "results")]
    parts = (part for message in _output(body, "message") for part in objects(message, "content"))
    notes = (note for part in parts for note in objects(part, "annotations"))
    return found + [note for note in notes if note.get("type") == "url_citation"]


def read(data: Any, search: Search) -> list[Json]:
    found = rows(_hits(data), search, snippet="snippet")
    return distinct([row | {"link": _TRACKING.sub("", row["link"])} for row in found])


def quirks(status: int, body: Json) -> Diagnosis | Problem | None:
    if any(str(dig(body, f"error.{name}")) in _NO_CREDIT for name in ("type", "code")):
        return Problem.CREDITS
    if status >= 300:
        return None
    calls = _output(body, "web_search_call")
    states = [item.get("status") for item in (body, *calls)]
    unfinished = not calls or any(state not in (None, "completed") for state in states)
    if states[0] in ("failed", "cancelled") or (unfinished and not _hits(body)):
        return Diagnosis(Problem.FAILED, "did not finish its search")
    return None


PROVIDER = Adapter(
    name="openai",
    base_url="https://api.openai.com",
    key_env="OPENAI_API_KEY",
    default_model="gpt-5.6-luna",
    timeout_seconds=60,
    supports={
        "search": Supports(max_count=100, country=country_code, domains=DomainLists(include=100))
    },
    build=build,
    read=read,
    quirks=quirks,
)
