"""HTTP itself, on bare sockets."""

import asyncio
import re
import signal
import ssl
import sys

import pytest

from gateway.cli import main
from tests.support import reserved_port, until
from tests.support.sockets import post, status_of

GET = b"GET /search?q=a HTTP/1.1\r\nhost: localhost\r\n"


@pytest.mark.parametrize(("size", "status"), [(16_000, 200), (16_500, 431), (60_000, 431)])
async def test_headers_are_limited_to_16_kibibytes(gateway, sockets, size, status):
    reader = await sockets.send(gateway.port, GET + b"x: " + b"y" * size + b"\r\n\r\n")
    assert await status_of(reader) == status


async def test_http2_is_not_offered(gateway, sockets):
    preface = await sockets.send(gateway.port, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
    assert (await preface.read(12)) == b"HTTP/1.1 505"
    offer = b"connection: upgrade, http2-settings\r\nupgrade: h2c\r\nhttp2-settings: \r\n\r\n"
    assert await status_of(await sockets.send(gateway.port, GET + offer)) == 200


async def test_pipelined_requests_are_answered_in_order(gateway, sockets):
    requests = [post("/search", {"q": "one"}), post("/search", {}), post("/search", {"q": "two"})]
    last = b"HEAD /healthz HTTP/1.1\r\nhost: x\r\n\r\n" + GET + b"connection: close\r\n\r\n"
    replies = await (await sockets.send(gateway.port, b"".join(requests) + last)).read()
    found = re.findall(rb'HTTP/1.1 (\d+)|"q":"(\w+)"|(status")', replies)
    assert b" ".join(map(b"".join, found)) == b"200 one 400 200 two 200 200 a"


async def test_a_reply_to_an_unfinished_body_says_that_the_connection_ends(gateway, sockets):
    reader = await sockets.send(gateway.port, post("/nowhere", b"{", length=100))
    assert b"connection: close" in (await reader.read()).lower()


async def test_an_idle_tls_caller_does_not_delay_stopping(site, spawn, stack):
    assert main(["cert", str(site.folder)]) == 0
    files = 'tls_cert_file = "cert.pem"\ntls_key_file = "key.pem"'
    site.configure(server=f'tls_listen = "127.0.0.1:0"\n{files}')
    gateway = await spawn()
    port = int(gateway.urls["tls_listen"].rpartition(":")[2])
    context = ssl.create_default_context(cafile=site.folder / "ca.pem")
    reader, writer = await asyncio.open_connection(
        "127.0.0.1", port, ssl=context, server_hostname="google.serper.dev"
    )
    stack.callback(lambda: writer.transport.abort())
    writer.write(GET + b"\r\n")
    assert await status_of(reader) == 200
    # As a pooled connection does, it neither reads nor answers the gateway's goodbye.
    writer.transport.pause_reading()
    writer.transport._ssl_protocol._transport.pause_reading()
    assert await asyncio.wait_for(gateway.stop(), 20) == 0


async def test_sigterm_with_the_standard_streams_closed_exits_cleanly(site):
    port = reserved_port()
    command = f'exec "$0" -m gateway serve --config "$1" --listen 127.0.0.1:{port} <&- >&- 2>&-'
    process = await asyncio.create_subprocess_exec("sh", "-c", command, sys.executable, site.config)

    async def answered():
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
        except ConnectionError:
            return process.returncode is not None
        writer.write(GET + b"connection: close\r\n\r\n")
        reply = await reader.read()
        writer.close()
        return reply

    try:
        assert b"ok.example" in await until(answered, 60)
    finally:
        process.send_signal(signal.SIGTERM)
    assert await process.wait() == 0
