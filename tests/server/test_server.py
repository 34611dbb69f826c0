"""The gateway as a process, and as an ASGI application under other servers."""

import asyncio
import os
import signal
import sys
from collections import Counter
from contextlib import suppress

import httpx
import pytest

from gateway.app import create_app
from tests.support import reserved_port, until
from tests.support.gateway import Caller
from tests.support.upstream import Answer, page

OK, BAD = "https://ok.example/a", "https://bad.example/a"
REQUEST = b"GET /search?q=a HTTP/1.1\r\nhost: localhost\r\n\r\n"


async def test_sigterm_finishes_live_requests_and_exits_cleanly(spawn, upstream, gate):
    gateway = await spawn()
    idle = await asyncio.open_connection("127.0.0.1", gateway.port)
    upstream.answers(Answer(page(OK), gate=gate))
    searches = asyncio.create_task(gateway.statuses(20))
    await until(lambda: len(upstream.seen) == 20)
    gateway.process.send_signal(signal.SIGTERM)
    # Longer than hypercorn's own three seconds of grace.
    await asyncio.sleep(4)
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", gateway.port)
    gate.set()
    assert await searches == [200] * 20
    assert await gateway.process.wait() == 0
    assert len(gateway.audit()) == 20
    idle[1].close()


async def test_sigterm_under_load_cuts_no_kept_alive_connection(spawn, upstream):
    gateway, outcomes = await spawn(), Counter()

    async def call():
        reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
        head = b""
        while b"connection: close" not in head:
            writer.write(REQUEST)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
            outcomes[head.split()[1]] += 1
        writer.close()

    callers = asyncio.gather(*(call() for _ in range(32)))
    await until(lambda: outcomes.total() > 300)
    assert await gateway.stop() == 0
    await callers
    assert outcomes == {b"200": len(upstream.seen)}
    assert len(gateway.audit()) == len(upstream.seen)


async def test_one_connection_serves_more_than_hypercorns_thousand_requests(gateway):
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    for _ in range(1100):
        writer.write(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")
        assert b" 200 " in await reader.readuntil(b"}")
    writer.close()


@pytest.mark.parametrize(
    "command",
    [
        "hypercorn --workers 0 --bind 127.0.0.1:{port} gateway.app:create_app()",
        "granian --interface asgi --factory --port {port} gateway.app:create_app",
    ],
    ids=lambda command: command.split()[0],
)
async def test_the_factory_runs_under_other_servers(site, upstream, stack, command):
    port, admin_port = reserved_port(), reserved_port()
    admin = f'admin_listen = "127.0.0.1:{admin_port}"'
    site.write(site.config, site.config.read_text().replace('admin_listen = "127.0.0.1:0"', admin))
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", *command.format(port=port).split()),
        env=os.environ | {"SERPGATE_CONFIG": str(site.config)},
    )
    stack.push_async_callback(process.wait)
    stack.callback(process.terminate)
    gateway = Caller(f"http://127.0.0.1:{port}", f"http://127.0.0.1:{admin_port}")
    stack.push_async_callback(gateway.http.aclose)

    async def links():
        with suppress(httpx.TransportError):
            return await gateway.links()

    upstream.returns(OK, BAD)
    assert await until(links, 60) == [OK]
    assert await gateway.metric("requests_total", status="200") == 1
    site.write(site.policy, "allow_all = true")
    await until(lambda: gateway.metric("config_reloads_total"))
    assert await links() == [OK, BAD]


async def test_the_factory_with_no_clients_serves_no_other_machine(site, upstream):
    app = create_app(str(site.config))
    transport = httpx.ASGITransport(app, client=("203.0.113.5", 1))
    async with app.router.lifespan_context(app), httpx.AsyncClient(transport=transport) as caller:
        assert (await caller.get("http://localhost:8080/search?q=a")).status_code == 403
    assert upstream.seen == []


async def test_idle_and_half_sent_connections_are_closed_but_busy_ones_are_not(
    start, upstream, monkeypatch
):
    monkeypatch.setattr("gateway.server.listener.IDLE_SECONDS", 0.3)
    gateway = await start()
    upstream.answers(Answer(page(OK), delay=0.8))
    for sent, answered in ((b"", False), (b"GET /sea", False), (REQUEST, True)):
        reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
        writer.write(sent)
        assert (b"ok.example" in await asyncio.wait_for(reader.read(), 20)) == answered
        writer.close()


async def test_a_connection_that_the_caller_closes_is_let_go_at_once(gateway):
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    writer.write(REQUEST)
    await reader.readuntil(b"filtered")
    writer.write_eof()
    assert (await asyncio.wait_for(reader.read(), 20)).endswith(b"}}")
    writer.close()


@pytest.mark.parametrize("path", [b"/nowhere", b"/healthz"])
async def test_an_endless_body_that_nobody_reads_leaves_nothing_behind(gateway, monkeypatch, path):
    monkeypatch.setattr("gateway.server.connection.LINGER_SECONDS", 0.05)
    _, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    writer.write(b"GET %s HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n" % path)
    with suppress(ConnectionError):
        for _ in range(100):
            writer.write(b"1\r\nx\r\n" * 1000)
            await writer.drain()
            await asyncio.sleep(0.002)
    writer.close()
    await until(lambda: not gateway.listeners["listen"]._connections)
