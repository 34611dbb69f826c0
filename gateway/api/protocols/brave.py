"""Brave's Search API."""

from datetime import date
from functools import partial

from pydantic import Field
from starlette.responses import Response

from gateway.api.access import presented_key
from gateway.api.forms import Form, Text, recency
from gateway.api.messages import header, json_response, parameters
from gateway.api.protocol import Operation, Protocol
from gateway.api.vendors import ignored_in, reply
from gateway.core.endpoints import ENDPOINTS, IMAGES, SEARCH, Endpoint, Json
from gateway.core.errors import GatewayError, bad_request
from gateway.query import DEFAULT_COUNT, Feature, Query, Recency, count_for
from gateway.request import Request
from gateway.result import Row
from gateway.runtime import Gateway

_FIELDS = {Feature.COUNTRY: "country", Feature.LANGUAGE: "search_lang", Feature.DATES: "freshness"}
_LANGUAGES = {"jp": "ja", "zh-hans": "zh-cn", "zh-hant": "zh-tw", "nb": "no"}
_CODES = {
    "unauthorized": "SUBSCRIPTION_TOKEN_INVALID",
    "daily_limit": "QUOTA_LIMITED",
    "budget_spent": "QUOTA_LIMITED",
}


class BraveSearch(Form):
    q: Text
    count: int = Field(default=DEFAULT_COUNT, ge=1, le=200)
    offset: int | None = Field(default=None, ge=0, le=9)
    country: Text | None = None
    search_lang: Text | None = None
    freshness: str | None = Field(default=None, pattern=r"^(p[dwmy]|[\d-]{10}to[\d-]{10})$")


async def search(endpoint: Endpoint, gateway: Gateway, request: Request) -> Response:
    form = BraveSearch.of(parameters(request.query_string))
    country, language = (form.country or "all").lower(), (form.search_lang or "").lower()
    query = Query(
        endpoint,
        form.q,
        # Pages line up only if each is asked for at its own size.
        min(form.count, 100) if form.offset else count_for(min(form.count, 100)),
        form.count,
        form.offset + 1 if form.offset else None,
        None if country == "all" else country,
        _LANGUAGES.get(language, language) or None,
        _dates(form.freshness or ""),
        vendor="brave",
        extras=form.options,
    )
    (result,) = await gateway.searcher.search(request, [query])
    rows = [_render_row(row, endpoint) for row in result.rows]
    content: Json = {"type": endpoint.name, "query": {"original": form.q}}
    if endpoint is SEARCH:
        content["web"] = {"type": "search", "results": rows}
    else:
        content["results"] = rows
    return reply(content, ignored_in(result, _FIELDS))


def _dates(freshness: str) -> Recency | None:
    """Parse a period such as `pw`, or a range such as `2027-01-01to2027-01-31`."""
    if "to" not in freshness:
        return recency(freshness[1:])
    try:
        return recency(None, *map(date.fromisoformat, freshness.split("to")))
    except ValueError:
        raise bad_request("freshness: a day in it is not a date") from None


def _render_row(row: Row, endpoint: Endpoint) -> Json:
    shown: Json = {"title": row.title, "url": row.link, "description": row.snippet}
    if row.date:
        shown["age"] = row.date
    if endpoint is IMAGES:
        sizes = {name.lower(): row.fields.get(f"image{name}") for name in ("Width", "Height")}
        shown |= {"source": row.source, "properties": {"url": row.image_url, **sizes}}
    if endpoint is not SEARCH and (small := row.fields.get("thumbnailUrl") or row.image_url):
        shown["thumbnail"] = {"src": small}
    return shown | row.native


def _error(error: GatewayError) -> Response:
    status = 422 if error.code in ("unauthorized", "bad_request") else error.status
    code = _CODES.get(error.code, error.code.upper())
    details = {"status": status, "code": code, "detail": error.message}
    return json_response({"type": "ErrorResponse", "error": details}, status)


PROTOCOL = Protocol(
    [
        Operation(
            f"/res/v1/{'web' if name == 'search' else name}/search",
            name,
            partial(search, ENDPOINTS[name]),
            ("GET",),
            form=BraveSearch,
        )
        for name in ("search", "news", "images", "videos")
    ],
    vendor="brave",
    prefixes=["/brave"],
    key=lambda scope: header(scope, b"x-subscription-token").strip() or presented_key(scope),
    error=_error,
)
