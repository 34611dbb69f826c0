"""SearXNG's JSON format."""

from typing import Literal

from pydantic import Field
from starlette.responses import Response

from gateway.api.access import basic_password
from gateway.api.forms import Form, Text, recency
from gateway.api.messages import json_response, parameters
from gateway.api.protocol import Operation, Protocol
from gateway.api.vendors import ignored_in, iso_date, reply, score, status_of
from gateway.core.endpoints import ENDPOINTS, IMAGES, SEARCH
from gateway.query import Feature, Query
from gateway.request import Request
from gateway.runtime import Gateway

_FIELDS = {Feature.COUNTRY: "language", Feature.LANGUAGE: "language", Feature.DATES: "time_range"}
_CATEGORIES = {"general": SEARCH} | {name: ENDPOINTS[name] for name in ("news", "images", "videos")}
_UNUSED = ("answers", "corrections", "infoboxes", "suggestions", "unresponsive_engines")


class SearxngSearch(Form):
    q: Text
    format: Literal["json"]
    pageno: int = Field(default=1, ge=1, le=100)
    categories: Text = "general"
    language: Text = "all"
    time_range: Literal["day", "week", "month", "year"] | None = None


async def search(gateway: Gateway, request: Request) -> Response:
    form = SearxngSearch.of(parameters(request.query_string) | parameters(request.body, "the body"))
    options, category = form.options, form.categories
    if category not in _CATEGORIES:
        options["categories"], category = category, "general"
    language, _, country = form.language.lower().partition("-")
    query = Query(
        _CATEGORIES[category],
        form.q,
        page=form.pageno if form.pageno > 1 else None,
        country=country if len(country) == 2 else None,
        language=None if language in ("all", "auto") else language,
        dates=recency(form.time_range),
        vendor="searxng",
        extras=options,
    )
    (result,) = await gateway.searcher.search(request, [query])
    engines = list(result.origin.providers) or ["serpgate"]
    rows = [
        {"title": row.title, "url": row.link, "content": row.snippet, "score": score(rank)}
        | {"engine": engines[0], "engines": engines, "category": category}
        | {"publishedDate": iso_date(row.date), **row.native}
        | ({"img_src": row.image_url} if query.endpoint is IMAGES else {})
        for rank, row in enumerate(result.rows)
    ]
    content = {"query": form.q, "number_of_results": len(rows), "results": rows}
    return reply(content | dict.fromkeys(_UNUSED, ()), ignored_in(result, _FIELDS))


PROTOCOL = Protocol(
    [
        Operation(
            path,
            SEARCH.name,
            search,
            ("GET", "POST"),
            form=SearxngSearch,
            media_type="application/x-www-form-urlencoded",
        )
        for path in ("/search", "")
    ],
    vendor="searxng",
    prefixes=["/searxng"],
    # SearXNG has no keys, so clients can only put one in the URL, as a password.
    key=basic_password,
    error=lambda error: json_response({"error": error.message}, status_of(error)),
)
