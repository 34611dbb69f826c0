"""The ASGI application: which path leads where, and through what middleware."""

import logging
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.applications import Starlette
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.api import health, openapi
from gateway.api.admin.app import admin_app
from gateway.api.admission import Admission
from gateway.api.audit import Audit
from gateway.api.messages import error_response, header, wrong_base_url
from gateway.api.protocol import Operation, Protocol
from gateway.api.protocols import PROTOCOLS
from gateway.config.loader import Loader, find_config
from gateway.core.endpoints import HOSTS
from gateway.core.errors import GatewayError
from gateway.outbound.transport import Transport
from gateway.runtime import Gateway
from gateway.server import process
from gateway.server.listener import Listener

log = logging.getLogger(__name__)

_PREFIXES = {host: f"/{name}" for name in HOSTS.keys() - {"serper"} for host in HOSTS[name]}


def create_app(config: str | None = None) -> Starlette:
    """Build the app for any ASGI server that runs the lifespan. The config is found as usual."""
    gateway = Gateway(Loader(find_config(config)), Transport())

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        await gateway.open_ledger()
        async with gateway.running(), AsyncExitStack() as stack:
            if address := gateway.config.snapshot.server.admin_listen:
                try:
                    admin = Listener(admin_app(gateway), address)
                except OSError:
                    log.warning("server.admin_listen is taken, perhaps by another worker")
                else:
                    await admin.start()
                    stack.push_async_callback(admin.drain, 1)
            yield

    app = Starlette(lifespan=lifespan)
    app.router.default, app.router.redirect_slashes = build_app(gateway, PROTOCOLS), False
    return app


def create_tuned_app(config: str | None = None) -> Starlette:
    """Build the app, and tune the process as `serve` does. The process must run nothing else."""
    app = create_app(config)
    process.tune()
    return app


def build_app(gateway: Gateway, protocols: Sequence[Protocol]) -> ASGIApp:
    """Build the routes alone. `Audit` answers every failure, so they need no error middleware."""
    # Routes are tried in order, and each protocol lists its busiest operation first.
    routes = [
        _route(gateway, protocol, path, operation)
        for busiest in (True, False)
        for protocol in protocols
        for path, operation in protocol.paths
        if (operation is protocol.operations[0]) is busiest
    ]
    routes += [*health.routes(gateway), openapi.route(protocols)]
    router = Router(routes, redirect_slashes=False)
    router.default = _no_route(gateway, router, protocols)
    return _route_by_host(router)


def _route(gateway: Gateway, protocol: Protocol, path: str, operation: Operation) -> Route:
    admission = Admission(gateway, protocol, operation)
    return Route(path, Audit(admission, gateway, operation.name, protocol.error))


def _route_by_host(app: ASGIApp) -> ASGIApp:
    """Middleware that adds a vendor's prefix to the path when the Host is that vendor's."""

    async def routed(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            host = header(scope, b"host").partition(":")[0].lower().removesuffix(".")
            if (prefix := _PREFIXES.get(host)) and scope["path"] not in ("/healthz", "/readyz"):
                root = scope.get("root_path", "")
                scope = {**scope, "path": root + prefix + scope["path"].removeprefix(root)}
        await app(scope, receive, send)

    return routed


def _no_route(gateway: Gateway, router: Router, protocols: Sequence[Protocol]) -> ASGIApp:
    """Build the app for unmatched paths. It retries without stray slashes, and else refuses."""
    vendors = [protocol for protocol in protocols if protocol.vendor]
    errors = {path.split("/")[1]: each.error for each in vendors for path, _ in each.paths}

    async def default(scope: Scope, receive: Receive, send: Send) -> None:
        # Clients add slashes when they join URLs, and a redirect would lose a POST's body.
        root = scope.get("root_path", "")
        path = "/" + re.sub("//+", "/", scope["path"].removeprefix(root).strip("/"))

        async def refuse(scope: Scope, receive: Receive, send: Send) -> None:
            for each in vendors:
                if any(operation.path == path for operation in each.operations):
                    raise wrong_base_url(each.prefixes[0])
            raise GatewayError(404, "not_found", "the gateway has no such endpoint")

        if scope["type"] != "http":
            await router.not_found(scope, receive, send)
        elif root + path != scope["path"]:
            await router({**scope, "path": root + path}, receive, send)
        else:
            error = errors.get(path.split("/")[1], error_response)
            await Audit(refuse, gateway, "unknown", error)(scope, receive, send)

    return default
