import asyncio
import json
import os
import shutil
import signal
from contextlib import AsyncExitStack

import pytest
from hypothesis import settings

from gateway.cli import main, serving
from gateway.config import files
from gateway.config.loader import Loader
from gateway.history import recorder
from gateway.outbound import retry
from gateway.server import listener
from tests.support import missing, tripwire
from tests.support.gateway import Process, Running, Site, upstream_table
from tests.support.postgres import BIN, Postgres
from tests.support.redis import Redis
from tests.support.sockets import Sockets
from tests.support.upstream import Upstream
from tests.support.web import Web

tripwire.arm()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    for name in os.environ:
        if name.endswith(("_API_KEY", "_BASE_URL")) or name in ("SERPGATE_CONFIG", "SEARXNG_URL"):
            monkeypatch.delenv(name)
    yield
    attempts, tripwire.attempts[:] = list(tripwire.attempts), []
    assert not attempts, "the test tried to leave this machine"


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def new_upstream(stack):
    async def start(**options):
        upstream = await Upstream().start(**options)
        stack.push_async_callback(upstream.stop)
        return upstream

    return start


@pytest.fixture
async def upstream(new_upstream):
    return await new_upstream()


@pytest.fixture
def site(tmp_path, upstream):
    return Site(tmp_path, upstream.url)


@pytest.fixture
def start(stack, site, monkeypatch):
    """Start a gateway in this process: `await start(*tables, policy=..., main=...)`."""
    monkeypatch.setattr(listener, "LAST_CALL_SECONDS", 0)
    monkeypatch.setattr(recorder, "FLUSH_SECONDS", 0.05)

    async def start(*tables, policy=None, **options):
        if tables or options:
            site.configure(*tables, **options)
        if policy:
            site.write(site.policy, policy)
        gateway = serving.build(Loader(site.config))
        await stack.enter_async_context(gateway.running(audit=False))
        running = Running(
            gateway, await stack.enter_async_context(serving.listening(gateway)), site
        )
        stack.push_async_callback(running.http.aclose)
        return running

    return start


@pytest.fixture
async def gateway(start):
    """It denies bad.example."""
    return await start()


@pytest.fixture
def spawn(stack, site):
    """Start `serpgate serve` as a process of its own."""

    async def spawn(name="gateway", **options):
        started = await Process.start(site, name, **options)
        stack.push_async_callback(started.stop, signal.SIGKILL)
        stack.push_async_callback(started.http.aclose)
        return started

    return spawn


@pytest.fixture
def new_redis(stack):
    if not shutil.which("redis-server"):
        missing("redis-server is not installed")

    async def start(*options):
        redis = Redis(*options)
        stack.push_async_callback(redis.stop)
        await redis.start()
        return redis

    return start


@pytest.fixture
async def redis(new_redis):
    return await new_redis()


@pytest.fixture(scope="session")
def _postgres():
    if BIN is None:
        missing("PostgreSQL's server is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(_postgres):
    """A running server, with an empty database at its `url`."""
    _postgres.renew()
    return _postgres


@pytest.fixture(params=["sqlite", "postgres"])
def history_table(request):
    url = request.param == "postgres" and request.getfixturevalue("postgres").url
    return f'[history]\nurl = "{url}"\n' if url else "[history]\n"


@pytest.fixture
def command(cli, site):
    """The JSON of a command that reads the history."""

    async def command(*arguments):
        status, output = await cli(*arguments, "--json", "--config", site.config)
        assert status == 0, output
        return json.loads(output)

    return command


@pytest.fixture
def quick_backoff(monkeypatch):
    monkeypatch.setattr(retry, "BACKOFF_SECONDS", (0.01, 0.02, 0.04))


@pytest.fixture
def quick_reload(monkeypatch):
    monkeypatch.setattr(files, "SETTLE_SECONDS", 0.02)


@pytest.fixture
async def gate(stack):
    """An event that holds answers back, and is set at the latest when the test ends."""
    event = asyncio.Event()
    yield event
    event.set()


@pytest.fixture
async def sockets(stack):
    sockets = Sockets()
    yield sockets
    sockets.hang_up()


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    async def run(*arguments):
        status = await asyncio.to_thread(main, list(map(str, arguments)))
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
async def web(new_upstream):
    return Web(await new_upstream())


@pytest.fixture
def reading(start, web, upstream):
    """Start a gateway that reads `web`, with no scraper unless asked for."""

    async def reading(*tables, settings="", scraper=False, **options):
        if not scraper:
            options.setdefault("upstreams", upstream_table("main", upstream.url))
        gateway = await start(*tables, reader=web.reader(settings), **options)

        async def read(place, client=None, **fields):
            return await gateway.post("/scrape", {"url": web.url(place), **fields}, client)

        gateway.read = read
        return gateway

    return reading
