"""The tools that a model sees. They offer nothing that could choose a policy or an upstream."""

from typing import Literal

from msgspec import Struct
from pydantic import ConfigDict, Field

from gateway.answers.question import Question
from gateway.api.forms import Domains, Form, recency
from gateway.api.protocols.answer import render_answer
from gateway.core.endpoints import ANSWER, IMAGES, NEWS, SCRAPE, SEARCH, Endpoint, Json
from gateway.query import (
    DEFAULT_COUNT,
    MAX_READ_PAGES,
    MAX_TEXT,
    PageQuery,
    Query,
    count_for,
)
from gateway.reader.sources import may_scrape
from gateway.request import Request
from gateway.result import Row
from gateway.runtime import Gateway

MAX_PAGE_CHARACTERS = 50_000


class Arguments(Form):
    model_config = ConfigDict(extra="forbid")


class SearchArguments(Arguments):
    query: str = Field(pattern=r"\S", max_length=MAX_TEXT, description="What to search for.")
    max_results: int = Field(default=DEFAULT_COUNT, ge=1, le=20)
    time_range: Literal["hour", "day", "week", "month", "year"] | None = Field(
        default=None, description="Only results from the past hour, day, week, month or year."
    )
    include_domains: Domains = Field(default=(), description="Only these sites, like python.org.")
    exclude_domains: Domains = Field(default=(), description="Not these sites.")


class WebArguments(SearchArguments):
    read_pages: int = Field(
        default=0,
        ge=0,
        le=MAX_READ_PAGES,
        description="Also read this many top results, and give the passages that fit the query.",
    )


class PageArguments(Arguments):
    url: str = Field(pattern=r"\S", max_length=MAX_TEXT, description="The page's http(s) URL.")
    query: str | None = Field(
        default=None, max_length=MAX_TEXT, description="Give only the passages that answer this."
    )
    max_characters: int | None = Field(default=None, ge=1, le=1_000_000)
    start_index: int = Field(default=0, ge=0, description="The next_index of an earlier read.")
    whole_page: bool = Field(
        default=False, description="Give all of it, menus too, if something seems to be missing."
    )


class AnswerArguments(Arguments):
    question: str = Field(pattern=r"\S", max_length=MAX_TEXT)
    context: str = Field(default="", max_length=MAX_TEXT, description="What the question assumes.")


class Tool(Struct, frozen=True):
    description: str
    endpoint: Endpoint
    arguments: type[SearchArguments | PageArguments | AnswerArguments] = SearchArguments

    def offered(self, request: Request) -> bool:
        """Whether the caller's policy permits this tool, and something is there to serve it."""
        used = SEARCH if self.endpoint is ANSWER else self.endpoint
        policies = request.client.policy.enforced
        route = request.routes[used]
        vendors = route.upstreams if used is not SCRAPE or may_scrape(route, policies[used]) else ()
        served = bool(vendors) or route.reader_at is not None
        return served and policies[used].permitted and policies[self.endpoint].permitted

    async def run(self, gateway: Gateway, request: Request, given: Json) -> Json:
        # Models fill in every optional argument, with whatever looks empty.
        optional = {name for name, f in self.arguments.model_fields.items() if not f.is_required()}
        given = {
            name: v for name, v in given.items() if name not in optional or v not in (None, 0, "")
        }
        arguments = self.arguments.of(given)
        await request.count(1)
        if isinstance(arguments, PageArguments):
            return await _read_page(gateway, request, arguments)
        if isinstance(arguments, AnswerArguments):
            return await _answer(gateway, request, arguments)
        return await _search(gateway, request, self.endpoint, arguments)


TOOLS = {
    "web_search": Tool(
        "Search the web. Only sources that the operator allows are found.", SEARCH, WebArguments
    ),
    "news_search": Tool("Search news articles from allowed sources.", NEWS),
    "image_search": Tool("Search for images, each with the page that it is on.", IMAGES),
    "read_page": Tool(
        "Read one web page or PDF from an allowed source, whole or in part.", SCRAPE, PageArguments
    ),
    "answer": Tool(
        "Answer a question from allowed sources, with citations.", ANSWER, AnswerArguments
    ),
}


async def _search(
    gateway: Gateway, request: Request, endpoint: Endpoint, asked: SearchArguments
) -> Json:
    query = Query(
        endpoint,
        asked.query,
        count_for(asked.max_results),
        asked.max_results,
        dates=recency(asked.time_range),
        narrowing=await asked.narrowing("include_domains", "exclude_domains"),
        read_pages=asked.read_pages if isinstance(asked, WebArguments) else 0,
    )
    (result,) = await gateway.searcher.search(request, [query])
    results = [_render_row(row, endpoint) for row in result.rows]
    return {"query": asked.query, "total_results": len(results), "results": results}


def _render_row(row: Row, endpoint: Endpoint) -> Json:
    fields = {"title": row.title, "url": row.link, "snippet": row.snippet, "date": row.date}
    fields |= {"source": row.source, "image_url": row.image_url if endpoint is IMAGES else ""}
    fields |= {"content": row.content}
    return {name: value for name, value in fields.items() if value}


async def _read_page(gateway: Gateway, request: Request, asked: PageArguments) -> Json:
    limit = asked.max_characters or (None if asked.query else MAX_PAGE_CHARACTERS)
    query = PageQuery(
        asked.url, None, asked.query, limit, asked.start_index, whole=asked.whole_page
    )
    (page,) = await gateway.reader.read(request, [query])
    shown: Json = {"url": asked.url, "text": page.text}
    if page.url != asked.url:
        shown["final_url"] = page.url
    return shown | {"truncated": True, "next_index": page.next_index} if page.next_index else shown


async def _answer(gateway: Gateway, request: Request, asked: AnswerArguments) -> Json:
    question = Question(Query(SEARCH, asked.question), asked.context)
    evidence = await gateway.answerer.gather(request, question)
    return render_answer(await gateway.answerer.write(request, evidence), evidence, request)
