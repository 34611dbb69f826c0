"""The ASGI application: which path leads where."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import Lifespan

from gateway.api import health, openwebui, serper
from gateway.api.admin import admin_app
from gateway.api.door import Door, Handler, not_found
from gateway.api.mcp import LazyMcp
from gateway.config.loader import Loader, find_config
from gateway.endpoints import ENDPOINTS, SCRAPE, SEARCH
from gateway.listener import Listener
from gateway.runtime import Gateway

log = logging.getLogger(__name__)


def create_app(config: str | None = None) -> Starlette:
    """For any ASGI server that runs the lifespan. The config is found as `serve` finds it."""
    gateway = Gateway(Loader(find_config(config)))

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        gateway.open_ledger()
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

    return gateway_app(gateway, lifespan)


def gateway_app(gateway: Gateway, lifespan: Lifespan[Starlette] | None = None) -> Starlette:
    def door(path: str, name: str, handler: Handler, *methods: str) -> Route:
        return Route(path, Door(gateway, name, handler, methods or ("GET", "POST")))

    routes = [
        *(door(f"/{e.name}", e.name, partial(serper.search, e)) for e in ENDPOINTS.values()),
        door("/", SCRAPE.name, partial(serper.search, SCRAPE)),
        door("/account", "account", serper.account),
        door("/openwebui/search", SEARCH.name, openwebui.search, "POST"),
        door("/mcp", "mcp", LazyMcp(), "POST"),
        *health.routes(gateway),
    ]
    # Clients join a base URL and a path in every way, and a POST does not survive a redirect.
    routes += [Route(f"{r.path}/", r.endpoint) for r in routes if isinstance(r.endpoint, Door)]
    routes += [Route(f"/{r.path}", r.endpoint) for r in routes if isinstance(r.endpoint, Door)]
    app = Starlette(routes=routes, lifespan=lifespan)
    app.router.redirect_slashes = False
    app.router.default = not_found(gateway)
    return app
