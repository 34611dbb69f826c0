"""Tavily's API."""

import time
from typing import Annotated, Literal

from pydantic import Field
from starlette.responses import Response

from gateway.answers.question import Question
from gateway.api.forms import Day, Domains, Form, Text, recency
from gateway.api.messages import json_response
from gateway.api.protocol import Operation, Protocol
from gateway.api.vendors import ignored_in, reply, score, status_of
from gateway.config.schema import one_or_more
from gateway.core.endpoints import ANSWER, NEWS, SCRAPE, SEARCH, Json
from gateway.core.errors import GatewayError
from gateway.providers.tavily import COUNTRIES
from gateway.query import Feature, PageQuery, PageText, Query, Recency, count_for
from gateway.request import Request
from gateway.runtime import Gateway

_COUNTRY_CODES = {name: code.lower() for code, name in COUNTRIES.items()}
_FIELDS = {Feature.COUNTRY: "country", Feature.DATES: "time_range"}
_CHUNK_CHARACTERS = 500


class TavilySearch(Form):
    query: Text
    max_results: int = Field(default=5, ge=0, le=20)
    topic: Literal["general", "news", "finance"] = "general"
    include_domains: Domains = ()
    exclude_domains: Domains = ()
    include_domains_mode: Literal["restrict", "prefer"] = "restrict"
    time_range: Literal["day", "week", "month", "year", "d", "w", "m", "y"] | None = None
    start_date: Day | None = None
    end_date: Day | None = None
    days: int | None = Field(default=None, ge=1, le=999)
    country: Text | None = None
    include_raw_content: bool | Literal["markdown", "text"] = False
    include_answer: bool | Literal["basic", "advanced"] = False
    api_key: str | None = None


class TavilyExtract(Form):
    urls: Annotated[list[Text], Field(max_length=20), one_or_more]
    format: Literal["markdown", "text"] = "markdown"
    query: Text | None = None
    chunks_per_source: int = Field(default=3, ge=1, le=5)
    api_key: str | None = None


async def search(gateway: Gateway, request: Request) -> Response:
    started, form = time.monotonic(), TavilySearch.from_body(request)
    options, limit = form.options, form.max_results or 5
    country = _COUNTRY_CODES.get((form.country or "").lower())
    if form.include_domains_mode == "prefer":
        form.include_domains, options["include_domains_mode"] = (), "prefer"
    if form.country and not country:
        options["country"] = form.country
    if form.topic == "finance":
        options["topic"] = form.topic
    pages = limit if form.include_raw_content else 0
    if answers := form.include_answer and request.client.policy.enforced[ANSWER].permitted:
        gateway.answerer.begin(request)
        pages = pages or request.snapshot.answer.read_pages
    elif form.include_answer:
        options["include_answer"] = True
    # Clients send `days` unasked, and Tavily reads it only for news.
    days = Recency("d", form.days) if form.days and form.topic == "news" else None
    as_markdown = form.include_raw_content in (True, "markdown")
    query = Query(
        NEWS if form.topic == "news" else SEARCH,
        form.query,
        count_for(limit),
        limit,
        country=country,
        dates=recency(form.time_range, form.start_date, form.end_date) or days,
        narrowing=await form.narrowing("include_domains", "exclude_domains"),
        read_pages=pages,
        page_text=PageText.MARKDOWN if as_markdown else PageText.PLAIN,
        vendor="tavily",
        extras=options,
    )
    (result,) = await gateway.searcher.search(request, [query])
    rows = [
        {"title": row.title, "url": row.link, "content": row.snippet, "score": score(rank)}
        | {"raw_content": (form.include_raw_content and row.content) or None, **row.native}
        | ({"published_date": row.date} if row.date else {})
        for rank, row in enumerate(result.rows)
    ]
    content: Json = {"query": form.query, "answer": None, "images": [], "results": rows}
    if answers:
        # The answer is written from these rows, so its citation markers are their positions.
        evidence = await gateway.answerer.choose(request, Question(result.query), result.rows, ())
        content["answer"] = (await gateway.answerer.write(request, evidence)).text
    return reply(content | _timing_and_id(request, started), ignored_in(result, _FIELDS))


async def extract(gateway: Gateway, request: Request) -> Response:
    started, form = time.monotonic(), TavilyExtract.from_body(request)
    await request.count(len(form.urls))
    limit = form.chunks_per_source * _CHUNK_CHARACTERS if form.query else None
    extras = {"includeMarkdown": form.format == "markdown"}
    queries = [PageQuery(url, None, form.query, limit, extras=extras) for url in form.urls]
    rows, failed = [], []
    for url, page in zip(form.urls, await gateway.reader.read_each(request, queries), strict=True):
        if isinstance(page, GatewayError):
            failed.append({"url": url, "error": page.message})
        else:
            rows.append(
                {"url": url, "title": page.title, "raw_content": page.markdown, "images": []}
            )
    content = {"results": rows, "failed_results": failed}
    return reply(content | _timing_and_id(request, started), form.options)


def _timing_and_id(request: Request, started: float) -> Json:
    seconds = round(time.monotonic() - started, 3)
    return {"response_time": seconds, "request_id": request.id}


PROTOCOL = Protocol(
    [
        Operation("/search", SEARCH.name, search, form=TavilySearch),
        Operation("/extract", SCRAPE.name, extract, form=TavilyExtract),
    ],
    vendor="tavily",
    prefixes=["/tavily"],
    key_field="api_key",
    error=lambda error: json_response({"detail": {"error": error.message}}, status_of(error)),
)
