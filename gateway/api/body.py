"""Receiving a request's body within the limits, and noticing when its caller hangs up."""

import asyncio
from functools import partial

from starlette.types import Message, Receive, Scope

from gateway.api.messages import header
from gateway.core import documents
from gateway.core.errors import GatewayError, bad_request, caller_gone
from gateway.core.pool import Memory
from gateway.core.turns import in_turns
from gateway.request import Request

MAX_BODY_BYTES = 1024 * 1024
BODY_SECONDS = 10.0
WATCH_AFTER_SECONDS = 0.05


def reserve_body(scope: Scope, memory: Memory) -> int:
    """Take the memory for a body's declared length, and return that length."""
    declared = float(length) if (length := header(scope, b"content-length")).isdecimal() else 0
    if declared > MAX_BODY_BYTES:
        raise _too_large()
    # A body is copied once. One that will not fit is refused before any of it is read.
    memory.take(2 * int(declared))
    return int(declared)


async def read_body(receive: Receive, memory: Memory, room: int) -> bytes:
    """Read a body, for which `room` bytes have been reserved."""
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while more:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise caller_gone()
                body += message.get("body", b"")
                more = message.get("more_body", False)
                if len(body) > MAX_BODY_BYTES:
                    raise _too_large()
                if len(body) > room:
                    memory.take(2 * (len(body) - room))
                    room = len(body)
    except TimeoutError:
        stalled = f"the body did not arrive within {BODY_SECONDS:g} seconds"
        raise GatewayError(408, "body_timeout", stalled) from None
    return bytes(body)


async def make_room(body: bytes, memory: Memory) -> None:
    """Take the memory that the body will need once it is parsed."""
    try:
        memory.take(await in_turns(partial(documents.weigh, body, documents.REQUEST), len(body)))
    except documents.TooComplex as error:
        raise bad_request(f"the body {error}") from None


def _too_large() -> GatewayError:
    return GatewayError(413, "body_too_large", "the body is larger than 1 MiB")


class Inbox:
    """The `receive` that a response gets: the body that has been read, and then any hang-up."""

    __slots__ = ("_body", "_caller", "_receive", "_timer", "_watcher")

    def __init__(self, caller: Request, receive: Receive) -> None:
        self._body: bytes | None = caller.body
        self._receive = receive
        self._caller = caller
        self._watcher: asyncio.Task[None] | None = None
        # Listening takes a task, which a quick request is spared.
        self._timer = asyncio.get_running_loop().call_later(WATCH_AFTER_SECONDS, self.watch)
        caller.on_wait = self.watch

    async def __call__(self) -> Message:
        if self._body is None:
            await asyncio.shield(self.watch())
            return {"type": "http.disconnect"}
        body, self._body = self._body, None
        return {"type": "http.request", "body": body}

    def watch(self) -> asyncio.Task[None]:
        self._watcher = self._watcher or asyncio.create_task(self._await_hang_up())
        return self._watcher

    def close(self) -> None:
        self._caller.on_wait = None
        self._timer.cancel()
        if self._watcher:
            self._watcher.cancel()

    async def _await_hang_up(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._caller.hang_up()
