import asyncio
import signal
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import httpx
import pytest

from gateway.core.errors import ConfigError, GatewayError
from gateway.core.redis_link import RedisLink
from gateway.limits.limits import Limits
from gateway.limits.quota import DAY, Quota
from tests.support import until
from tests.support.gateway import client
from tests.support.upstream import Answer, page

OK = "https://ok.example/a"
FIFTY = client("a", "requests_per_day = 50")
NOON = 20_000 * DAY + DAY // 2


async def test_200_at_once_against_a_limit_of_50_give_exactly_50(start, upstream):
    gateway = await start(FIFTY, client("b"))
    assert Counter(await gateway.statuses(200, "a")) == {200: 50, 429: 150}
    assert len(upstream.seen) == 50
    response = await gateway.search(client="a")
    assert response.json()["code"] == "daily_limit"
    assert 0 < int(response.headers["retry-after"]) <= DAY
    assert await gateway.links(client="b") == [OK]


async def test_batch_items_count_and_refused_or_unbilled_requests_do_not(start, upstream):
    gateway = await start(client("a", "requests_per_day = 5", "requests_per_minute = 6"))

    async def batch(size):
        return (await gateway.post("/search", [{"q": "q"}] * size, "a")).status_code

    assert [await batch(3), await batch(3)] == [200, 429]
    for path, body in (("/search", {}), ("/search", {"q": "x" * 500}), ("/", {"url": "x"})):
        assert (await gateway.post(path, body, "a")).status_code in (400, 403)
    upstream.answers(Answer({}, 503), [page(OK)] * 2)
    assert (await gateway.search(client="a")).status_code == 503
    assert await batch(2) == 200


async def test_account_gives_the_callers_own_allowance(start, upstream):
    gateway = await start(client("a", "requests_per_day = 50", "requests_per_minute = 120"))
    await gateway.statuses(3, "a")
    account = (await gateway.http.get("/account?apiKey=key-a")).json()
    assert (account["balance"], account["rateLimit"], account["gateway"]["used_today"]) == (
        47,
        2,
        3,
    )
    assert len(upstream.seen) == 3
    assert (await gateway.http.get("/account")).status_code == 403


async def test_counts_survive_a_reload_and_follow_the_new_limit(start):
    gateway = await start(FIFTY)
    await gateway.statuses(40, "a")
    await gateway.reconfigure(client("a", "requests_per_day = 45"))
    assert Counter(await gateway.statuses(20, "a"))[200] == 5


async def test_a_restart_keeps_the_exact_count(site, spawn):
    site.configure(client("a", "requests_per_day = 100000"))
    first = await spawn()
    await first.statuses(7, "a")
    await first.stop()
    account = await (await spawn("second")).http.get("/account?apiKey=key-a")
    assert account.json()["gateway"]["used_today"] == 7


async def test_kill_9_never_hands_out_a_fresh_budget(site, spawn, upstream, gate):
    site.configure(FIFTY)
    first = await spawn()
    assert await first.statuses(20, "a") == [200] * 20
    upstream.answers(Answer(page(OK), gate=gate))
    cut_off = asyncio.create_task(first.statuses(10, "a"))
    await until(lambda: len(upstream.seen) == 30)
    await first.stop(signal.SIGKILL)
    with suppress(httpx.TransportError):
        await cut_off
    gate.set()
    assert Counter(await (await spawn("second")).statuses(200, "a"))[200] == 20
    assert len(upstream.seen) == 50


async def test_processes_that_share_a_state_folder_share_the_daily_limit(start):
    gateways = [await start(FIFTY), await start(FIFTY)]
    statuses = await asyncio.gather(*(gateway.statuses(100, "a") for gateway in gateways))
    assert Counter(statuses[0] + statuses[1]) == {200: 50, 429: 150}


@pytest.mark.parametrize("cause", ["File exists", "not a database", "newer serpgate"])
async def test_counts_that_cannot_be_stored_fail_closed(start, site, upstream, cause):
    if cause == "File exists":
        site.write("state", "")
    else:
        site.write("state/usage.sqlite3", "garbage" * 200 if cause == "not a database" else "")
    if cause == "newer serpgate":
        with closing(sqlite3.connect(site.folder / "state" / "usage.sqlite3")) as db:
            db.execute("PRAGMA user_version = 99")
    gateway = await start(FIFTY)
    with pytest.raises(ConfigError, match=f"server.state_dir.*{cause}"):
        await gateway.gateway.open_ledger()
    assert (await gateway.search(client="a")).json()["code"] == "limits_unavailable"
    assert upstream.seen == []


async def test_a_version_1_ledger_opens_with_its_counts(tmp_path):
    with closing(sqlite3.connect(tmp_path / "usage.sqlite3")) as db:
        db.executescript(
            "CREATE TABLE usage (client TEXT NOT NULL, day INTEGER NOT NULL, reserved INTEGER"
            " NOT NULL, PRIMARY KEY (client, day)) WITHOUT ROWID; PRAGMA user_version = 1;"
            " INSERT INTO usage VALUES ('a', 20000, 41);"
        )
    limits = Limits(tmp_path, None, lambda: NOON)
    assert await limits.used_today(Quota("a", per_day=50)) == 41
    await limits.close()


class Clocked:
    def __init__(self, folder, shared):
        self.now = NOON
        self.limits = Limits(folder, shared, lambda: self.now)

    async def wait(self, quota, count=1):
        """0 if admitted, else the Retry-After."""
        try:
            await self.limits.take(quota, count)
        except GatewayError as error:
            return int(error.retry_after)
        return 0


@pytest.fixture(params=["local", "redis"])
def store(request):
    return request.getfixturevalue("redis") if request.param == "redis" else None


@pytest.fixture
async def clocked(store, tmp_path):
    shared = RedisLink(f"redis://127.0.0.1:{store.port}") if store else None
    task = asyncio.create_task(shared.run() if shared else asyncio.sleep(0))
    clocked = Clocked(tmp_path, shared)
    yield clocked
    assert not shared or shared.up
    await clocked.limits.close()
    task.cancel()
    await asyncio.wait([task])


async def test_no_sixty_seconds_hold_more_than_the_minutes_limit(clocked):
    quota = Quota("a", per_minute=5)
    assert await clocked.wait(quota, 2) == 0
    clocked.now += 50
    assert [await clocked.wait(quota, n) for n in (3, 1, 3, 6)] == [0, 10, 60, 60]
    clocked.now += 10
    assert [await clocked.wait(quota, n) for n in (2, 1)] == [0, 50]


async def test_the_day_ends_at_midnight_utc(clocked):
    quota = Quota("a", per_day=2)
    assert [await clocked.wait(quota) for _ in range(3)] == [0, 0, DAY // 2]
    clocked.now += DAY // 2
    assert [await clocked.wait(quota) for _ in range(3)] == [0, 0, DAY]


async def test_what_is_given_back_can_be_used_again(clocked):
    quota = Quota("a", per_minute=2, per_day=2)
    clocked.limits.give_back(quota, 2, await clocked.limits.take(quota, 2), minute_too=True)
    assert [await clocked.wait(quota) for _ in range(3)] == [0, 0, DAY // 2]


async def test_a_locked_ledger_holds_up_only_those_who_need_it(site, start):
    gateway = await start(FIFTY, client("b"))
    await gateway.search(client="a")
    with closing(sqlite3.connect(site.folder / "state" / "usage.sqlite3")) as db:
        db.execute("BEGIN IMMEDIATE")
        limited = asyncio.create_task(gateway.search(client="a"))
        await until(lambda: gateway.gateway.slots.used or limited.done())
        # The gateway shares this loop, so nothing would run while it waited for the disk.
        assert not limited.done()
        assert (await gateway.http.get("/healthz")).status_code == 200
        assert await gateway.links(client="b") == [OK]
        assert (await limited).json()["code"] == "limits_unavailable"
    assert await gateway.links(client="a") == [OK]


async def test_a_clock_that_jumps_ahead_and_back_loses_no_day(clocked):
    quota = Quota("a", per_minute=2, per_day=3)
    assert await clocked.wait(quota) == 0
    clocked.now += 400 * DAY
    assert await clocked.wait(quota, 2) == 0
    clocked.now = NOON + 100
    assert [await clocked.wait(quota) for _ in range(3)] == [0, 0, DAY // 2 - 100]
    clocked.now += DAY
    assert await clocked.wait(quota, 2) == 0


@pytest.mark.parametrize("reloaded", [True, False])
async def test_a_limit_that_is_added_at_midday_counts_the_morning(site, spawn, reloaded):
    site.configure(client("a"))
    first = await spawn()
    await first.statuses(30, "a")
    if reloaded:
        site.configure(FIFTY)
        await until(lambda: first.metric("config_reloads_total"))
    await first.stop()
    site.configure(FIFTY)
    assert Counter(await (await spawn("second")).statuses(50, "a"))[200] == 20


async def test_processes_that_share_a_state_folder_share_the_minutes_limit(start):
    gateways = [await start(client("a", "requests_per_minute = 10")) for _ in range(3)]
    statuses = await asyncio.gather(*(gateway.statuses(20, "a") for gateway in gateways))
    assert Counter(status for some in statuses for status in some) == {200: 10, 429: 50}


async def test_a_count_with_no_limit_outlasts_a_restart(site, spawn):
    site.configure(client("a"))
    first = await spawn()
    await first.statuses(5, "a")
    await first.stop()
    account = await (await spawn("second")).post("/account", {}, "a")
    assert account.json()["gateway"]["used_today"] == 5


async def test_a_limit_per_minute_needs_no_writable_folder(start, site):
    site.write("state", "")
    gateway = await start(client("a", "requests_per_minute = 10"))
    assert Counter(await gateway.statuses(20, "a")) == {200: 10, 429: 10}


async def test_what_is_taken_in_advance_is_neither_lost_nor_shown(clocked):
    quota = Quota("a", per_minute=5000, per_day=3000)
    assert {await clocked.wait(quota) for _ in range(25)} == {0}
    assert clocked.limits.known_today(quota) > await clocked.limits.used_today(quota) == 25
    await until(lambda: clocked.limits.known_today(quota) == 25)
    clocked.now += 1
    assert (await asyncio.gather(*(clocked.wait(quota) for _ in range(4000)))).count(0) == 2975
