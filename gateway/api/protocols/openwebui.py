"""Open WebUI's `external` search engine."""

from starlette.requests import Request
from starlette.responses import Response

from gateway.api.messages import json_response, parse_json, whole_number
from gateway.api.protocol import Operation, Protocol
from gateway.endpoints import SEARCH
from gateway.errors import bad_request
from gateway.model.query import DEFAULT_COUNT, MAX_TEXT, Query, count_for
from gateway.pipeline.context import RequestContext
from gateway.runtime import Gateway


async def search(gateway: Gateway, context: RequestContext, request: Request) -> Response:
    body = parse_json(context.body)
    text = body.get("query") if isinstance(body, dict) else None
    if not isinstance(text, str) or not text.strip() or len(text) > MAX_TEXT:
        raise bad_request(f"query must be a string of 1 to {MAX_TEXT} characters")
    try:
        limit = DEFAULT_COUNT if body.get("count") is None else whole_number(body["count"])
    except ValueError as error:
        raise bad_request(f"count {error}") from None
    query = Query(SEARCH, text, count_for(limit), limit)
    (result,) = await gateway.searcher.search(context, [query])
    rows = [{"link": row.link, "title": row.title, "snippet": row.snippet} for row in result.rows]
    return json_response(rows)


PROTOCOL = Protocol([Operation("/openwebui/search", SEARCH.name, search)])
