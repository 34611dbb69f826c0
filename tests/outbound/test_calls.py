"""Every kind of outbound call, against every way in which the other end or the caller can fail."""

import asyncio
import gzip
import tracemalloc
import zlib
from functools import cache

import pytest

from gateway.config import download
from tests.support import until
from tests.support.gateway import DENY, SCRAPER, client
from tests.support.model import answer_table, says
from tests.support.sockets import post
from tests.support.upstream import Answer, Drip, Raw, page
from tests.support.web import html

OK = "https://ok.example/a"
OPAQUE = "https://www.google.com/goto?url=CAES1"
GZIP = {"content-encoding": "gzip"}
DEADLINE = 1
"""A drip lasts 30 seconds, so a call that ends within PATIENCE was ended by its deadline."""
PATIENCE = 20
MAX_BYTES = 60e6
PRICES = "cost_per_million_in = 1000", "cost_per_million_out = 1000", "read_pages = 0"


@cache
def bomb():
    """300 MB of spaces."""
    packer = zlib.compressobj(wbits=31)
    return b"".join([*(packer.compress(b" " * 10**6) for _ in range(300)), packer.flush()])


def half_of(answer):
    packed = gzip.compress(answer.body if isinstance(answer.body, bytes) else b"{}" * 999)
    return packed[: len(packed) // 2]


FAULTS = {
    "bomb": lambda good: Answer(bomb(), headers=good.headers | GZIP),
    "stacked bomb": lambda good: Answer(
        gzip.compress(bomb()), headers=good.headers | {"content-encoding": "gzip, gzip"}
    ),
    "drip": lambda good: Drip(),
    "cut gzip": lambda good: Answer(half_of(good), headers=good.headers | GZIP),
    "cut body": lambda good: Raw(b"HTTP/1.1 200 X\r\ncontent-length: 999\r\n\r\n   "),
}


class Kind:
    """`server` answers the call under test. It costs `cost` dollars, or some if that is None."""

    def __init__(self, server, good, path, body, error, cost):
        self.server, self.good, self.error, self.cost = server, good, error, cost
        self.path, self.body = path, body

    def answers(self, answer):
        self.server.answers(answer)


@pytest.fixture(params=["search", "scrape", "page", "robots.txt", "model"])
async def kind(request, start, upstream, new_upstream, web):
    """A gateway, with the call to make through it."""
    team = "[teams.all]\nbudget_per_month = 100", client("a", 'team = "all"')
    tables, other = [*team], await new_upstream()
    settings = f"cost_per_credit = 1\ntimeout_seconds = {DEADLINE}"
    reader = web.reader(
        f"timeout_seconds = {DEADLINE}",
        f"obey_robots = {str(request.param == 'robots.txt').lower()}",
    )
    match request.param:
        case "search":
            kind = Kind(upstream, Answer(page(OK)), "/search", {"q": "q"}, "upstream_", 1)
        case "scrape":
            tables.append(SCRAPER)
            kind = Kind(upstream, Answer({"text": "t"}), "/scrape", {"url": OK}, "upstream_", 1)
        case "page" | "robots.txt":
            kind = Kind(web.server, html(), "/scrape", {"url": web.url("ok/a")}, "page_", 0)
        case "model":
            settings = "cost_per_credit = 0"
            tables.append(answer_table(other, f"deadline_seconds = {3 * DEADLINE}", *PRICES))
            kind = Kind(other, says("Yes [1]."), "/answer", {"q": "why"}, "model_", None)
    kind.gateway = await start(*tables, main=settings, reader=reader)
    return kind


async def charged(gateway):
    """The cost of the last request, which its team's budget must agree with."""
    (team,) = (await gateway.admin("/api/overview")).json()["teams"]
    assert team["spent"] == gateway.last.cost
    return gateway.last.cost


async def peak_of(work):
    bomb()
    tracemalloc.start()
    try:
        return await asyncio.wait_for(work, PATIENCE), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


async def leaves_nothing(kind):
    running = kind.gateway.gateway
    await until(lambda: running.slots.used == running.memory.used == 0)
    if kind.dripping:
        await until(lambda: not kind.server.connections, 5)


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_bad_reply_is_bounded_refused_and_charged(kind, fault):
    kind.answers(FAULTS[fault](kind.good))
    kind.dripping = fault == "drip"
    response, peak = await peak_of(kind.gateway.post(kind.path, kind.body, "a"))
    assert response.json()["code"].startswith(kind.error), response.text
    assert peak < MAX_BYTES
    cost = await charged(kind.gateway)
    assert cost > 0 if kind.cost is None else cost == kind.cost
    await leaves_nothing(kind)


async def test_a_caller_who_hangs_up_pays_for_what_was_sent(kind, sockets):
    kind.answers(Drip())
    kind.dripping = True
    await sockets.send(kind.gateway.port, post(kind.path, kind.body, "a"))
    await until(lambda: kind.server.seen)
    sockets.hang_up()
    await until(kind.gateway.audit, PATIENCE)
    cost = await charged(kind.gateway)
    assert (kind.gateway.last.status, cost > 0 if kind.cost is None else cost == kind.cost) == (
        499,
        True,
    )
    await leaves_nothing(kind)


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_bad_reply_from_resolve_costs_only_its_rows(start, upstream, fault):
    bad = FAULTS[fault](Answer({"links": [OK]}))
    upstream.answers(lambda seen: bad if seen.path == "/resolve" else page(OPAQUE, OK))
    gateway = await start(main=f"resolve_budget_seconds = {DEADLINE}")
    links, peak = await peak_of(gateway.links())
    assert (links, peak < MAX_BYTES) == ([OK], True)
    await until(lambda: gateway.gateway.memory.used == 0)


LIST = Answer("".join(f"site-{n}.example\n" for n in range(5000)).encode())
LIST_FAULTS = FAULTS | {
    "cut in mid-line": lambda good: Raw(b"HTTP/1.1 200 X\r\n\r\n" + good.body[:53_333]),
    "cut after a line": lambda good: Raw(
        b"HTTP/1.1 200 X\r\n\r\n" + b"".join(good.body.splitlines(True)[:3000])
    ),
    "dripped head": lambda good: Drip(b"HTTP/1.1 200 X\r\nx:"),
}


@pytest.mark.parametrize("fault", LIST_FAULTS)
async def test_a_bad_download_leaves_the_old_list(site, cli, new_upstream, monkeypatch, fault):
    monkeypatch.setattr(download, "DOWNLOAD_SECONDS", 5 if "bomb" in fault else DEADLINE)
    publisher = await new_upstream()
    publisher.answers(LIST, LIST_FAULTS[fault](LIST))
    site.write(site.policy, f'exclude_lists = ["{publisher.url}/l"]')
    assert (await cli("check", "--config", site.config))[0] == 0
    (status, output), peak = await peak_of(cli("lists", "--update", "--config", site.config))
    assert (status, "5,000 rules" in output, peak < MAX_BYTES) == (1, True, True), output
    assert "denied" in (await cli("explain", "site-4999.example", "--config", site.config))[1]


@pytest.mark.parametrize("head", [b"HTTP/1.1 200 X\r\n\r\n", b"HTTP/1.1 200 X\r\nx:"])
async def test_a_new_list_that_drips_holds_up_no_other_edit_and_no_stop(
    site, spawn, upstream, new_upstream, head
):
    site.write("policies/other.toml", DENY)
    site.configure(client("a"), client("b", 'policy = "other"'))
    gateway, publisher = await spawn(), await new_upstream()
    upstream.returns(OK, "https://bad.example/")
    publisher.answers(Drip(head))
    for name in ("default", "new"):
        site.write(f"policies/{name}.toml", f'exclude_lists = ["{publisher.url}/{name}"]')
    await until(lambda: len(publisher.seen) == 2)
    site.write("policies/other.toml", 'exclude_domains = ["ok.example"]')

    async def edited():
        return await gateway.links(client="b") == ["https://bad.example/"]

    await until(edited)
    assert (await gateway.links(client="a"), (await gateway.ready())["config_stale"]) == (
        [OK],
        True,
    )
    site.write(site.policy, DENY)
    (site.folder / "policies/new.toml").unlink()

    async def whole():
        return not (await gateway.ready())["config_stale"]

    await until(whole)
    assert await asyncio.wait_for(gateway.stop(), PATIENCE) == 0


async def test_a_new_list_goes_live_once_it_has_arrived(
    gateway, site, upstream, new_upstream, gate
):
    publisher = await new_upstream()
    publisher.answers(Answer(b"ok.example\n", gate=gate))
    await gateway.edit_policy(f'exclude_lists = ["{publisher.url}/l"]')
    assert ("is being downloaded" in gateway.faults, await gateway.links()) == (True, [OK])
    gate.set()
    await until(lambda: not gateway.faults)
    assert (await gateway.links(), len(publisher.seen)) == ([], 1)
