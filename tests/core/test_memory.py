"""One budget for every byte in flight, and a share of it for each client."""

import asyncio
import json
from collections import Counter

import pytest

from tests.support import until
from tests.support.gateway import client
from tests.support.sockets import post, status_of
from tests.support.upstream import Answer, page

OK = "https://ok.example/a"
SMALL_BUDGET = "max_in_flight_megabytes = 20"


@pytest.mark.parametrize(("values", "status"), [(19_990, 200), (20_010, 400), (340_000, 400)])
async def test_a_request_has_a_limit_on_its_values(gateway, values, status):
    body = b'{"q":"a","x":[' + b"1," * values + b"1]}"
    response = await gateway.http.post("/search", content=body)
    assert (response.status_code, "20,000 values" in response.text) == (status, status == 400)


async def test_commas_and_brackets_inside_text_are_not_values(gateway, upstream):
    text = '[{,"\\' * 100_000
    upstream.answers({"text": text * 4})
    response = await gateway.post("/scrape", {"url": OK, "note": text})
    assert response.json()["text"] == text * 4


async def test_bodies_behind_a_slow_upstream_stay_inside_the_budget(start, upstream, gate):
    gateway = await start(server=SMALL_BUDGET)
    upstream.answers(Answer(page(OK), gate=gate))
    searches = [asyncio.create_task(gateway.search(f"{n}", x=[{}] * 9000)) for n in range(30)]
    await until(lambda: len(upstream.seen) + sum(search.done() for search in searches) == 30)
    assert 10e6 < await gateway.metric("in_flight_bytes") <= 20e6
    ordinary = asyncio.create_task(gateway.links())
    gate.set()
    assert Counter([(await search).status_code for search in searches]) == {200: 3, 503: 27}
    assert await ordinary == [OK]
    assert await gateway.metric("in_flight_bytes") == 0


async def test_unread_replies_keep_their_slots(start, upstream, sockets):
    gateway = await start(server="max_in_flight = 4")
    upstream.answers(json.dumps({"text": "x" * 7_000_000}).encode())
    statuses = []
    for _ in range(8):
        statuses.append(await status_of(await sockets.send(gateway.port, post("/", {"url": OK}))))
    assert statuses == [200] * 4 + [503] * 4
    sockets.hang_up()
    await until(lambda: gateway.gateway.slots.used == gateway.gateway.memory.used == 0)


async def test_unread_replies_leave_room_for_searches_and_are_cut_off(
    start, upstream, sockets, monkeypatch
):
    gateway = await start(server="max_in_flight_megabytes = 80")
    large = json.dumps({"text": "x" * 7_000_000}).encode()
    upstream.answers(lambda seen: large if seen.path == "/" else page(OK))

    async def scrape():
        return await status_of(await sockets.send(gateway.port, post("/", {"url": OK})))

    assert [await scrape() for _ in range(4)] == [200, 200, 503, 503]
    assert await gateway.links() == [OK]
    sockets.hang_up()
    await until(lambda: not gateway.gateway.memory.used)
    monkeypatch.setattr("gateway.server.connection.UNREAD_SECONDS", 0.1)
    assert await scrape() == 200
    await until(lambda: not gateway.gateway.memory.used)


async def test_a_sharded_batch_that_outgrows_the_budget_is_a_503(site, start, upstream):
    site.write("policies/wide.txt", "\n".join(f"site-{n}.example" for n in range(150)))
    policy = 'include_lists = ["wide.txt"]\nmax_query_shards = 10'
    gateway = await start(server=SMALL_BUDGET, policy=policy)
    upstream.answers(json.dumps(page(OK, padding=["x" * 500_000])).encode())
    response = await gateway.post("/search", [{"q": f"q{n}"} for n in range(100)])
    assert (response.status_code, response.json()["code"]) == (503, "gateway_busy")
    assert len(upstream.seen) < 100
    assert await gateway.metric("in_flight_bytes") == 0


async def test_a_client_over_its_limit_is_refused_before_its_body_is_read(start, sockets):
    gateway = await start(
        client("a", "requests_per_day = 1"), client("b"), server="max_in_flight = 8"
    )
    await gateway.search(client="a")
    unfinished = post("/search", b"{", "a", length=100)
    for _ in range(20):
        assert await status_of(await sockets.send(gateway.port, unfinished)) == 429
    assert await gateway.links(client="b") == [OK]


@pytest.mark.parametrize("path", ["/search", "/mcp"])
async def test_no_client_can_take_every_slot(start, sockets, path):
    gateway = await start(client("a"), client("b"), server="max_in_flight = 8")
    for _ in range(20):
        await sockets.send(gateway.port, post(path, b"{", "a", length=100))
    await until(lambda: len(gateway.audit()) >= 12)
    assert await gateway.links(client="b") == [OK]


async def test_a_body_that_never_arrives_is_not_counted(start, sockets):
    gateway = await start(client("a", "requests_per_day = 1", "requests_per_minute = 1"))
    await sockets.send(gateway.port, post("/search", b"{", "a", length=100))
    await until(lambda: gateway.gateway.slots.used)
    sockets.hang_up()
    await until(gateway.audit)
    assert await gateway.links(client="a") == [OK]
