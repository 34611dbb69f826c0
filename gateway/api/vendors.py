"""What the replies of the other vendors' protocols share."""

import re
from collections.abc import Iterable, Mapping

from starlette.responses import Response

from gateway.api.messages import json_response
from gateway.core.endpoints import Json
from gateway.core.errors import GatewayError
from gateway.query import Feature
from gateway.result import Result

_MAX_IGNORED = 30
_PLAIN_NAME = re.compile(r"[\w.-]{1,60}", re.ASCII)
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def reply(content: Json, ignored: Iterable[str]) -> Response:
    response = json_response(content)
    if names := sorted({name if _PLAIN_NAME.fullmatch(name) else "other" for name in ignored}):
        response.headers["x-gateway-ignored"] = ", ".join(names[:_MAX_IGNORED])
    return response


def ignored_in(result: Result, names: Mapping[Feature, str]) -> list[str]:
    """`names` has the vendor's field for each feature."""
    features = (each for each in result.origin.ignored if each is not Feature.STEERING)
    return [each if isinstance(each, str) else names[each] for each in features]


def score(rank: int) -> float:
    return 10 / (10 + rank)


def iso_date(text: str) -> str | None:
    """Clients parse these fields, and would fail on "2 days ago"."""
    return text if text and _ISO_DAY.match(text) else None


def status_of(error: GatewayError) -> int:
    """Serper alone answers a wrong key with a 403."""
    return 401 if error.code == "unauthorized" else error.status
