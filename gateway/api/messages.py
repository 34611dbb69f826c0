"""Reading requests and writing responses, as most protocols do it."""

from typing import Any
from urllib.parse import parse_qsl

import orjson
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from gateway.core.errors import GatewayError, bad_request

MAX_PARAMETERS = 200


def header(scope: Scope, name: bytes) -> str:
    """Empty if it is absent. Starlette's own look-up raises and catches for each that is."""
    for key, value in scope["headers"]:
        if key == name:
            return str(value, "latin-1")
    return ""


def parse_json(body: bytes) -> Any:
    """An empty body is an empty object."""
    try:
        return orjson.loads(body) if body and not body.isspace() else {}
    except orjson.JSONDecodeError as error:
        raise bad_request(f"the body is not valid JSON: {error.msg}") from None


def query_string(request: Request) -> dict[str, str]:
    return url_encoded(request.scope["query_string"], "the query string")


def url_encoded(raw: bytes, name: str) -> dict[str, str]:
    """Starlette's own reading would put U+FFFD in a query, and search for that."""
    if not raw:
        return {}
    if raw.count(b"&") >= MAX_PARAMETERS:
        raise bad_request(f"{name} has more than {MAX_PARAMETERS} parameters")
    try:
        return dict(parse_qsl(raw.decode(), keep_blank_values=True, errors="strict"))
    except UnicodeDecodeError:
        raise bad_request(f"{name} is not valid UTF-8") from None


def whole_number(value: Any) -> int:
    """The ValueError follows the field's name."""
    text = str(value).strip().removesuffix(".0")
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) > 0):
        raise ValueError("must be a whole number of 1 or more")
    return int(text)


def json_response(content: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


def error_response(error: GatewayError) -> Response:
    content = {"message": error.message, "statusCode": error.status, "code": error.code}
    if error.code == "wrong_base_url":
        # Where the other vendors' clients look for a message.
        content |= {"error": error.message, "detail": {"error": error.message}}
    return json_response(content, error.status)
