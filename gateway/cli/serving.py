"""Running a gateway from a command: its listeners, its signals and an orderly stop."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ssl import SSLContext

from gateway.api.admin.app import admin_app
from gateway.api.protocols import PROTOCOLS
from gateway.app import build_app
from gateway.config.loader import Loader
from gateway.core.errors import ConfigError, Fault
from gateway.outbound.transport import Transport
from gateway.runtime import Gateway
from gateway.server import process
from gateway.server.listener import Listener

log = logging.getLogger(__name__)

_DRAIN_MARGIN_SECONDS = 20


def build(loader: Loader) -> Gateway:
    return Gateway(loader, Transport())


async def serve(gateway: Gateway) -> None:
    stop = stop_signal(gateway)
    await gateway.open_ledger()
    process.tune()
    async with gateway.running(), listening(gateway):
        await stop.wait()
        # A second Ctrl-C need not wait for the drain.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        log.info("stopping; %d requests are in flight", gateway.slots.used)


def stop_signal(gateway: Gateway) -> asyncio.Event:
    """Return an event that SIGTERM or SIGINT sets. Also make SIGHUP reload the config."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.add_signal_handler(signal.SIGINT, stop.set)
    loop.add_signal_handler(signal.SIGHUP, gateway.config.reload)
    return stop


@asynccontextmanager
async def listening(gateway: Gateway) -> AsyncIterator[dict[str, Listener]]:
    """Start the listeners, and drain them after the block. They are keyed by their setting."""
    listeners = _bind(gateway)
    for key, listener in listeners.items():
        await listener.start()
        log.info("%s: %s", key, listener.url)
    log.info("config %s is live", gateway.config.snapshot.version)
    try:
        yield listeners
    finally:
        gateway.draining = True
        snapshot = gateway.config.snapshot
        routes = (route for each in snapshot.routes_of.values() for route in each.values())
        longest = max((route.longest_seconds for route in routes), default=0)
        answering = snapshot.answer.deadline_seconds if snapshot.model else 0
        seconds = max(longest, answering) + _DRAIN_MARGIN_SECONDS
        await asyncio.gather(*(listener.drain(seconds) for listener in listeners.values()))


def _bind(gateway: Gateway) -> dict[str, Listener]:
    def certificate() -> SSLContext | None:
        return gateway.config.snapshot.tls

    app, listeners = build_app(gateway, PROTOCOLS), {}
    for key in ("listen", "tls_listen", "admin_listen"):
        if address := getattr(gateway.config.snapshot.server, key):
            try:
                listeners[key] = Listener(
                    admin_app(gateway) if key == "admin_listen" else app,
                    address,
                    certificate if key == "tls_listen" else None,
                )
            except OSError as error:
                why = str(error.strerror).partition(" (while")[0]
                problem = f"cannot listen on {address}: {why}; choose another address"
                raise ConfigError([Fault("", f"server.{key}", problem)]) from None
    return listeners
