"""Costs, teams and their budgets, and keys that overlap and expire."""

import asyncio
import hashlib
import signal
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from gateway.core import redis_link
from gateway.core.errors import ConfigError, GatewayError
from gateway.limits.allowance import Allowance
from gateway.limits.limits import Limits
from gateway.limits.quota import Quota, Team
from tests.limits.test_redis import all_seen
from tests.support import until
from tests.support.gateway import client, upstream_table
from tests.support.model import answer_table, says
from tests.support.upstream import Answer, page

PRICE = "cost_per_credit = 0.1"
MEMBERS = client("a", 'team = "legal"'), client("b", 'team = "legal"'), client("outsider")
TODAY = datetime.now(UTC).date()


def team(*settings):
    return "\n".join(["[teams.legal]", *settings, *MEMBERS])


async def served(gateways, count):
    """One at a time, by turns, so that no call is in flight when another is let in."""
    replies = [await gateways[n % len(gateways)].search(f"q{n}", "ab"[n % 2]) for n in range(count)]
    assert {each.json()["code"] for each in replies if each.is_error} <= {"budget_spent"}
    return sum(each.is_success for each in replies)


async def test_a_budget_holds_across_clients_and_can_be_raised(start, upstream):
    gateway = await start(team("budget_per_month = 0.3"), main=PRICE)
    assert await served([gateway], 6) == len(upstream.seen) == 3
    refused = await gateway.search(client="a")
    assert (refused.status_code, int(refused.headers["retry-after"]) > 0) == (429, True)
    assert (await gateway.search(client="outsider")).is_success
    await gateway.reconfigure(team("budget_per_month = 0.5"), main=PRICE)
    assert await served([gateway], 6) == 2


async def test_what_was_spent_before_a_budget_or_a_crash_counts(site, spawn):
    site.configure(team(), main=PRICE)
    gateway = await spawn()
    assert await served([gateway], 2) == 2
    await gateway.stop()
    site.configure(team("budget_per_month = 1"), main=PRICE)
    gateway = await spawn()
    assert await served([gateway], 5) == 5
    await gateway.stop(signal.SIGKILL)
    assert await served([await spawn()], 10) == 3


async def test_a_long_request_stops_buying_once_the_budget_is_spent(site, start, upstream):
    site.write("policies/wide.txt", "".join(f"wide-{n}.example\n" for n in range(100)))
    policy = 'include_lists = ["wide.txt"]\nmax_query_shards = 10'
    gateway = await start(team("budget_per_month = 0.1"), main=PRICE, policy=policy)
    response = await gateway.post("/search", [{"q": f"q{n}"} for n in range(50)], "a")
    assert (response.status_code, len(upstream.seen) <= 20) == (429, True)


async def test_replicas_share_a_budget_through_a_flush_and_an_outage(start, redis, monkeypatch):
    monkeypatch.setattr(redis_link, "PROBE_SECONDS", 0.05)
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 2)
    both = [
        await start(
            team("budget_per_month = 2"),
            main=PRICE,
            server=f'{redis.setting}\nstate_dir = "{name}"',
        )
        for name in "ab"
    ]

    def all_know(dollars):
        return all_seen(
            both, lambda limits: limits.spending(Team("legal", None, 0)), dollars * 10**9
        )

    assert await served(both, 6) == 6
    await redis.run("FLUSHALL")
    assert await served(both, 4) == 4
    await until(lambda: all_know(1))
    await redis.stop()
    assert await served(both[:1], 8) == 5
    await redis.start()
    await until(lambda: all_know(1.5))
    assert await served(both, 10) == 5


async def test_a_new_month_is_a_new_budget(tmp_path):
    now = [datetime(2027, 12, 31, 23, 59, tzinfo=UTC).timestamp()]
    limits = Limits(tmp_path, None, lambda: now[0])
    budget = Allowance(limits, Quota("a"), Team("legal", Quota("team:legal"), 5))
    await budget.pay(5)
    with pytest.raises(GatewayError) as refusal:
        await budget.count(1)
    assert refusal.value.retry_after == "61"
    now[0] += 60
    await budget.count(1)
    await limits.close()


async def test_a_team_has_one_daily_limit_and_a_policy(site, start, upstream):
    site.write("policies/open.toml", "allow_all = true")
    gateway = await start(team("requests_per_day = 3", 'policy = "open"'))
    replies = [await gateway.search(client=name) for name in "abab"]
    assert [each.status_code for each in replies] == [200, 200, 200, 429]
    assert "this team's limit of 3" in replies[3].text
    assert (gateway.last.team, gateway.last.policy, gateway.last.counted) == ("legal", "open", 0)
    account = (await gateway.post("/account", {}, "b")).json()
    assert (account["balance"], account["gateway"]["used_today"]) == (0, 1)


async def test_fused_upstreams_each_cost_and_a_vendors_own_figure_wins(
    start, upstream, new_upstream
):
    exa = await new_upstream()
    exa.answers({"results": [{"url": "https://ok.example/b"}], "costDollars": {"total": 0.007}})
    upstream.answers(page("https://ok.example/a") | {"credits": 2})
    tables = upstream_table("main", upstream.url, PRICE)
    tables += upstream_table("exa", exa.url, 'provider = "exa"', "cost_per_credit = 5")
    gateway = await start(
        '[routes]\ndefault = { fuse = ["main", "exa"] }', upstreams=tables, ttl=60
    )
    for _ in ("miss", "hit"):
        await gateway.search()
    assert [each.cost for each in gateway.audit()] == [0.207, 0]
    assert await gateway.metric("cost_dollars_total") == 0.207


async def test_a_models_tokens_cost_even_if_its_stream_is_cut(start, new_upstream):
    model = await new_upstream()
    prices = "read_pages = 0", "cost_per_million_in = 2", "cost_per_million_out = 10"
    gateway, whole = await start(answer_table(model, *prices), main=PRICE), says("Yes [1].")
    model.answers(whole, Answer(whole.body.partition(b"\n\n")[0] + b"\n\n", headers=whole.headers))
    for _ in range(2):
        await gateway.post("/answer", {"q": "why"})
    finished, cut = gateway.audit()
    assert (finished.cost, cut.code, cut.cost > 0.1) == (0.1003, "model_error", True)


async def test_a_link_that_is_resolved_late_is_paid_for(start, upstream, gate, command):
    opaque = "https://www.google.com/goto?url=CAES1"
    late = Answer({"links": ["https://ok.example/a"], "credits": 2}, gate=gate)
    upstream.answers(lambda seen: late if seen.path == "/resolve" else page(opaque))
    gateway = await start(
        team("budget_per_month = 0.3"), main=f"{PRICE}\nresolve_budget_seconds = 0.05", ttl=60
    )
    await gateway.search(client="a")
    gate.set()

    async def paid():
        return await command("usage") == [{"name": "a", "requests": 1, "credits": 3, "cost": 0.3}]

    await until(paid)
    assert await served([gateway], 1) == 0


async def test_keys_overlap_and_expire(start, site, cli):
    def rotating(day):
        digests = [hashlib.sha256(f"key-{name}".encode()).hexdigest() for name in ("old", "new")]
        return f"[clients.bot]\nkey_sha256 = {digests}\nexpires = {day}"

    gateway = await start(rotating(TODAY + timedelta(3)))
    replies = await asyncio.gather(*(gateway.search(client=name) for name in ("old", "new", "no")))
    assert [each.status_code for each in replies] == [200, 200, 403]
    output = (await cli("check", "--config", site.config))[1]
    assert (
        f"clients: 1\n  warning: the key of bot expires at the end of {TODAY + timedelta(3)}"
        in output
    )

    # A broken policy does not put it off.
    site.write(site.policy, "broken")
    await gateway.reconfigure(rotating(TODAY - timedelta(1)))

    async def refused():
        return "expired" in (await gateway.search(client="new")).text

    await until(refused)
    assert (gateway.last.client, gateway.last.address) == ("bot", "127.0.0.1")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (client("a", 'team = "none"'), "clients.a.team: must be a team"),
        (client("a", 'expires = "2027-06-30"'), "must be a date without quotes"),
        (team("budget_per_month = 5"), "nothing has a price"),
        (team('policy = "none"'), "teams.legal.policy: there is no none.toml"),
        ('[history]\nurl = "mysql://user:hunter2@host"', "history.url: must give a URL like"),
    ],
)
def test_a_mistake_is_named(site, table, message):
    site.configure(table)
    with pytest.raises(ConfigError) as error:
        site.load()
    assert (message in str(error.value), "hunter2" in str(error.value)) == (True, False)


async def test_a_budget_that_cannot_be_written_down_is_not_spent(site, start, upstream):
    gateway = await start(team("budget_per_month = 1"), main=PRICE)
    assert await served([gateway], 1) == 1
    with closing(sqlite3.connect(site.folder / "state/usage.sqlite3")) as other:
        other.execute("BEGIN IMMEDIATE")
        refused = await gateway.search(client="a")
        assert (await gateway.search(client="outsider")).is_success
    assert (refused.json()["code"], len(upstream.seen)) == ("limits_unavailable", 2)
    assert await served([gateway], 12) == 9
