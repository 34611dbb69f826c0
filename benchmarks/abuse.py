"""Callers and replies at the gateway's limits, and how long everyone else waits meanwhile."""

import asyncio
import json
import secrets
import socket
from collections import Counter
from contextlib import suppress

HOLD_SECONDS = 6


def _post(path, body, key="1", length=None):
    body = (body if isinstance(body, str) else json.dumps(body)).replace("@", secrets.token_hex(4))
    head = f"POST {path} HTTP/1.1\r\nhost: x\r\nx-api-key: {key}\r\n"
    return f"{head}content-length: {length or len(body)}\r\n\r\n{body}".encode()


def _in_single_bytes(size):
    head = b"POST /search HTTP/1.1\r\nhost: x\r\nx-api-key: 1\r\ntransfer-encoding: chunked\r\n\r\n"
    return head + b"".join(b"1\r\n%c\r\n" % c for c in b'{"q":"a"}'.ljust(size)) + b"0\r\n\r\n"


ROUTES = {
    "places": ("serper", 0, 4000),
    "scrape": ("scrape", 7000, 0),
    "scholar": ("padded", 500, 0),
    "patents": ("deep", 8000, 0),
    "lens": ("zeros", 249_000, 0),
    "news": ("zeros", 1_500_000, 0),
    "images": ("images", 10_000, 0),
}
"""By endpoint: the kind, size and delay of its upstream's replies."""
PAGE = {"url": "https://wide-1.example/@"}
QUERY = {"q": "@", **PAGE}
INPUTS = {
    "300 bodies of 1 MiB behind a slow upstream": (
        300,
        lambda: _post("/places", {"q": "@", "x": [{}] * 9000, "y": "é" + "x" * 1_000_000}),
    ),
    "2,048 searches behind a slow upstream": (2048, lambda: _post("/places", QUERY)),
    "2,048 unfinished bodies": (2048, lambda: _post("/search", " " * 200_000, length=2**20)),
    "60 unread replies of 7 MB": (60, lambda: _post("/scrape", PAGE)),
    "1,000 unread replies of 7 MB": (1000, lambda: _post("/scrape", PAGE)),
    "1,000 choices of passages in 7 MB": (1000, lambda: _post("/scrape", QUERY)),
    "A batch of 100, in 10 shards of 0.5 MB": (
        1,
        lambda: _post("/scholar", [{"q": f"@{n}"} for n in range(100)], "2"),
    ),
    "Replies 28 deep under an allow set": (5, lambda: _post("/patents", QUERY, "2")),
    "Replies of 249,000 rows": (2, lambda: _post("/lens", QUERY)),
    "Replies of 1,500,000 rows": (5, lambda: _post("/news", QUERY)),
    "Replies of 10,000 images": (3, lambda: _post("/images", QUERY)),
    "200 kB bodies in one-byte chunks": (3, lambda: _in_single_bytes(200_000)),
}


async def _call(port, request, statuses):
    """Sends, reads the status, and then holds the connection without reading."""
    own = socket.socket()
    own.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    own.setblocking(False)
    loop = asyncio.get_running_loop()
    with own, suppress(OSError):
        await loop.sock_connect(own, ("127.0.0.1", port))
        with suppress(OSError):
            await loop.sock_sendall(own, request)
        statuses[(await loop.sock_recv(own, 12))[9:].decode() or "closed"] += 1
        await asyncio.Event().wait()


def requests(names):
    return [INPUTS[name][1]() for name in names for _ in range(INPUTS[name][0])]


async def send(port, requests):
    """The statuses that they got within the time."""
    statuses = Counter()
    calls = [asyncio.create_task(_call(port, request, statuses)) for request in requests]
    await asyncio.sleep(HOLD_SECONDS)
    for call in calls:
        call.cancel()
    await asyncio.wait(calls)
    return statuses
