"""The admin listener's routes, and its key."""

import hmac
from functools import partial

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.api import access, health
from gateway.api.admin.console import POSTED_VIEWS, VIEWS, View, static_file
from gateway.api.messages import error_response, header
from gateway.config.keys import digest
from gateway.config.snapshot import Snapshot
from gateway.core.errors import GatewayError
from gateway.runtime import Gateway

_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
}


def admin_app(gateway: Gateway) -> Starlette:
    views: dict[str, View] = {"/metrics": _metrics, **VIEWS}
    routes = [Route(path, partial(_guarded, gateway, view)) for path, view in views.items()]
    for path, view in POSTED_VIEWS.items():
        routes.append(Route(path, partial(_guarded, gateway, view), methods=["POST"]))
    return Starlette(routes=[*routes, *health.routes(gateway)])


async def _guarded(gateway: Gateway, view: View, request: Request) -> Response:
    try:
        _admit(request, gateway.config.snapshot)
        response = await view(gateway, request)
    except GatewayError as error:
        response = error_response(error)
    # The console says itself that the key has changed, where a prompt would come every two seconds.
    if response.status_code == 401 and not request.scope["path"].startswith("/api/"):
        if "text/html" in header(request.scope, b"accept"):
            response = static_file("refused.html", 401)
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


async def _metrics(gateway: Gateway, request: Request) -> Response:
    # Imported on first use, to keep it out of start-up.
    from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

    from gateway.api.admin.metrics import registry

    return Response(generate_latest(registry(gateway)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
