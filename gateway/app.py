"""The ASGI application: which path leads where."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.types import Lifespan, Receive, Scope, Send

from gateway.api import health, openwebui, serper
from gateway.api.admin import admin_app
from gateway.api.door import Door, not_found
from gateway.api.mcp import LazyMcp
from gateway.config.loader import Loader, find_config
from gateway.endpoints import ENDPOINTS, SCRAPE, SEARCH
from gateway.runtime import Gateway
from gateway.server import process
from gateway.server.listener import Listener

log = logging.getLogger(__name__)


def create_app(config: str | None = None) -> Starlette:
    """For any ASGI server that runs the lifespan. The config is found as `serve` finds it."""
    gateway = Gateway(Loader(find_config(config)))

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        gateway.open_ledger()
        process.tune()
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

    return GatewayApp(gateway, lifespan)


class GatewayApp(Starlette):
    """Doors are found in a table, ahead of Starlette's routing, since they are the hot path."""

    def __init__(self, gateway: Gateway, lifespan: Lifespan[Starlette] | None = None) -> None:
        super().__init__(routes=health.routes(gateway), lifespan=lifespan)
        self.router.redirect_slashes = False
        self.router.default = not_found(gateway)
        self._doors = {
            **{
                name: Door(gateway, name, partial(serper.search, e))
                for name, e in ENDPOINTS.items()
            },
            "": Door(gateway, SCRAPE.name, partial(serper.search, SCRAPE)),
            "account": Door(gateway, "account", serper.account),
            "openwebui/search": Door(gateway, SEARCH.name, openwebui.search, ["POST"]),
            "mcp": Door(gateway, "mcp", LazyMcp(), ["POST"]),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            # Clients join a base URL and a path in every way, and a POST survives no redirect.
            path = scope["path"].removeprefix(scope.get("root_path", "")).strip("/")
            if door := self._doors.get(path):
                return await door(scope, receive, send)
        return await super().__call__(scope, receive, send)
