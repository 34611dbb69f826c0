"""The two yardsticks written in Python: the obvious proxy, and a route that does nothing."""

import asyncio
import os
import sys

import httpx
import uvloop
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

client = httpx.AsyncClient(timeout=30)
FIXED = b'{"organic": [{"link": "https://ok.example/"}]}'.ljust(4500)


async def proxy(request):
    url, body = f"{os.environ['UPSTREAM']}/search", await request.body()
    answer = await client.post(url, content=body, headers={"x-api-key": "key"})
    return Response(answer.content, answer.status_code, media_type="application/json")


async def fixed(request):
    await request.body()
    return Response(FIXED, media_type="application/json")


plain = Starlette(routes=[Route("/search", proxy, methods=["POST"])])
bare = Starlette(routes=[Route("/search", fixed, methods=["POST"])])


async def serve_bare(port):
    """On the gateway's own listener, so that the two differ only in the application."""
    from gateway import process
    from gateway.config.schema import Address
    from gateway.listener import Listener

    process.tune()
    await Listener(bare, Address("127.0.0.1", port)).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(serve_bare(int(sys.argv[1])))
