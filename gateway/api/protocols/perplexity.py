"""Perplexity's Search API, whose shape LiteLLM's proxy also has."""

from datetime import date
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field
from starlette.responses import Response

from gateway.api.forms import Domains, Form, Text, parse_domains, recency
from gateway.api.messages import json_response
from gateway.api.protocol import Operation, Protocol
from gateway.api.vendors import ignored_in, reply, status_of
from gateway.config.schema import one_or_more
from gateway.core.endpoints import SEARCH
from gateway.core.errors import GatewayError
from gateway.policy.narrowing import narrowing_of
from gateway.providers.tbs import american_day
from gateway.query import Feature, Query, count_for
from gateway.request import Request
from gateway.runtime import Gateway

_FIELDS = {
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
    form = PerplexitySearch.from_body(request)
    options, languages = form.options, form.search_language_filter
    if len(languages) > 1:
        options["search_language_filter"] = languages
    include = [each for each in form.search_domain_filter if not each.startswith("-")]
    exclude = [each[1:] for each in form.search_domain_filter if each.startswith("-")]
    narrowed = narrowing_of(
        await parse_domains("search_domain_filter", include),
        await parse_domains("search_domain_filter", exclude),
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
    return reply(content, ignored_in(results[0], _FIELDS))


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
