"""The obvious proxy: Starlette and stock httpx, with no filter, keys or log."""

import os

import httpx
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

client = httpx.AsyncClient(timeout=30)


async def proxy(request):
    url, body = f"{os.environ['UPSTREAM']}/search", await request.body()
    answer = await client.post(url, content=body, headers={"x-api-key": "key"})
    return Response(answer.content, answer.status_code, media_type="application/json")


app = Starlette(routes=[Route("/search", proxy, methods=["POST"])])
