"""Serper's request forms, merged and checked once. Only what leaves here is ever sent."""

from collections.abc import Mapping
from typing import Any

import orjson

from gateway.endpoints import Endpoint, Json, SearchRequest
from gateway.errors import bad_request

MAX_BATCH = 100
MAX_TEXT = 8192

# The path chooses the endpoint and the config chooses the key. No field may override them.
# An upstream that ignored case would read `Q` or `URL` in place of the one that was checked.
_DROPPED = frozenset({"type", "engine", "apikey", "api_key", "api-key", "x-api-key", "q", "url"})
_TEXT = frozenset({"q", "url", "gl", "hl", "location", "tbs", "ll"})
_WHOLE = frozenset({"num", "page"})
_FLAGS = frozenset(
    {"autocorrect", "resolveLinks"}
    | {"includeMarkdown", "includeLinks", "includeImages", "includeVideos"}
)
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


def parse_request(endpoint: Endpoint, body: Any, query: Mapping[str, str]) -> SearchRequest:
    if not isinstance(body, list):
        return SearchRequest(endpoint, [_item(endpoint, body, query, "")])
    if not 1 <= len(body) <= MAX_BATCH:
        raise bad_request(f"the array must hold 1 to {MAX_BATCH} searches")
    items = [_item(endpoint, item, query, f"[{index}].") for index, item in enumerate(body)]
    return SearchRequest(endpoint, items, batch=True)


def _item(endpoint: Endpoint, body: Any, query: Mapping[str, str], place: str) -> Json:
    if not isinstance(body, dict):
        raise bad_request(f"{place.rstrip('.') or 'the body'} must be a JSON object")
    if query:
        body = {**query, **{name: value for name, value in body.items() if value is not None}}
    item = {}
    for name, value in body.items():
        try:
            if value is not None and (value := _checked(name, value)) is not None:
                item[name] = value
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
    elif name in _FLAGS:
        if (flag := _BOOLEANS.get(str(value).lower())) is None and value != "":
            raise ValueError("must be true or false")
        return flag
    elif name.lower() in _DROPPED:
        return None
    elif isinstance(value, dict | list):
        try:
            orjson.dumps([[value]])
        except orjson.JSONEncodeError:
            raise ValueError("is nested too deeply") from None
    return value


def whole_number(value: Any) -> int:
    text = str(value).strip().removesuffix(".0")
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) > 0):
        raise ValueError("must be a whole number of 1 or more")
    return int(text)
