"""Replicas sharing a real Redis, and living without it."""

import asyncio
import re
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest
from redis.asyncio import Redis

from gateway.cli import main
from gateway.core import redis_link
from tests.support import reserved_port, until
from tests.support.gateway import client
from tests.support.upstream import Answer, page

OK, BAD = "https://ok.example/a", "https://bad.example/a"


@pytest.fixture
def replica(start, redis, monkeypatch):
    monkeypatch.setattr(redis_link, "PROBE_SECONDS", 0.05)
    # The callers share this process and a busy machine; their delay is not Redis hanging.
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 2)

    def replica(name, limit="requests_per_day = 50", setting=redis.setting):
        return start(client("a", limit), server=f'{setting}\nstate_dir = "{name}"', ttl=60)

    return replica


async def pair(replica, **options):
    """Two replicas that have heard of each other."""
    both = [await replica(name, **options) for name in ("one", "two")]
    await until(lambda: all(replicas(each) == [2, 2] for each in both))
    return both


def replicas(gateway):
    """Into how many parts each replica that it knows of divides what is left."""
    return list(gateway.gateway.limits.shares.replicas(int(time.time())).values())


def all_seen(gateways, counter_of, value):
    """Whether each has this value, and knows that all the others have it too."""
    every = [each.gateway.limits for each in gateways]
    return all(
        (counter := counter_of(limits)).shared
        and counter.value == value <= counter.seen_by(other.store.replica)
        and len(limits.shares.replicas(int(time.time()))) >= len(every)
        for limits in every
        for other in every
    )


def all_know(gateways, used):
    key = f"usage:{{a}}:{int(time.time()) // 86_400}:totals"
    return until(lambda: all_seen(gateways, lambda limits: limits.store.get(key), used))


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
    one, two = both = await pair(replica)
    assert await successes([one], 20) == 20
    await all_know(both, 20)
    await redis.stop() if fate == "dies" else redis.freeze()
    # Some of these are sent to Redis first, and a hung one runs them when it wakes.
    assert await successes([one], 12) == 12
    assert await one.metric("redis_up") == 0

    await redis.start() if fate == "dies" else redis.thaw()
    await all_know(both, 32)
    assert await successes([two], 30) == 18


async def test_during_an_outage_replicas_share_what_was_left(replica, redis):
    one, two = both = await pair(replica)
    await successes([one], 30)
    await all_know(both, 30)
    await redis.stop()
    assert [await successes([each], 40) for each in (one, two)] == [10, 10]


async def test_a_restart_during_an_outage_gets_no_second_share(site, replica, spawn, redis):
    other = await replica("other")
    site.configure(client("a", "requests_per_day = 50"), server=redis.setting)
    first = await spawn()
    await until(lambda: replicas(other) == [2, 2])
    await until(lambda: successes([other], 10))
    await asyncio.sleep(0.5)
    assert await successes([first], 10) == 10
    await asyncio.sleep(0.5)
    await redis.stop()
    assert await successes([first], 5) == 5
    await first.stop()
    assert await successes([await spawn("second")], 40) == 10


@pytest.mark.parametrize("loss", ["flush", "snapshot"])
async def test_a_redis_that_forgets_hands_out_no_fresh_budget(replica, new_redis, tmp_path, loss):
    redis = await new_redis("--dir", tmp_path)
    one, two = both = await pair(replica, setting=redis.setting)
    await successes([one], 5)
    await redis.run("SAVE")
    await successes([two], 40)
    await all_know(both, 45)
    if loss == "flush":
        await redis.run("FLUSHALL")
    else:
        await redis.stop()
        await redis.start()
    first = await successes([one], 30)
    await until(lambda: all(g.gateway.redis.up for g in both))
    await all_know(both, 45 + first)
    assert first + await successes([one], 30) + await successes([two], 30) == 5


async def test_counts_that_were_stored_without_a_version_still_count(replica, redis):
    await redis.run("SET", f"serpgate:1:usage:{{a}}:{int(time.time()) // 86_400}", 44)
    assert await successes([await replica("one")], 20) == 6


async def test_a_cluster_is_found_from_any_of_its_nodes(replica, new_redis, tmp_path):
    nodes = []
    for name, slots in (("a", (0, 8191)), ("b", (8192, 16383))):
        bus, file = reserved_port(), tmp_path / f"{name}.conf"
        options = ("--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-config-file", file)
        nodes.append(node := await new_redis(*options))
        await node.run("CLUSTER", "ADDSLOTSRANGE", *slots)
    await nodes[0].run("CLUSTER", "MEET", "127.0.0.1", nodes[1].port, bus)

    async def formed():
        return all(["cluster_state:ok" in str(await n.run("CLUSTER", "INFO")) for n in nodes])

    await until(formed, 60)
    both = await pair(replica, setting=nodes[0].setting)
    assert await successes(both, 60) == 50
    assert all([await each.metric("redis_up") for each in both])


async def test_sentinel_names_the_server(replica, new_redis, tmp_path):
    server = await new_redis("--requirepass", "pw")
    watched = f"sentinel monitor main 127.0.0.1 {server.port} 1\nsentinel auth-pass main pw\n"
    (tmp_path / "sentinel.conf").write_text(watched)
    sentinel = await new_redis(tmp_path / "sentinel.conf", "--sentinel")
    hosts = f"127.0.0.1:{reserved_port()},127.0.0.1:{sentinel.port}"
    both = await pair(replica, setting=f'redis_url = "redis+sentinel://:pw@{hosts}/main/1"')
    assert await successes(both, 60) == 50


@pytest.mark.parametrize("fault", ["password", "read-only"])
async def test_a_redis_that_cannot_be_used_is_a_fault(site, replica, new_redis, fault, capsys):
    options = {
        "password": ("--requirepass", "pw"),
        "read-only": ("--replicaof", "127.0.0.1", reserved_port()),
    }
    gateway = await replica("one", setting=(await new_redis(*options[fault])).setting)
    await until(lambda: gateway.gateway.redis.fault)
    response = await gateway.http.get("/readyz")
    assert (response.status_code, fault in response.json()["redis_fault"]) == (503, True)
    assert (await gateway.search(client="a")).json()["code"] == "limits_unavailable"
    assert await asyncio.to_thread(main, ["check", "--config", str(site.config)]) == 1
    assert fault in capsys.readouterr().err


async def test_a_request_that_finds_redis_hanging_is_served(start, redis):
    gateway = await start(client("a", "requests_per_day = 5"), server=redis.setting, ttl=60)
    await until(lambda: replicas(gateway))
    await all_know([gateway], 0)
    redis.freeze()
    assert await gateway.links(client="a") == [OK]
    assert not gateway.gateway.redis.up


async def test_a_new_replica_starts_while_redis_is_down_but_has_no_share(start, redis, replica):
    await redis.stop()
    clients = client("a", "requests_per_day = 50"), client("b", "requests_per_minute = 50")
    gateway = await start(*clients, server=redis.setting)
    assert (await gateway.search(client="a")).json()["code"] == "limits_unavailable"
    assert await gateway.links(client="b") == [OK]
    await redis.start()
    await until(lambda: redis_is(gateway, "ok"))
    assert await successes([gateway], 60) == 50


class Relay:
    """A path to Redis that can be cut."""

    async def start(self, redis):
        self._port, self._writers, self.open = redis.port, [], True
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.setting = f'redis_url = "redis://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"'
        return self

    def cut(self):
        self.open = False
        for writer in self._writers:
            writer.transport.abort()

    def stop(self):
        self._server.close()
        self.cut()

    async def _serve(self, reader, writer):
        async def copy(source, sink):
            self._writers.append(sink)
            with suppress(OSError):
                while self.open and (data := await source.read(65_536)):
                    sink.write(data)
            sink.transport.abort()

        there = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(copy(reader, there[1]), copy(there[0], writer))


async def test_a_replica_that_is_cut_off_has_its_share_set_aside(replica, redis, stack, caplog):
    relay = await Relay().start(redis)
    stack.callback(relay.stop)
    one, two = both = await replica("one"), await replica("two", setting=relay.setting)
    await until(lambda: replicas(one) == replicas(two) == [2, 2])
    await successes([one], 10)
    await all_know(both, 10)
    relay.cut()
    assert [await successes([one], 60), await successes([two], 5)] == [20, 5]
    assert await successes([two], 60) == 15
    assert "is silent" in caplog.text
    relay.open = True
    await all_know(both, 50)
    assert await successes(both, 5) == 0


async def test_the_share_of_a_replica_that_is_lost_can_be_freed(
    site, spawn, replica, redis, caplog
):
    site.configure(client("a", "requests_per_day = 50"), server=redis.setting)
    lost, heir = await spawn(), await replica("heir")
    await until(lambda: replicas(heir) == [2, 2])
    await lost.stop(signal.SIGKILL)
    assert await successes([heir], 60) == 25
    await redis.run(*re.search(r"HSET .*", caplog.text)[0].split())
    await until(lambda: replicas(heir) == [2])
    assert await successes([heir], 60) == 25


async def test_a_replica_that_stops_leaves_its_share(site, spawn, replica, redis):
    site.configure(client("a", "requests_per_day = 50"), server=redis.setting)
    leaving, heir = await spawn(), await replica("heir")
    await until(lambda: replicas(heir) == [2, 2])
    assert await successes([leaving], 10) == 10
    await leaving.stop()
    assert await successes([heir], 60) == 40


async def test_restarts_after_an_outage_count_nothing_twice(site, spawn, redis):
    site.configure(client("a", "requests_per_day = 100"), server=redis.setting)
    gateway = await spawn()
    assert await successes([gateway], 30) == 30
    await asyncio.sleep(0.5)
    redis.freeze()
    assert await successes([gateway], 10) == 10
    redis.thaw()
    await until(lambda: redis_is(gateway, "ok"))
    for _ in range(3):
        assert (await gateway.post("/account", {}, "a")).json()["gateway"]["used_today"] == 40
        await gateway.stop()
        gateway = await spawn()


async def test_a_stalled_event_loop_is_not_mistaken_for_redis_hanging(start, redis):
    link = (await start(server=redis.setting)).gateway.redis
    assert await link.call("PING")
    reply = link.call("PING")
    while not reply.done():
        time.sleep(0.3)
        await asyncio.sleep(0)
    assert reply.result()


@pytest.mark.parametrize("dies", [True, False], ids=["it is lost", "it runs late"])
async def test_a_request_that_is_given_back_as_redis_hangs_is_given_back_once(
    replica, redis, upstream, gate, dies
):
    gateway = await replica("one")
    await gateway.statuses(3, "a")
    upstream.answers(Answer({}, 500, gate=gate))
    failing = asyncio.ensure_future(gateway.search("failing", "a"))
    await until(lambda: len(upstream.seen) == 4)
    # The link is idle, so the next command is sent at once.
    await until(lambda: redis_is(gateway, "ok"))
    redis.freeze()
    gate.set()
    assert (await failing).status_code == 502
    await until(lambda: redis_is(gateway, "down"))
    if dies:
        await redis.stop()
        await redis.start()
    redis.thaw()
    await until(lambda: redis_is(gateway, "ok"))
    assert (await gateway.post("/account", {}, "a")).json()["gateway"]["used_today"] == 3


async def test_a_call_that_is_abandoned_does_not_outlive_the_link():
    ended = []

    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    with pytest.raises(TimeoutError):
        await redis_link._within(0.01, stubborn())
    assert ended == [True]
