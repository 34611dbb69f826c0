"""The application as a base for more: middleware, protocols, transports and many steps."""

import asyncio
import sys

import httpx
import pytest
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import PlainTextResponse, StreamingResponse

from gateway.api.messages import json_response, parse_json
from gateway.api.protocol import Operation, Protocol
from gateway.api.protocols import PROTOCOLS
from gateway.app import build_app, create_app
from gateway.cli import serving
from gateway.config.loader import Loader
from gateway.core.endpoints import SEARCH
from gateway.policy.decisions import Fate
from gateway.policy.rules import Rule
from gateway.query import PageQuery, Query
from gateway.runtime import Gateway
from tests.support import until
from tests.support.gateway import DENY, client
from tests.support.sockets import post, status_of
from tests.support.upstream import Answer, page, serper

OK, BAD = "https://ok.example/a", "https://bad.example/a"


@pytest.fixture
def serve(start, monkeypatch):
    """Start a gateway with one more protocol, whose one path is /own."""

    def serve(handler, *tables, protocol=(), **options):
        own = Protocol([Operation("/own", "own", handler)], **dict(protocol))
        monkeypatch.setattr(serving, "PROTOCOLS", (*PROTOCOLS, own))
        return start(*tables, **options)

    return serve


async def test_middleware_that_is_added_sees_searches(site):
    app = create_app(str(site.config))
    app.add_middleware(CORSMiddleware, allow_origins=["*"])
    transport = httpx.ASGITransport(app)
    async with app.router.lifespan_context(app), httpx.AsyncClient(transport=transport) as caller:
        for path in ("/search", "//search/", "/nowhere"):
            response = await caller.get(f"http://localhost{path}?q=a", headers={"origin": "x"})
            assert response.headers["access-control-allow-origin"] == "*"


async def test_the_transport_is_passed_in(site, upstream):
    gateway = Gateway(
        Loader(site.config), httpx.MockTransport(lambda _: httpx.Response(200, json=page(BAD, OK)))
    )
    transport = httpx.ASGITransport(build_app(gateway, PROTOCOLS))
    async with gateway.running(audit=False), httpx.AsyncClient(transport=transport) as caller:
        reply = (await caller.get("http://localhost/search?q=a")).json()
    assert (reply["gateway"], upstream.seen) == ({"total_results": 1, "filtered": 1}, [])


async def test_importing_and_embedding_leave_the_process_alone(site):
    script = """if True:
        import asyncio, gc, os, sys
        def state():
            stubs = [name for name, module in sys.modules.items() if module is None]
            return dict(os.environ), stubs, gc.get_threshold(), gc.get_freeze_count()
        before = state()
        import gateway.app, gateway.cli.serve
        async def main():
            app = gateway.app.create_app(sys.argv[1])
            async with app.router.lifespan_context(app):
                assert state() == before
        asyncio.run(main())
    """
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, site.config, env={}
    )
    assert await process.wait() == 0


async def test_a_protocol_chooses_where_its_key_is_and_how_its_errors_look(serve):
    async def search(gateway, request):
        query = Query(SEARCH, parse_json(request.body)["query"])
        (result,) = await gateway.searcher.search(request, [query])
        return json_response([row.link for row in result.rows])

    shape = {"key_field": "api_key", "error": lambda error: PlainTextResponse(error.code, 401)}
    gateway = await serve(search, client("a", "requests_per_day = 2"), protocol=shape)
    bodies = [{"query": "q", "api_key": key} for key in ("key-a", "wrong", 5, "key-a", "key-a")]
    answers = [(await gateway.post("/own", body)).text for body in bodies]
    assert answers == [f'["{OK}"]', "unauthorized", "unauthorized", f'["{OK}"]', "daily_limit"]
    assert [record.status for record in gateway.audit()] == [200, 403, 403, 200, 429]


async def test_a_streams_head_is_not_held_back_and_a_hang_up_ends_it(serve, sockets):
    async def stream(gateway, request):
        async def silence():
            await asyncio.Event().wait()
            yield b""

        return StreamingResponse(silence())

    gateway = await serve(stream)
    assert await status_of(await sockets.send(gateway.port, post("/own", {}))) == 200
    assert gateway.gateway.slots.used == 1
    sockets.hang_up()
    await until(gateway.audit)
    assert gateway.gateway.slots.used == 0


async def test_each_step_has_its_own_outcome_and_the_audit_line_has_their_sum(serve, upstream):
    steps = []

    async def many(gateway, request):
        for text in ("one", "two"):
            await gateway.searcher.search(request, [Query(SEARCH, text, limit=1)])
        await gateway.reader.read(request, [PageQuery(OK)])
        steps[:] = request.steps
        return json_response({})

    gateway = await serve(many, client("a", "requests_per_day = 2"), ttl=60, policy=DENY)
    upstream.answers(
        page("https://one.bad.example/", OK, OK), page(BAD, OK), lambda seen: serper(seen, [])
    )
    await gateway.search("one", "a")
    await gateway.post("/own", {}, "a")

    first, second, _ = steps
    assert [(c.link, c.fate) for c in first.decisions[0].candidates()] == [
        ("https://one.bad.example/", Fate.REFUSED),
        (OK, Fate.DELIVERED),
        (OK, Fate.CUT),
    ]
    refused = next(second.decisions[0].candidates())
    assert refused.verdict.rule == Rule("bad.example", "default.toml", 1)
    assert [[attempt.credits for attempt in step.attempts] for step in steps] == [[], [1], [2]]
    line = gateway.last
    assert (line.status, line.credits, line.delivered, line.filtered) == (200, 3, 3, 2)
    assert [refusal["host"] for refusal in line.refused] == ["one.bad.example", "bad.example"]


async def test_a_later_step_does_not_get_a_new_deadline(serve, upstream):
    async def endless(gateway, request):
        for _ in range(100):
            await gateway.searcher.search(request, [Query(SEARCH, "q")])
        return json_response({})

    upstream.answers(Answer(page(OK), delay=0.05))
    options = {"server": "deadline_seconds = 0.3", "main": "resolve_budget_seconds = 0.1"}
    assert (await (await serve(endless, **options)).post("/own", {})).status_code == 504
