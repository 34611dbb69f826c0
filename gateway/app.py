"""The ASGI application: which path leads where, and through what middleware."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from gateway.api import health
from gateway.api.admin.app import admin_app
from gateway.api.admission import Admission
from gateway.api.audit import CONTEXT, Audit
from gateway.api.messages import error_response
from gateway.api.protocol import Handler, Operation, Protocol
from gateway.api.protocols import PROTOCOLS
from gateway.bounds.turns import keep_in_step
from gateway.config.loader import Loader, find_config
from gateway.errors import GatewayError
from gateway.runtime import Gateway
from gateway.server import process
from gateway.server.listener import Listener
from gateway.upstream.transport import Transport

log = logging.getLogger(__name__)


def create_app(config: str | None = None) -> Starlette:
    """For any ASGI server that runs the lifespan. The config is found as `serve` finds it."""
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

    return build_app(gateway, PROTOCOLS, lifespan)


def create_tuned_app(config: str | None = None) -> Starlette:
    """For a process that runs nothing else, and so may be tuned as `serve` tunes its own."""
    app = create_app(config)
    process.tune()
    return app


def build_app(
    gateway: Gateway, protocols: Iterable[Protocol], lifespan: Lifespan[Starlette] | None = None
) -> Starlette:
    routes = [
        _route(gateway, each, operation) for each in protocols for operation in each.operations
    ]
    app = Starlette(routes=[*routes, *health.routes(gateway)], lifespan=lifespan)
    app.router.redirect_slashes = False
    app.router.default = _no_route(gateway, app.router)
    return app


def _route(gateway: Gateway, protocol: Protocol, operation: Operation) -> Route:
    middleware = [
        Middleware(Audit, gateway, operation.name, protocol.error),
        Middleware(Admission, gateway, protocol, operation),
    ]
    return Route(operation.path, _Endpoint(gateway, operation.handler), middleware=middleware)


class _Endpoint:
    """A class takes every method, so that a wrong one is refused and audited by the middleware."""

    def __init__(self, gateway: Gateway, handler: Handler) -> None:
        self._gateway = gateway
        self._handler = handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if crowded := self._gateway.slots.used > 1:
            await keep_in_step()
        response = await self._handler(self._gateway, scope[CONTEXT], Request(scope, receive))
        if crowded:
            await keep_in_step()
        await response(scope, receive, send)


def _no_route(gateway: Gateway, router: Router) -> ASGIApp:
    async def refuse(scope: Scope, receive: Receive, send: Send) -> None:
        raise GatewayError(404, "not_found", "there is no such endpoint")

    not_found = Audit(refuse, gateway, "unknown", error_response)

    async def default(scope: Scope, receive: Receive, send: Send) -> None:
        # Clients join a base URL and a path in every way, and a POST survives no redirect.
        root = scope.get("root_path", "")
        tidy = f"{root}/{scope['path'].removeprefix(root).strip('/')}"
        if scope["type"] != "http":
            await router.not_found(scope, receive, send)
        elif tidy != scope["path"]:
            await router({**scope, "path": tidy}, receive, send)
        else:
            await not_found(scope, receive, send)

    return default
