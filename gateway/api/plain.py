"""A search for front doors that take a query and a count, and want only the rows."""

import orjson

from gateway.api.params import parse_request
from gateway.endpoints import DEFAULT_NUM, Endpoint, Json
from gateway.pipeline import Call
from gateway.runtime import Gateway


async def search_rows(
    gateway: Gateway, call: Call, endpoint: Endpoint, parameters: Json, count: int
) -> list[Json]:
    # A whole page is asked for however few rows are wanted, since the filter will thin it.
    request = parse_request(
        endpoint, parameters | {"num": count if count > DEFAULT_NUM else None}, {}
    )
    request.limit = count
    answer = await gateway.pipeline.search(call, request)
    rows = orjson.loads(answer.body).get(endpoint.rows or "", ())
    return [row for row in rows if isinstance(row, dict) and isinstance(row.get("link"), str)]
