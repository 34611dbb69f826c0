"""Finding requests for the console."""

from itertools import islice

from starlette.requests import Request
from starlette.responses import Response

from gateway.api.admin.console.reading import read
from gateway.api.messages import json_response, parameters
from gateway.core.endpoints import Json
from gateway.core.errors import bad_request
from gateway.history.database import Database
from gateway.history.period import Period
from gateway.history.search import Search, find, find_one
from gateway.runtime import Gateway

PAGE = 50
_SHOWN_QUERY = 300


async def found(gateway: Gateway, request: Request) -> Response:
    """With an id, all of that request. Otherwise a page of summaries, and where the next starts."""
    given = parameters(request.scope["query_string"])
    try:
        search = Search.of(Period.parse(given.get("since"), given.get("until")), given)
    except ValueError as error:
        raise bad_request(str(error)) from None

    def work(database: Database) -> Json:
        return {"requests": find_one(database, search)} if search.id else _page(database, search)

    return json_response(await read(gateway, work))


def _page(database: Database, search: Search) -> Json:
    entries, older = find(database, search), None
    page = list(islice(entries, PAGE))
    # The next page starts at a time, so this one takes all that began in its last millisecond.
    for entry in entries if len(page) == PAGE else ():
        if entry["time"] != page[-1]["time"]:
            older = page[-1]["time"]
            break
        page.append(entry)
    for entry in page:
        del entry["steps"]
        if len(query := entry.get("query", "")) > _SHOWN_QUERY:
            entry["query"] = f"{query[:_SHOWN_QUERY]}…"
    return {"requests": page, "older": older}
