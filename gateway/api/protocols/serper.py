"""Serper's API. No field of a request reaches an upstream without being checked here."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from starlette.responses import Response
from starlette.types import Scope

from gateway.api.access import presented_key
from gateway.api.messages import (
    header,
    json_response,
    parameters,
    parse_json,
    whole_number,
    wrong_base_url,
)
from gateway.api.protocol import Operation, Protocol
from gateway.config.snapshot import Snapshot
from gateway.core.endpoints import ENDPOINTS, SCRAPE, Endpoint, Json
from gateway.core.errors import bad_request
from gateway.core.turns import in_turns, pause
from gateway.limits.quota import DAY, MINUTE
from gateway.policy.narrowing import narrowing_of, read_sources
from gateway.providers.tbs import parse_tbs
from gateway.query import MAX_READ_PAGES, MAX_TEXT, Feature, PageQuery, Query
from gateway.request import Request
from gateway.result import Page, Result
from gateway.runtime import Gateway

UNLIMITED = 1_000_000_000
"""Clients compare Serper's `balance` and `rateLimit` with numbers, so this stands for no limit."""
MAX_BATCH = 100
_FIELDS: dict[Feature | str, str] = {
    Feature.COUNTRY: "gl",
    Feature.LANGUAGE: "hl",
    Feature.DATES: "tbs",
}

# The path chooses the endpoint and the config chooses the key. No field may override them.
# An upstream that ignored case would read `Q` or `URL` in place of the one that was checked.
_DROPPED = frozenset({"type", "engine", "apikey", "api_key", "api-key", "x-api-key", "q", "url"})
_TEXT = frozenset({"q", "url", "gl", "hl", "location", "tbs", "ll"})
_WHOLE = frozenset({"num", "page", "maxCharacters"})
_FROM_ZERO = frozenset({"startIndex", "readPages"})
_WITH_PAGES = ("search", "news", "scholar")
_FLAGS = frozenset(
    {"autocorrect", "resolveLinks", "wholePage"}
    | {"includeMarkdown", "includeLinks", "includeImages", "includeVideos"}
)
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_SOURCES = {
    "includeDomains": "includeDomains",
    "include_domains": "includeDomains",
    "excludeDomains": "excludeDomains",
    "exclude_domains": "excludeDomains",
}


async def search(endpoint: Endpoint, gateway: Gateway, request: Request) -> Response:
    queries, batch = await _parse(endpoint, partial(_to_query, endpoint), request)
    results = await gateway.searcher.search(request, queries)
    replies = [render_result(result, request.snapshot) for result in results]
    return json_response(replies if batch else replies[0])


async def scrape(gateway: Gateway, request: Request) -> Response:
    queries, batch = await _parse(SCRAPE, _to_page_query, request)
    pages = await gateway.reader.read(request, queries)
    replies = [render_page(page, request.snapshot) for page in pages]
    return json_response(replies if batch else replies[0])


async def account(gateway: Gateway, request: Request) -> Response:
    """Show the caller's own allowance. The operator's balance is never asked for."""
    quota, team = request.client.quota, request.client.team
    used = await gateway.limits.used_today(quota)
    left = UNLIMITED if quota.per_day is None else quota.per_day - used
    if team and team.quota.per_day:
        left = min(left, team.quota.per_day - await gateway.limits.used_today(team.quota))
    return json_response(
        {
            "balance": max(left, 0),
            "rateLimit": -(-quota.per_minute // MINUTE) if quota.per_minute else UNLIMITED,
            "gateway": {
                "client": request.client.name,
                "policy": request.client.policy.name,
                "requests_per_minute": quota.per_minute,
                "requests_per_day": quota.per_day,
                "used_today": used,
                "resets_in_seconds": DAY - int(time.time()) % DAY,
            },
        }
    )


async def _parse[T](
    endpoint: Endpoint, convert: Callable[[Json], T], request: Request
) -> tuple[list[T], bool]:
    """Return the request's items, and whether they came as an array."""
    body = request.body
    given = parse_json(body)
    if isinstance(given, dict) and "query" in given and not ("q" in given or "url" in given):
        raise wrong_base_url("/tavily", "/exa", "/perplexity")
    parse = partial(parse_items, endpoint, convert, given, parameters(request.query_string))
    items = await in_turns(parse, len(body))
    if len(items) > 1:
        await request.count(len(items))
    return items, isinstance(given, list)


def parse_items[T](
    endpoint: Endpoint, convert: Callable[[Json], T], body: Any, query: Mapping[str, str]
) -> list[T]:
    """Check and convert an object or an array of them. The query string supplies defaults."""
    if not isinstance(body, list):
        return [convert(_item(endpoint, body, query, ""))]
    if not 1 <= len(body) <= MAX_BATCH:
        raise bad_request(f"the array must hold 1 to {MAX_BATCH} searches")
    return [convert(_item(endpoint, item, query, f"[{n}].")) for n, item in enumerate(body)]


def _schema_of(endpoint: Endpoint) -> Json:
    kinds: list[tuple[Iterable[str], Json]] = [
        (_TEXT, {"type": "string", "maxLength": MAX_TEXT}),
        (_WHOLE, {"type": "integer", "minimum": 1}),
        (_FROM_ZERO, {"type": "integer", "minimum": 0}),
        (_FLAGS, {"type": "boolean"}),
        (_SOURCES, {"type": "array", "items": {"type": "string"}}),
    ]
    properties = {name: kind for names, kind in kinds for name in sorted(names)}
    required = list(endpoint.needs) if len(endpoint.needs) == 1 else []
    return {"type": "object", "properties": properties, "required": required}


def parse_query(endpoint: Endpoint, fields: Json) -> Query:
    return _to_query(endpoint, _item(endpoint, fields, {}, ""))


def _to_query(endpoint: Endpoint, item: Json) -> Query:
    dates, only_dates = parse_tbs(item["tbs"]) if "tbs" in item else (None, False)
    if only_dates:
        del item["tbs"]
    if item.get("readPages") and endpoint.name not in _WITH_PAGES:
        raise bad_request("readPages works on /search, /news and /scholar")
    if item.get("readPages", 0) > MAX_READ_PAGES:
        raise bad_request(f"readPages must be {MAX_READ_PAGES} or fewer")
    return Query(
        endpoint,
        read_pages=item.pop("readPages", 0),
        max_characters=item.pop("maxCharacters", None),
        text=item.pop("q", ""),
        count=item.pop("num", None),
        page=item.pop("page", None),
        country=item.pop("gl", None),
        language=item.pop("hl", None),
        dates=dates,
        narrowing=narrowing_of(item.pop("includeDomains", None), item.pop("excludeDomains", None)),
        url=item.pop("url") if endpoint.fetches_url else None,
        extras=item,
    )


def _to_page_query(item: Json) -> PageQuery:
    narrowing = narrowing_of(item.pop("includeDomains", None), item.pop("excludeDomains", None))
    question, start = item.pop("q", "").strip() or None, item.pop("startIndex", 0)
    limit, whole = item.pop("maxCharacters", None), item.pop("wholePage", False)
    return PageQuery(item.pop("url"), narrowing, question, limit, start, item, whole)


def _item(endpoint: Endpoint, body: Any, query: Mapping[str, str], place: str) -> Json:
    """Check one object's fields. `place`, such as `[2].`, locates it in an error message."""
    if not isinstance(body, dict):
        raise bad_request(f"{place.rstrip('.') or 'the body'} must be a JSON object")
    if query:
        body = {**query, **{name: value for name, value in body.items() if value is not None}}
    item = {}
    for name, value in body.items():
        pause()
        try:
            if value is not None and (value := _checked(name, value)) is not None:
                if (spelling := _SOURCES.get(name, name)) in item:
                    raise ValueError("is given in both spellings; keep one")
                item[spelling] = value
        except ValueError as error:
            raise bad_request(f"{place}{name[:100]} {error}") from None
    for name in endpoint.needs:
        if str(item.get(name, "")).strip():
            return item
    if endpoint.needs:
        raise bad_request(f"{place}{' or '.join(endpoint.needs)} is missing or empty")
    return item


def _checked(name: str, value: Any) -> Any:
    """Convert a field to its proper type. Return None to leave it out, or raise ValueError."""
    if name in _TEXT:
        if not isinstance(value, str):
            raise ValueError("must be a string")
        if len(value) > MAX_TEXT:
            raise ValueError(f"is longer than {MAX_TEXT} characters")
    elif name in _WHOLE:
        return None if value == "" else whole_number(value)
    elif name in _FROM_ZERO:
        return None if value in ("", 0, "0") else whole_number(value)
    elif name in _FLAGS:
        if (flag := _BOOLEANS.get(str(value).lower())) is None and value != "":
            raise ValueError("must be true or false")
        return flag
    elif name in _SOURCES:
        return read_sources(_SOURCES[name], value) or None
    elif name.lower() in _DROPPED:
        return None
    return value


def render_result(result: Result, snapshot: Snapshot) -> Json:
    reply, query = _with_summary(result, snapshot), result.query
    if not result.origin.verbatim:
        if query.endpoint.rows:
            reply.setdefault(query.endpoint.rows, [])
        if query.redacted:
            reply["gateway"]["redacted"] = query.redacted
        if query.text:
            # The upstream echoes the steered query.
            given = reply.get("searchParameters")
            echo = given if type(given) is dict else {}
            reply["searchParameters"] = {**echo, "q": query.text.strip()}
    return reply


def render_page(page: Page, snapshot: Snapshot) -> Json:
    reply = _with_summary(page, snapshot)
    if not page.origin.verbatim:
        reply["gateway"]["final_url"] = page.url
    if page.next_index:
        reply["gateway"]["next_index"] = page.next_index
    return reply


def _with_summary(page: Page | Result, snapshot: Snapshot) -> Json:
    """Return the reply with a `gateway` block added, unless it is to be passed on verbatim."""
    origin, decisions = page.origin, page.decisions
    if origin.verbatim:
        return page.blocks
    summary: Json = {"total_results": decisions.delivered, "filtered": decisions.filtered}
    if decisions.unresolved:
        summary["unresolved"] = decisions.unresolved
    if decisions.by_breadcrumb:
        summary["by_breadcrumb"] = decisions.by_breadcrumb
    if origin.fused or not snapshot.serper_only:
        summary["provider"] = ",".join(origin.providers)
    if ignored := set(origin.ignored):
        if Feature.STEERING in ignored:
            summary["unsteered"] = "the query is too long to be aimed at the allowed sources"
        if ignored := ignored - {Feature.STEERING}:
            summary["ignored"] = sorted({_FIELDS.get(name, str(name)) for name in ignored})
    if origin.failed:
        summary["failed"] = origin.failed
    return {**page.blocks, "gateway": summary}


def _key(scope: Scope) -> str:
    """Find the key. A SearXNG or Brave client that came here is told the right base URL."""
    if b"format=json" in scope["query_string"].split(b"&"):
        raise wrong_base_url("/searxng")
    if not (key := presented_key(scope)) and header(scope, b"x-subscription-token"):
        raise wrong_base_url("/brave/res/v1/web/search")
    return key


def _operation(path: str, endpoint: Endpoint) -> Operation:
    handler = scrape if endpoint is SCRAPE else partial(search, endpoint)
    return Operation(path, endpoint.name, handler, ("GET", "POST"), form=_schema_of(endpoint))


PROTOCOL = Protocol(
    [
        *(_operation(f"/{name}", each) for name, each in ENDPOINTS.items() if each is not SCRAPE),
        _operation("/scrape", SCRAPE),
        _operation("/", SCRAPE),
        Operation("/account", "account", account, ("GET", "POST"), counted=False),
    ],
    key=_key,
)
