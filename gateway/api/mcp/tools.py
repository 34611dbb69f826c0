"""The tools that a model sees. They offer nothing that could choose a policy or an upstream."""

from dataclasses import dataclass
from typing import Literal

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gateway.api.params import parse_request
from gateway.api.plain import search_rows
from gateway.endpoints import DEFAULT_NUM, ENDPOINTS, IMAGES, SCRAPE, SEARCH, Endpoint, Json
from gateway.errors import bad_request
from gateway.pipeline import Call
from gateway.runtime import Gateway

MAX_PAGE_CHARACTERS = 50_000
_ROW_FIELDS = {
    "title": "title",
    "link": "url",
    "snippet": "snippet",
    "date": "date",
    "source": "source",
}


class SearchArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    query: str = Field(pattern=r"\S", description="What to search for.")
    max_results: int = Field(default=DEFAULT_NUM, ge=1, le=20)
    time_range: Literal["hour", "day", "week", "month", "year"] | None = Field(
        default=None, description="Only results from the past hour, day, week, month or year."
    )


class PageArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str = Field(description="The page's http(s) URL.")


@dataclass(frozen=True, slots=True)
class Tool:
    description: str
    endpoint: Endpoint

    @property
    def arguments(self) -> type[SearchArguments | PageArguments]:
        return PageArguments if self.endpoint is SCRAPE else SearchArguments

    def offered(self, call: Call) -> bool:
        served = bool(call.snapshot.routes[self.endpoint].upstreams)
        return served and call.client.policy.enforced[self.endpoint].permitted

    async def run(self, gateway: Gateway, call: Call, given: Json) -> Json:
        try:
            arguments = self.arguments.model_validate(given)
        except ValidationError as invalid:
            problems = (f"{error['loc'][0]}: {error['msg']}" for error in invalid.errors())
            raise bad_request("; ".join(problems)) from None
        if isinstance(arguments, PageArguments):
            return await _read_page(gateway, call, arguments.url)
        return await _search(gateway, call, self.endpoint, arguments)


TOOLS = {
    "web_search": Tool("Search the web. Only sources that the operator allows are found.", SEARCH),
    "news_search": Tool("Search news articles from allowed sources.", ENDPOINTS["news"]),
    "image_search": Tool("Search for images, each with the page that it is on.", IMAGES),
    "read_page": Tool("Read the text of one web page from an allowed source.", SCRAPE),
}


async def _search(gateway: Gateway, call: Call, endpoint: Endpoint, asked: SearchArguments) -> Json:
    parameters = {"q": asked.query, "tbs": asked.time_range and f"qdr:{asked.time_range[0]}"}
    rows = await search_rows(gateway, call, endpoint, parameters, asked.max_results)
    fields = _ROW_FIELDS | ({"imageUrl": "image_url"} if endpoint is IMAGES else {})
    results = [{ours: row[name] for name, ours in fields.items() if row.get(name)} for row in rows]
    return {"query": asked.query, "total_results": len(results), "results": results}


async def _read_page(gateway: Gateway, call: Call, url: str) -> Json:
    answer = await gateway.pipeline.search(call, parse_request(SCRAPE, {"url": url}, {}))
    reply = orjson.loads(answer.body)
    text = str(reply.get("text") or reply.get("markdown") or "")
    page = {"url": url, "text": text[:MAX_PAGE_CHARACTERS]}
    return page | {"truncated": True} if len(text) > MAX_PAGE_CHARACTERS else page
