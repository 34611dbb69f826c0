"""The admin listener: metrics and the console. Everything on it is read-only."""

import base64
import hmac

from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from gateway.api import access, console, health
from gateway.api.console import View
from gateway.api.wire import Reply, Wire
from gateway.config.keys import digest
from gateway.config.snapshot import Snapshot
from gateway.errors import GatewayError
from gateway.runtime import Gateway

_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        b"img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
]


def admin_app(gateway: Gateway) -> Starlette:
    views: dict[str, View] = {"/metrics": _metrics, **console.VIEWS}
    routes = [Route(path, _Guarded(gateway, view), methods=["GET"]) for path, view in views.items()]
    return Starlette(routes=[*routes, *health.routes(gateway)])


class _Guarded:
    def __init__(self, gateway: Gateway, view: View) -> None:
        self._gateway = gateway
        self._view = view

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        wire = Wire(scope, receive, send)
        try:
            _admit(wire, self._gateway.config.snapshot)
            reply = await self._view(self._gateway, wire)
        except GatewayError as error:
            reply = Reply.error(error)
        if reply.status == 401:
            reply.headers.append((b"www-authenticate", b'Basic realm="serpgate"'))
        reply.headers += _HEADERS
        await wire.send(reply)


def _admit(wire: Wire, snapshot: Snapshot) -> None:
    # Following a link to the console is harmless: the other page cannot read what it shows.
    if wire.scope["path"] != "/":
        access.check_origin(wire)
    if snapshot.admin_digest is None:
        access.check_host(wire, snapshot)
    elif not hmac.compare_digest(digest(_admin_key(wire)), snapshot.admin_digest):
        raise GatewayError(401, "unauthorized", "the admin key is missing or wrong")


def _admin_key(wire: Wire) -> str:
    """A browser sends it as the password of any user name."""
    scheme, _, credentials = wire.header(b"authorization").partition(" ")
    if scheme.lower() != "basic":
        return access.presented_key(wire)
    try:
        return base64.b64decode(credentials).decode("latin-1").partition(":")[2]
    except ValueError:
        return ""


async def _metrics(gateway: Gateway, wire: Wire) -> Reply:
    # Imported on first use, to keep it out of start-up.
    from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

    from gateway.api.metrics import registry

    headers = [(b"content-type", CONTENT_TYPE_PLAIN_0_0_4.encode())]
    return Reply(200, generate_latest(registry(gateway)), headers)
