"""Reading requests and writing responses, as most protocols do it."""

from typing import Any
from urllib.parse import parse_qsl

import orjson
from starlette.responses import Response
from starlette.types import Scope

from gateway.core.errors import GatewayError, bad_request

MAX_PARAMETERS = 200


def header(scope: Scope, name: bytes) -> str:
    """Return a header, or "" if it is absent. Starlette's look-up is slow for absent ones."""
    for key, value in scope["headers"]:
        if key == name:
            return str(value, "latin-1")
    return ""


def parse_json(body: bytes) -> Any:
    """Parse a body. An empty one is an empty object."""
    try:
        return orjson.loads(body) if body and not body.isspace() else {}
    except orjson.JSONDecodeError as error:
        raise bad_request(f"the body is not valid JSON: {error.msg}") from None


def parameters(raw: bytes, name: str = "the query string") -> dict[str, str]:
    """Read URL-encoded parameters. Starlette would let bad UTF-8 through as U+FFFD."""
    if not raw:
        return {}
    if raw.count(b"&") >= MAX_PARAMETERS:
        raise bad_request(f"{name} has more than {MAX_PARAMETERS} parameters")
    try:
        return dict(parse_qsl(raw.decode(), keep_blank_values=True, errors="strict"))
    except UnicodeDecodeError:
        raise bad_request(f"{name} is not valid UTF-8") from None


def whole_number(value: Any) -> int:
    """Parse a number of 1 or more. A ValueError's message is written to follow a field's name."""
    text = str(value).strip().removesuffix(".0")
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) > 0):
        raise ValueError("must be a whole number of 1 or more")
    return int(text)


def json_response(content: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


def error_response(error: GatewayError) -> Response:
    content = {"message": error.message, "statusCode": error.status, "code": error.code}
    if error.code == "wrong_base_url":
        # Other vendors' clients look for the message in these fields.
        content |= {"error": error.message, "detail": {"error": error.message}}
    return json_response(content, error.status)


def wrong_base_url(*prefixes: str) -> GatewayError:
    message = f"this is another vendor's request; end the base URL with {' or '.join(prefixes)}"
    return GatewayError(400, "wrong_base_url", message)
