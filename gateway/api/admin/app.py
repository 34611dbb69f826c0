"""The admin listener's routes, and the check of its key."""

import hmac
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.api import access, health
from gateway.api.admin.console import views
from gateway.api.admin.console.replay import replay
from gateway.api.messages import error_response, header
from gateway.config.keys import digest
from gateway.config.snapshot import Snapshot
from gateway.core.errors import GatewayError
from gateway.runtime import Gateway

View = Callable[[Gateway, Request], Awaitable[Response]]

_STATIC = files("gateway.api.admin.console") / "static"
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
}


def admin_app(gateway: Gateway) -> Starlette:
    pages: dict[str, View] = {
        "/metrics": _metrics,
        "/": partial(_static, "index.html"),
        **{f"/{file.name}": partial(_static, file.name) for file in _STATIC.iterdir()},
        "/api/status": views.status,
        "/api/overview": views.overview,
        "/api/requests": views.requests,
        "/api/explain": views.explain_url,
        "/api/reported": views.reported,
    }
    routes = [Route(path, partial(_guarded, gateway, view)) for path, view in pages.items()]
    # A replay changes nothing either, but its draft is more than a URL can hold.
    routes.append(Route("/api/replay", partial(_guarded, gateway, replay), methods=["POST"]))
    return Starlette(routes=[*routes, *health.routes(gateway)])


async def _guarded(gateway: Gateway, view: View, request: Request) -> Response:
    try:
        _admit(request, gateway.config.snapshot)
        response = await view(gateway, request)
    except GatewayError as error:
        response = error_response(error)
    # The console polls /api/ every two seconds, so there it reports a changed key with no prompt.
    if response.status_code == 401 and not request.scope["path"].startswith("/api/"):
        if "text/html" in header(request.scope, b"accept"):
            response = await _static("refused.html", gateway, request, 401)
        response.headers["www-authenticate"] = 'Basic realm="serpgate"'
    response.headers.update(_HEADERS)
    return response


def _admit(request: Request, snapshot: Snapshot) -> None:
    # Following a link to the console is harmless: the other page cannot read what it shows.
    if request.scope["path"] != "/":
        access.check_origin(request.scope)
    if snapshot.admin_digest is None:
        access.check_host(request.scope, snapshot)
    elif not hmac.compare_digest(
        digest(access.basic_password(request.scope)), snapshot.admin_digest
    ):
        raise GatewayError(401, "unauthorized", "the admin key is missing or wrong")


async def _static(name: str, gateway: Gateway, request: Request, status: int = 200) -> Response:
    return Response((_STATIC / name).read_bytes(), status, media_type=_TYPES[name.split(".")[-1]])


async def _metrics(gateway: Gateway, request: Request) -> Response:
    # Imported on first use, to keep Prometheus's library out of start-up.
    from gateway.api.admin.metrics import render_metrics

    return render_metrics(gateway)
