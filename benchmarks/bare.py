"""The server and the transport with none of serpgate's work: the floor under its figures."""

import asyncio
import os
import sys

import httpx
import uvloop
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from gateway.config.schema import Address
from gateway.outbound.transport import Transport
from gateway.server import process
from gateway.server.listener import Listener

FIXED = b'{"organic": [{"link": "https://ok.example/"}]}'.ljust(4500)


def create_app():
    transport, url = Transport(), httpx.URL(f"{os.environ['UPSTREAM']}/search")

    async def fixed(request):
        await request.body()
        return Response(FIXED, media_type="application/json")

    async def relay(request):
        body = httpx.ByteStream(await request.body())
        call = httpx.Request(
            "POST", url, stream=body, extensions={"timeout": {"read": 30}, "brief": True}
        )
        answer = await transport.handle_async_request(call)
        return Response(
            b"".join([piece async for piece in answer.stream]), media_type="application/json"
        )

    routes = [Route("/search", fixed, methods=["POST"]), Route("/relay", relay, methods=["POST"])]
    process.tune()
    return Starlette(routes=routes)


async def main(port):
    await Listener(create_app(), Address("127.0.0.1", port)).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
