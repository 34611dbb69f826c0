"""Serper's request forms, merged and checked once. Only what leaves here is ever sent."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gateway.api.messages import whole_number
from gateway.core.endpoints import Endpoint, Json
from gateway.core.errors import bad_request
from gateway.core.turns import pause
from gateway.policy.narrowing import narrowing_of, read_sources
from gateway.providers.tbs import parse_tbs
from gateway.query import MAX_READ_PAGES, MAX_TEXT, Feature, PageQuery, Query

MAX_BATCH = 100
FEATURES: dict[Feature | str, str] = {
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
    {"autocorrect", "resolveLinks"}
    | {"includeMarkdown", "includeLinks", "includeImages", "includeVideos"}
)
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_SOURCES = {
    "includeDomains": "includeDomains",
    "include_domains": "includeDomains",
    "excludeDomains": "excludeDomains",
    "exclude_domains": "excludeDomains",
}


def parse_items[T](
    endpoint: Endpoint, convert: Callable[[Json], T], body: Any, query: Mapping[str, str]
) -> list[T]:
    """An object, or an array of them. The query string supplies what an object leaves out."""
    if not isinstance(body, list):
        return [convert(_item(endpoint, body, query, ""))]
    if not 1 <= len(body) <= MAX_BATCH:
        raise bad_request(f"the array must hold 1 to {MAX_BATCH} searches")
    return [convert(_item(endpoint, item, query, f"[{n}].")) for n, item in enumerate(body)]


def schema_of(endpoint: Endpoint) -> Json:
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
    return to_query(endpoint, _item(endpoint, fields, {}, ""))


def to_query(endpoint: Endpoint, item: Json) -> Query:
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


def to_page_request(item: Json) -> PageQuery:
    narrowing = narrowing_of(item.pop("includeDomains", None), item.pop("excludeDomains", None))
    question, start = item.pop("q", "").strip() or None, item.pop("startIndex", 0)
    limit = item.pop("maxCharacters", None)
    return PageQuery(item.pop("url"), narrowing, question, limit, start, item)


def _item(endpoint: Endpoint, body: Any, query: Mapping[str, str], place: str) -> Json:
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
    """The value in its proper type; None to leave it out."""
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
