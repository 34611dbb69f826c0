"""The console: static files, and the JSON views that they read."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response

from gateway.api.admin.console import overview, policy, requests
from gateway.runtime import Gateway

View = Callable[[Gateway, Request], Awaitable[Response]]

_STATIC = files(__name__) / "static"
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def static_file(name: str, status: int = 200) -> Response:
    return Response((_STATIC / name).read_bytes(), status, media_type=_TYPES[name.split(".")[-1]])


async def _static(name: str, gateway: Gateway, request: Request) -> Response:
    return static_file(name)


VIEWS: dict[str, View] = {
    "/": partial(_static, "index.html"),
    **{f"/{file.name}": partial(_static, file.name) for file in _STATIC.iterdir()},
    "/api/status": overview.status,
    "/api/overview": overview.overview,
    "/api/requests": requests.found,
    "/api/explain": policy.explained,
    "/api/reported": policy.reported,
}
POSTED_VIEWS: dict[str, View] = {"/api/replay": policy.replayed}
"""They change nothing either, but take more than a URL can hold."""
