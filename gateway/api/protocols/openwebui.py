"""Open WebUI's `external` search engine."""

from pydantic import Field
from starlette.responses import Response

from gateway.api.forms import Form, Text
from gateway.api.messages import json_response
from gateway.api.protocol import Operation, Protocol
from gateway.core.endpoints import SEARCH
from gateway.query import DEFAULT_COUNT, Query, count_for
from gateway.request import Request
from gateway.runtime import Gateway


class OpenWebUiSearch(Form):
    query: Text
    count: int = Field(default=DEFAULT_COUNT, ge=1, lt=10**9)


async def search(gateway: Gateway, request: Request) -> Response:
    form = OpenWebUiSearch.from_body(request)
    query = Query(SEARCH, form.query, count_for(form.count), form.count)
    (result,) = await gateway.searcher.search(request, [query])
    rows = [{"link": row.link, "title": row.title, "snippet": row.snippet} for row in result.rows]
    return json_response(rows)


PROTOCOL = Protocol([Operation("/openwebui/search", SEARCH.name, search, form=OpenWebUiSearch)])
