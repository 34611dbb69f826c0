"""What the replies of the vendors' protocols share, other than Serper's."""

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
    """Build a JSON response, with a header that names the fields which had no effect."""
    response = json_response(content)
    if names := sorted({name if _PLAIN_NAME.fullmatch(name) else "other" for name in ignored}):
        response.headers["x-gateway-ignored"] = ", ".join(names[:_MAX_IGNORED])
    return response


def ignored_in(result: Result, names: Mapping[Feature, str]) -> list[str]:
    """List the fields that the search ignored. `names` has the vendor's field for each feature."""
    features = (each for each in result.origin.ignored if each is not Feature.STEERING)
    return [each if isinstance(each, str) else names[each] for each in features]


def score(rank: int) -> float:
    """Make up a relevance score, which falls from 1 as the rank grows."""
    return 10 / (10 + rank)


def iso_date(text: str) -> str | None:
    """Return the text only if it is an ISO date. Clients parse it, and fail on "2 days ago"."""
    return text if text and _ISO_DAY.match(text) else None


def status_of(error: GatewayError) -> int:
    """Return an error's status. A wrong key is a 401 here, since only Serper uses 403 for it."""
    return 401 if error.code == "unauthorized" else error.status
