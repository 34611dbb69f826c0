"""Work that has not been sent is dropped when its caller goes, and only that work."""

import asyncio
from collections import Counter

from gateway.outbound import queue as pacing
from tests.support import until
from tests.support.gateway import client, upstream_table
from tests.support.sockets import post
from tests.support.upstream import Answer, page

OK = "https://ok.example/a"
LIMITED = client("a", "requests_per_day = 100")


async def used_today(gateway):
    return (await gateway.http.get("/account?apiKey=key-a")).json()["gateway"]["used_today"]


def waiting(gateway, count):
    async def reached():
        return await gateway.metric("upstream_waiting") == count

    return until(reached)


async def test_callers_who_hang_up_in_the_queue_buy_nothing(start, upstream, gate, sockets):
    gateway = await start(LIMITED, main="max_concurrency = 3", ttl=60)
    upstream.answers(Answer(page(OK), gate=gate))
    for n in range(40):
        await sockets.send(gateway.port, post("/search", {"q": f"q{n}"}, "a"))
    await waiting(gateway, 37)
    await asyncio.sleep(0.1)
    sockets.hang_up()
    await until(lambda: len(gateway.audit()) == 37, 5)
    gate.set()
    await until(lambda: len(gateway.audit()) == 40)
    assert Counter((r.status, r.credits) for r in gateway.audit()) == {(499, 0): 37, (499, 1): 3}
    assert (len(upstream.seen), await used_today(gateway)) == (3, 3)


async def test_a_hang_up_ends_retries(start, upstream, sockets):
    gateway = await start(LIMITED, main="max_retries = 3")
    upstream.answers(Answer({}, 503, {"retry-after": "20"}))
    await sockets.send(gateway.port, post("/search", {"q": "q"}, "a"))
    await until(lambda: upstream.seen)
    sockets.hang_up()
    await until(gateway.audit)
    assert (gateway.last.status, len(upstream.seen), await used_today(gateway)) == (499, 1, 0)


async def test_a_hang_up_ends_failover(start, upstream, new_upstream, gate, sockets):
    spare = await new_upstream()
    tables = upstream_table("main", upstream.url) + upstream_table("spare", spare.url)
    gateway = await start('[routes]\ndefault = ["main", "spare"]', upstreams=tables)
    upstream.answers(Answer({}, 500, gate=gate))
    await sockets.send(gateway.port, post("/search", {"q": "q"}))
    await until(lambda: upstream.seen)
    sockets.hang_up()
    await asyncio.sleep(0.3)
    gate.set()
    await until(gateway.audit)
    assert (gateway.last.status, spare.seen) == (499, [])


async def test_those_who_share_a_queued_call_still_get_it(start, upstream, gate, sockets):
    gateway = await start(main="max_concurrency = 1", ttl=60)
    upstream.answers(Answer(page(OK), gate=gate))
    blocker = asyncio.create_task(gateway.links("blocker"))
    await until(lambda: upstream.seen)
    await sockets.send(gateway.port, post("/search", {"q": "shared"}))
    await waiting(gateway, 1)
    others = asyncio.gather(*(gateway.links("shared") for _ in range(5)))
    await until(lambda: gateway.gateway.slots.used == 7)
    sockets.hang_up()
    await until(gateway.audit)
    gate.set()
    assert (await blocker, await others, len(upstream.seen)) == ([OK], [[OK]] * 5, 2)


async def test_a_quiet_client_is_served_when_a_noisy_ones_call_is_evicted(
    start, upstream, gate, monkeypatch
):
    monkeypatch.setattr(pacing, "MAX_WAITING", 4)
    clients = client("noisy"), client("quiet"), client("other")
    gateway = await start(*clients, main="max_concurrency = 1", ttl=60)
    upstream.answers(Answer(page(OK), gate=gate))
    searches = []
    for query, name in [*((f"q{n}", "noisy") for n in range(5)), ("q4", "quiet"), ("x", "other")]:
        searches.append(asyncio.create_task(gateway.search(query, name)))
        await until(lambda: gateway.gateway.slots.used + len(gateway.audit()) == len(searches))
    await until(gateway.audit)
    gate.set()
    *_, noisy, quiet, other = [(await search).status_code for search in searches]
    assert (noisy, quiet, other) == (503, 200, 200)
