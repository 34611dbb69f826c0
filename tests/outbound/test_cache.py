import asyncio
from collections import Counter

import pytest

from gateway.outbound.cache import Cache
from tests.support import until
from tests.support.gateway import client, upstream_table
from tests.support.upstream import Answer, page

OK, BAD = "https://ok.example/a", "https://bad.example/a"


@pytest.fixture
async def gateway(start):
    return await start(ttl=60)


async def test_the_same_search_is_paid_for_once(gateway, upstream):
    miss = await gateway.post("/search", {"q": "q", "gl": "us", "num": 5})
    hit = await gateway.http.get("/search?num=5&gl=us&q=q+")
    assert [miss.headers["x-cache"], hit.headers["x-cache"]] == ["miss", "hit"]
    assert hit.json() == miss.json() | {"credits": 0}
    assert len(upstream.seen) == 1
    for path, body in (("/search", {"q": "q", "gl": "de"}), ("/news", {"q": "q", "gl": "us"})):
        assert (await gateway.post(path, body | {"num": 5})).headers["x-cache"] == "miss"


async def test_no_cache_bypasses_and_refreshes(gateway, upstream):
    await gateway.search()
    upstream.returns(f"{OK}/new")
    assert await gateway.links(headers={"cache-control": "No-Cache"}) == [f"{OK}/new"]
    assert await gateway.links() == [f"{OK}/new"]
    assert len(upstream.seen) == 2


@pytest.mark.parametrize("answer", [Answer({}, 503), Answer(b"junk"), page()])
async def test_errors_and_empty_lists_are_not_kept(gateway, upstream, answer):
    upstream.answers(answer, page(OK))
    await gateway.search()
    assert await gateway.links() == [OK]


async def test_entries_expire(start, upstream):
    gateway = await start(ttl=0.05)
    await gateway.search()
    await asyncio.sleep(0.06)
    assert (await gateway.search()).headers["x-cache"] == "miss"


@pytest.mark.parametrize(("answer", "status"), [(page(OK), 200), ({}, 502)])
async def test_100_identical_searches_share_one_call(gateway, upstream, gate, answer, status):
    upstream.answers(Answer(answer, gate=gate))
    searches = asyncio.gather(*(gateway.search() for _ in range(100)))
    await until(lambda: gateway.gateway.slots.used == 100)
    await asyncio.sleep(0.1)
    gate.set()
    assert Counter(response.status_code for response in await searches) == {status: 100}
    assert len(upstream.seen) == 1
    assert await gateway.metric("credits_saved_total") == (99 if status == 200 else 0)


async def test_the_first_caller_hanging_up_fails_nobody_else(gateway, upstream, gate):
    upstream.answers(Answer(page(OK), gate=gate))
    _, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    writer.write(b"GET /search?q=query HTTP/1.1\r\nhost: localhost\r\n\r\n")
    await until(lambda: upstream.seen)
    second = asyncio.create_task(gateway.links())
    await until(lambda: gateway.gateway.slots.used == 2)
    writer.transport.abort()
    await asyncio.sleep(0.1)
    gate.set()
    assert await second == [OK]
    assert len(upstream.seen) == 1


async def test_clients_share_an_entry_but_never_each_others_results(site, start, upstream, gate):
    for name, host in (("a", "ok"), ("b", "bad")):
        text = f'include_domains = ["{host}.example"]\nquery_operators = false'
        site.write(f"policies/{name}.toml", text)
    gateway = await start(client("a", 'policy = "a"'), client("b", 'policy = "b"'), ttl=60)
    upstream.answers(Answer(page(OK, BAD), delay=0.2))
    for _ in ("in flight", "stored"):
        searches = (gateway.links(client=name) for name in "ab" * 10)
        assert await asyncio.gather(*searches) == [[OK], [BAD]] * 10
    assert len(upstream.seen) == 1


async def test_a_tightened_policy_applies_to_what_is_cached(site, start, upstream):
    site.write("policies/list.txt", "other.example")
    gateway = await start(policy='exclude_lists = ["list.txt"]', ttl=60)
    upstream.returns(OK, BAD)
    assert await gateway.links() == [OK, BAD]
    await gateway.edit("policies/list.txt", "bad.example")
    assert await gateway.links() == [OK]
    assert len(upstream.seen) == 1


async def test_another_endpoint_does_not_inherit_the_cache(gateway, new_upstream):
    await gateway.search()
    await gateway.reconfigure(upstreams=upstream_table("main", (await new_upstream()).url), ttl=60)
    assert (await gateway.search()).headers["x-cache"] == "miss"


def test_the_least_recently_used_go_first_when_bytes_run_out():
    cache = Cache(None)
    cache.configure(60, 10_000)
    for key in "abc":
        cache.put(key, b"x" * 3000)
    cache.peek("a")
    cache.put("d", b"x" * 3000)
    cache.put("huge", b"x" * 20_000)
    assert [key for key in ("a", "b", "c", "d", "huge") if cache.peek(key)] == ["a", "c", "d"]
    assert cache.bytes <= 10_000


async def test_a_hit_follows_the_latest_reply_and_policy(site, start, upstream):
    site.write("policies/list.txt", "other.example")
    site.write("policies/b.toml", 'exclude_tlds = ["example"]')
    clients = client("a"), client("b", 'policy = "b"')
    gateway = await start(*clients, policy='exclude_lists = ["list.txt"]', ttl=60)

    async def settled(name="a"):
        return [await gateway.links(client=name) for _ in range(3)]

    upstream.returns(BAD)
    assert await settled() == [[BAD]] * 3
    assert await settled("b") == [[]] * 3
    upstream.returns(OK, BAD)
    await gateway.search(client="b", headers={"cache-control": "no-cache"})
    assert await settled() == [[OK, BAD]] * 3
    await gateway.edit("policies/list.txt", "bad.example")
    assert await settled() == [[OK]] * 3
    assert len(upstream.seen) == 2


async def test_an_upstream_can_keep_its_replies_out_of_the_cache(start, upstream):
    gateway = await start(main="cache_seconds = 0", ttl=60)
    assert [(await gateway.search()).headers["x-cache"] for _ in range(2)] == ["miss", "miss"]
    assert await gateway.metric("cache_bytes") == 0
