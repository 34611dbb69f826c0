"""Perplexity's Search API, whose shape LiteLLM's proxy also has."""

from datetime import date
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field
from starlette.responses import Response

from gateway.api.forms import Domains, Form, Text, narrowing, recency
from gateway.api.messages import json_response, parse_json
from gateway.api.protocol import Operation, Protocol
from gateway.api.vendors import ignored_in, reply, status_of
from gateway.config.schema import one_or_more
from gateway.core.endpoints import SEARCH
from gateway.core.errors import GatewayError
from gateway.providers.tbs import american_day
from gateway.query import Feature, Query, count_for
from gateway.request import Request
from gateway.runtime import Gateway

_NAMES = {
    Feature.COUNTRY: "country",
    Feature.LANGUAGE: "search_language_filter",
    Feature.DATES: "search_recency_filter",
}
_Day = Annotated[date | None, BeforeValidator(lambda value: american_day(str(value)), str)]


class PerplexitySearch(Form):
    query: Annotated[list[Text], Field(max_length=5), one_or_more]
    max_results: int = Field(default=10, ge=1, le=50)
    country: Text | None = None
    search_domain_filter: Domains = ()
    search_language_filter: list[Text] = Field(default=[], max_length=20)
    search_recency_filter: Literal["hour", "day", "week", "month", "year"] | None = None
    search_after_date_filter: _Day = None
    search_before_date_filter: _Day = None


async def search(gateway: Gateway, request: Request) -> Response:
    form = PerplexitySearch.of(parse_json(request.body))
    options, languages, domains = (
        form.options,
        form.search_language_filter,
        form.search_domain_filter,
    )
    if len(languages) > 1:
        options["search_language_filter"] = languages
    narrowed = await narrowing(
        ("search_domain_filter", [each for each in domains if not each.startswith("-")]),
        ("search_domain_filter", [each[1:] for each in domains if each.startswith("-")]),
    )
    days = form.search_after_date_filter, form.search_before_date_filter
    await request.count(len(form.query))
    queries = [
        Query(
            SEARCH,
            text,
            count_for(form.max_results),
            form.max_results,
            country=form.country and form.country.lower(),
            language=languages[0] if len(languages) == 1 else None,
            dates=recency(form.search_recency_filter, *days),
            narrowing=narrowed,
            vendor="perplexity",
            extras=options,
        )
        for text in form.query
    ]
    results = await gateway.searcher.search(request, queries)
    rows = [
        {"title": row.title, "url": row.link, "snippet": row.snippet, "date": row.date or None}
        | row.native
        for result in results
        for row in result.rows
    ]
    content = {"id": request.id, "object": "search", "results": rows}
    return reply(content, ignored_in(results[0], _NAMES))


def _error(error: GatewayError) -> Response:
    details = {"message": error.message, "type": error.code, "code": status_of(error)}
    return json_response({"error": details}, status_of(error))


PROTOCOL = Protocol(
    [
        Operation(path, SEARCH.name, search, form=PerplexitySearch)
        for path in ("/search", "/search/{tool}")
    ],
    vendor="perplexity",
    prefixes=["/perplexity", "/v1"],
    error=_error,
)
