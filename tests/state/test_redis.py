"""Replicas sharing a real Redis, and living without it."""

import asyncio
import time
from collections import Counter

import pytest
from redis.asyncio import Redis

from gateway.state import redis_link
from tests.support import until
from tests.support.gateway import client
from tests.support.upstream import page

OK, BAD = "https://ok.example/a", "https://bad.example/a"


@pytest.fixture
def replica(start, redis, monkeypatch):
    monkeypatch.setattr(redis_link, "PROBE_SECONDS", 0.05)
    # The callers share this process and a busy machine; their delay is not Redis hanging.
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 2)

    def replica(name, limit="requests_per_day = 50"):
        return start(client("a", limit), server=f'{redis.setting}\nstate_dir = "{name}"', ttl=60)

    return replica


async def redis_is(gateway, state):
    return (await gateway.ready(deep="true"))["redis"] == state


async def successes(gateways, each):
    statuses = await asyncio.gather(*(gateway.statuses(each, "a") for gateway in gateways))
    counts = Counter(status for some in statuses for status in some)
    assert set(counts) <= {200, 429}
    return counts[200]


@pytest.mark.parametrize("limit", ["requests_per_day = 50", "requests_per_minute = 50"])
async def test_two_replicas_admit_exactly_the_limit_between_them(replica, limit):
    assert await successes([await replica("one", limit), await replica("two", limit)], 100) == 50


async def test_a_reply_cached_by_one_replica_is_filtered_and_served_by_the_other(replica, upstream):
    one, two = await replica("one"), await replica("two")
    upstream.answers(page(OK, BAD))
    await one.search(client="a")
    assert await redis_is(one, "ok")
    assert await two.links(client="a") == [OK]
    assert (two.last.cache, len(upstream.seen)) == ("hit", 1)


@pytest.mark.parametrize("junk", [b"not JSON", b"[]"])
async def test_a_shared_entry_that_cannot_be_read_is_fetched_anew(replica, upstream, redis, junk):
    one, two = await replica("one"), await replica("two")
    upstream.answers(page(OK))
    await one.search(client="a")
    assert await redis_is(one, "ok")
    async with Redis(host="127.0.0.1", port=redis.port) as store:
        (key,) = await store.keys("*:cache:*")
        await store.set(key, (await store.get(key))[:8] + junk)
    assert await two.links(client="a") == [OK]
    assert (two.last.cache, len(upstream.seen)) == ("miss", 2)


@pytest.mark.parametrize("fate", ["dies", "hangs"])
async def test_searches_go_on_without_redis_and_it_is_told_what_it_missed(replica, redis, fate):
    one, two = await replica("one"), await replica("two")
    assert await successes([one], 20) == 20
    await redis.stop() if fate == "dies" else redis.freeze()
    await until(lambda: redis_is(one, "down"))
    assert await successes([one], 20) == 20
    assert await one.metric("redis_up") == 0

    await redis.start() if fate == "dies" else redis.thaw()
    await until(lambda: redis_is(one, "ok"))
    await until(lambda: redis_is(two, "ok"))
    assert await successes([one], 1) == 1
    assert await successes([two], 30) == 9


async def test_local_counts_carry_on_from_the_shared_one(replica, redis):
    one, two = await replica("one"), await replica("two")
    await successes([one], 44)
    await successes([two], 1)
    await redis.stop()
    assert await successes([two], 30) == 5


async def test_a_request_that_finds_redis_hanging_is_served(start, redis):
    gateway = await start(client("a", "requests_per_day = 5"), server=redis.setting, ttl=60)
    await until(lambda: redis_is(gateway, "ok"))
    redis.freeze()
    assert await gateway.links(client="a") == [OK]
    assert not gateway.gateway.redis.up


async def test_the_gateway_starts_while_redis_is_down(replica, redis):
    await redis.stop()
    assert await successes([await replica("one")], 60) == 50


async def test_a_stalled_event_loop_is_not_mistaken_for_redis_hanging(start, redis):
    link = (await start(server=redis.setting)).gateway.redis
    assert await link.call("PING")
    reply = link.call("PING")
    while not reply.done():
        time.sleep(0.3)
        await asyncio.sleep(0)
    assert reply.result()
