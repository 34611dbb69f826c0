"""Wherever callers wait, one client cannot take all of it."""

import asyncio
import signal

from tests.support import until
from tests.support.gateway import client
from tests.support.upstream import Answer, page
from tests.support.web import html

CLIENTS = client("a"), client("b")
OK = "https://ok.example/a"
NO_ROBOTS = "obey_robots = false"


async def test_at_a_pages_host(reading, web, gate):
    gateway = await reading(*CLIENTS, settings=NO_ROBOTS)
    web["ok/slow"], web["ok/a"] = html(gate=gate), html()
    slow = asyncio.gather(*(gateway.read(f"ok/slow?{n}", "a") for n in range(12)))
    await until(lambda: gateway.gateway.slots.used == 12 and len(web.visits) == 3)
    assert (await gateway.read("ok/a", "b")).status_code == 200
    gate.set()
    assert {reply.status_code for reply in await slow} == {200}


async def test_at_the_workers(reading, web):
    gateway = await reading(*CLIENTS, settings=f"{NO_ROBOTS}\nworkers = 2")
    web["ok/a"] = web["other/a"] = html()
    await gateway.read("ok/a", "a")
    # A stopped worker stands for one that has a slow page.
    (worker,) = [task.result() for task in gateway.gateway.workers._idle]
    worker.send_signal(signal.SIGSTOP)
    slow = asyncio.gather(*(gateway.read(f"ok/a?{n}", "a") for n in range(4)))
    await until(lambda: gateway.gateway.workers._queue.waiting == 3)
    assert (await gateway.read("other/a", "b")).status_code == 200
    assert len(gateway.audit()) == 2
    worker.send_signal(signal.SIGCONT)
    assert {reply.status_code for reply in await slow} == {200}


async def test_a_cached_page_waits_for_no_fresh_read(reading, web, gate):
    gateway = await reading(*CLIENTS, settings=NO_ROBOTS, ttl=60)
    web["ok/a"] = html()
    await gateway.read("ok/a", "b")
    web["ok/a"], body = html(gate=gate), {"url": web.url("ok/a")}
    fresh = (gateway.post("/", body, "a", headers={"cache-control": "no-cache"}) for _ in range(8))
    slow = asyncio.gather(*fresh)
    await until(lambda: len(web.visits) == 4)
    assert (await gateway.read("ok/a", "b")).headers["x-cache"] == "hit"
    gate.set()
    await slow


async def test_a_shared_call_takes_the_turn_of_whoever_joins_it(start, upstream, gate):
    gateway = await start(*CLIENTS, main="max_concurrency = 4", ttl=60)
    upstream.answers(
        lambda seen: page(OK) if "last" in seen.json["q"] else Answer(page(OK), gate=gate)
    )
    searches = []
    for query in (*"123456", "last"):
        searches.append(asyncio.create_task(gateway.links(query, "a")))
        await until(lambda: gateway.gateway.slots.used == len(searches))
    assert await gateway.links("last", "b") == await searches[-1] == [OK]
    assert len(upstream.seen) == 4
    gate.set()
    await asyncio.gather(*searches)
