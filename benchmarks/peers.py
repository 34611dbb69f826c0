"""The two yardsticks written in Python: the obvious proxy, and a route that does nothing."""

import os

import httpx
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
