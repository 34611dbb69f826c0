"""Open WebUI's `external` search engine."""

from gateway.api.params import whole_number
from gateway.api.plain import search_rows
from gateway.api.wire import Reply, Wire
from gateway.endpoints import DEFAULT_NUM, SEARCH
from gateway.errors import bad_request
from gateway.pipeline import Call
from gateway.runtime import Gateway


async def search(gateway: Gateway, call: Call, wire: Wire) -> Reply:
    body = wire.json()
    query = body.get("query") if isinstance(body, dict) else None
    if not isinstance(query, str) or not query.strip():
        raise bad_request("query must be a string that is not empty")
    try:
        count = DEFAULT_NUM if body.get("count") is None else whole_number(body["count"])
    except ValueError as error:
        raise bad_request(f"count {error}") from None
    rows = await search_rows(gateway, call, SEARCH, {"q": query}, count)
    fields = ("link", "title", "snippet")
    return Reply.json([{name: row.get(name) or "" for name in fields} for row in rows])
