"""One listening socket, served by hypercorn.

`hypercorn.asyncio.serve` stops accepting and drops idle connections in one step, which loses
the requests already on their way. Owning the accept loop lets a shutdown do one, then the other.
"""

import asyncio
import logging
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache, partial
from ssl import SSLContext, SSLObject
from typing import Any, cast
from wsgiref.handlers import format_date_time

from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.asyncio.worker_context import WorkerContext
from hypercorn.config import Config
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.config.schema import Address
from gateway.server.connection import UNREAD_SECONDS, Connection

log = logging.getLogger(__name__)

BACKLOG = 4096
MAX_CONNECTIONS = 20_000
IDLE_SECONDS = 75
"""Also the time allowed for a request's headers."""
RECEIVE_BYTES = 16 * 1024
"""What the kernel and asyncio may each buffer. Thousands of bodies can arrive at once."""
HANDSHAKE_SECONDS = 10
LAST_CALL_SECONDS = 0.5


class _Config(Config):
    def response_headers(self, protocol: str) -> list[tuple[bytes, bytes]]:
        return [_date_header(int(time.time()))]


@lru_cache(maxsize=1)
def _date_header(second: int) -> tuple[bytes, bytes]:
    return b"date", format_date_time(second).encode()


def _only_http1(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
    if scope["http_version"] >= "2":
        app = Response(status_code=505, headers={"connection": "close"})
    return app(scope, receive, send)


class Listener:
    def __init__(
        self, app: ASGIApp, address: Address, tls: Callable[[], SSLContext | None] | None = None
    ) -> None:
        """Bind at once, or raise OSError. `tls` gives the current certificate."""
        self._app = ASGIWrapper(cast(Any, partial(_only_http1, app)))
        self._tls = tls
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        self._socket = socket.create_server(
            (address.host, address.port),
            family=family,
            backlog=BACKLOG,
            dualstack_ipv6=address.host == "::",
        )
        # Nagle's algorithm would hold the second part of a reply back for 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BYTES)
        if option := getattr(socket, "TCP_USER_TIMEOUT", None):
            self._socket.setsockopt(socket.IPPROTO_TCP, option, UNREAD_SECONDS * 1000)
        bound = Address(address.host, self._socket.getsockname()[1])
        self.url = f"{'https' if tls else 'http'}://{bound}"
        self._config = _Config.from_mapping(
            keep_alive_timeout=IDLE_SECONDS,
            keep_alive_max_requests=2**62,
            # With a bounded queue, a body that the app has stopped reading blocks it for ever.
            max_app_queue_size=0,
            errorlog=logging.getLogger("hypercorn.error"),
        )
        self._context = WorkerContext(None)
        self._connections: dict[asyncio.Task[Any], Connection] = {}
        self._server: asyncio.Server | None = None

    async def start(self) -> None:
        options: dict[str, Any] = {}
        if self._tls and (context := self._tls()):
            context.sni_callback = self._use_current_certificate
            options = {"ssl": context, "ssl_handshake_timeout": HANDSHAKE_SECONDS}
        self._server = await asyncio.start_server(
            self._serve, sock=self._socket, backlog=BACKLOG, limit=RECEIVE_BYTES // 2, **options
        )

    async def drain(self, seconds: float) -> None:
        """Stop accepting, and finish every request that has been or is about to be read."""
        if self._server:
            self._server.close()
        self._socket.close()
        # From here each reply says `Connection: close`, so busy connections end by themselves.
        self._config.keep_alive_max_requests = 0
        await asyncio.sleep(0.01)
        await self._wait(LAST_CALL_SECONDS)
        await self._context.terminated.set()
        for connection in self._connections.values():
            connection.close_if_idle()
        await self._wait(seconds)
        for task in self._connections:
            task.cancel()

    async def _wait(self, seconds: float) -> None:
        if self._connections:
            await asyncio.wait(self._connections, timeout=seconds)

    def _use_current_certificate(self, connection: SSLObject | Any, *_: object) -> None:
        if self._tls and (context := self._tls()):
            connection.context = context

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        if task is None or len(self._connections) >= MAX_CONNECTIONS:
            writer.close()
            return
        connection = self._connections[task] = Connection(self._config, reader, writer)
        try:
            with suppress(asyncio.CancelledError):
                await connection.run(self._app, self._context)
        except Exception:
            log.debug("a connection ended with an error", exc_info=True)
        finally:
            del self._connections[task]
