"""An upstream on a real socket. It records what it is sent, and can misbehave on the wire."""

import asyncio
import json
import socket
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from gateway.core.endpoints import ENDPOINTS


@dataclass
class Seen:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Answer:
    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    gate: asyncio.Event | None = None
    """Held back until this is set."""

    async def write(self, writer):
        await asyncio.sleep(self.delay)
        if self.gate:
            await self.gate.wait()
        body = self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()
        headers = {"content-length": len(body), **self.headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        writer.write(f"HTTP/1.1 {self.status} X\r\n{lines}\r\n".encode("latin-1") + body)
        await writer.drain()


class Reset:
    async def write(self, writer):
        linger = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        writer.transport.abort()


@dataclass
class Drip:
    start: bytes = b"HTTP/1.1 200 X\r\ncontent-length: 9999\r\n\r\n"

    async def write(self, writer):
        writer.write(self.start)
        for _ in range(600):
            writer.write(b" ")
            await writer.drain()
            await asyncio.sleep(0.05)


@dataclass
class Raw:
    data: bytes

    async def write(self, writer):
        writer.write(self.data)
        writer.close()


def rows(*links):
    return [
        {"title": f"Title {n}", "link": link, "snippet": f"Snippet {n}", "position": n}
        for n, link in enumerate(links, 1)
    ]


def page(*links, key="organic", **blocks):
    return {key: rows(*links), **blocks, "credits": 1}


def serper(seen, links):
    """What Serper would answer, with these links as the results."""
    endpoint = ENDPOINTS.get(seen.path.rpartition("/")[2], ENDPOINTS["scrape"])

    def one(item):
        if endpoint.rows is None:
            return {"text": "Page text", "links": list(links), "credits": 2}
        return {"searchParameters": item, **page(*links, key=endpoint.rows)}

    return [one(item) for item in seen.json] if isinstance(seen.json, list) else one(seen.json)


class Upstream:
    def __init__(self):
        self.seen = []
        self.connections = set()
        self._script = []
        self._tasks = set()
        self.returns("https://ok.example/a")

    def returns(self, *links):
        self.answers(lambda seen: serper(seen, links))

    def answers(self, *script):
        """One per request, the last for ever: JSON, an Answer, or a function of the request."""
        self._script = list(script)

    async def start(self, port=0, ssl=None, host="127.0.0.1"):
        self._server = await asyncio.start_server(
            self._serve, host, port, ssl=ssl, backlog=2048, limit=2**20
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{'https' if ssl else 'http'}://{host}:{self.port}"
        return self

    def hang_up(self):
        for writer in self.connections:
            writer.transport.abort()

    async def stop(self):
        self._server.close()
        await asyncio.sleep(0)
        self.hang_up()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    async def _serve(self, reader, writer):
        self.connections.add(writer)
        self._tasks.add(asyncio.current_task())
        # uvloop raises RuntimeError for a write after the gateway has hung up.
        with suppress(OSError, EOFError, RuntimeError, asyncio.CancelledError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[:-2]
                method, target, _ = first.split(" ")
                headers = {k.lower(): v for k, v in (line.split(": ", 1) for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                path, _, query = target.partition("?")
                self.seen.append(seen := Seen(method, path, dict(parse_qsl(query)), headers, body))
                answer = self._script.pop(0) if len(self._script) > 1 else self._script[0]
                answer = answer(seen) if callable(answer) else answer
                await (answer if hasattr(answer, "write") else Answer(answer)).write(writer)
        self.connections.discard(writer)
        self._tasks.discard(asyncio.current_task())
        writer.transport.abort()
