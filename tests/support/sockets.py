"""Callers that misbehave, on bare sockets."""

import asyncio
import json
import socket


def post(path, body, client=None, length=None):
    """A request's bytes. A `length` above the body's leaves it unfinished."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    key = f"x-api-key: key-{client}\r\n" if client else ""
    head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\n{key}content-length: {length or len(body)}"
    return head.encode() + b"\r\n\r\n" + body


class Sockets:
    """Connections that read nothing until they are asked to, and end with the test."""

    def __init__(self):
        self._writers = []

    async def send(self, port, data, **options):
        own = socket.socket()
        own.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        own.setblocking(False)
        await asyncio.get_running_loop().sock_connect(own, ("127.0.0.1", port))
        reader, writer = await asyncio.open_connection(sock=own, limit=4096, **options)
        self._writers.append(writer)
        writer.write(data)
        return reader

    def hang_up(self):
        for writer in self._writers:
            writer.transport.abort()
        self._writers.clear()


async def status_of(reader):
    return int((await asyncio.wait_for(reader.readline(), 60)).split()[1])
