"""Where the reader goes, and where it does not."""

import asyncio
import gc
import ssl
import tracemalloc

import pytest
import trustme

from tests.support import until
from tests.support.gateway import DENY, KEY, client
from tests.support.upstream import Answer
from tests.support.web import PROSE, Web, html, redirect, served


def refusal(response):
    return response.status_code, response.json().get("code")


async def test_a_page_is_read_and_nothing_of_the_callers_is_sent(reading, web):
    gateway = await reading(client("a"))
    web["ok/old"] = Answer(b"", 301, {"location": "/a?x=1"})
    web["ok/a"] = html()
    headers = {"cookie": "secret=1", "x-team": "secret"}
    reply = (await gateway.post("/scrape", {"url": web.url("ok/old")}, "a", headers=headers)).json()
    assert (reply["text"], reply["metadata"]["title"]) == (PROSE.strip(), "Foxes")
    assert (reply["credits"], reply["gateway"]["final_url"]) == (0, web.url("ok/a?x=1"))
    for seen in web.server.seen:
        assert set(seen.headers) == {
            "host",
            "user-agent",
            "accept",
            "accept-encoding",
            "connection",
        }
        assert KEY not in str(seen)
    assert gateway.last.pages == [{"host": "ok.example", "by": "reader", "outcome": "ok"}]
    assert await gateway.metric("pages_total", by="reader", outcome="ok") == 1


@pytest.mark.parametrize(
    "hop",
    [
        redirect,
        lambda url: redirect(url.removeprefix("http:"), 308),
        lambda url: redirect(url.replace("bad.example", "BAD.example.")),
        lambda url: redirect(url.replace("//", "//ok.example@")),
        lambda url: html(head=f'<meta http-equiv="Refresh" content="0; URL={url}">'),
    ],
)
async def test_a_refused_hop_is_never_dialled_nor_given_to_a_scraper(reading, web, upstream, hop):
    gateway = await reading(scraper=True)
    web["ok/a"], web["other/b"] = redirect(web.url("other/b")), hop(web.url("bad/c"))
    assert refusal(await gateway.read("ok/a")) == (403, "policy_denied")
    assert (web.sites, upstream.seen) == ({"ok", "other"}, [])


async def test_robots_txt_cannot_lead_to_a_refused_host(reading, web):
    gateway = await reading()
    web["ok/robots.txt"], web["ok/a"] = redirect(web.url("bad/robots.txt")), html()
    assert (await gateway.read("ok/a")).status_code == 200
    assert web.sites == {"ok"}


async def test_a_cached_page_is_judged_again_on_its_whole_chain(reading, web, site):
    site.write("policies/open.toml", "allow_all = true")
    gateway = await reading(client("open", 'policy = "open"'), client("a"), ttl=60)
    web["ok/a"], web["bad/b"] = redirect(web.url("bad/b")), redirect(web.url("other/c"))
    web["other/c"] = html()
    replies = await asyncio.gather(*(gateway.read("ok/a", "open") for _ in range(10)))
    assert {reply.status_code for reply in replies} == {200}
    assert refusal(await gateway.read("ok/a", "a")) == (403, "policy_denied")
    assert web.visits == ["ok/a", "bad/b", "other/c"]
    fresh = {"cache-control": "no-cache"}
    await gateway.post("/scrape", {"url": web.url("other/c")}, "a", headers=fresh)
    assert web.visits[3:] == ["other/c"]


async def test_loopback_is_refused_by_name_and_by_number(start, web, upstream):
    gateway, port = await start(reader=web.reader(networks=[])), web.server.port
    for host in ("ok.example", "localhost", "127.0.0.1", "2130706433", "0x7f.1", "[::1]"):
        status, code = refusal(await gateway.post("/scrape", {"url": f"http://{host}:{port}/"}))
        assert (status, code in ("address_denied", "policy_denied")) == (403, True), host
    assert (web.server.seen, upstream.seen) == ([], [])


async def test_a_hop_to_another_port_or_address_is_final(reading, web, upstream):
    gateway = await reading(scraper=True)
    web["ok/port"] = redirect(f"http://ok.example:{upstream.port}/")
    web["ok/address"] = redirect(f"http://127.0.0.2:{web.server.port}/")
    for place in ("ok/port", "ok/address"):
        assert refusal(await gateway.read(place)) == (403, "address_denied")
    assert upstream.seen == []


async def test_five_redirects_are_followed_and_no_more(reading, web):
    gateway = await reading()
    for n in range(1, 7):
        web[f"ok/{n}"] = redirect(f"/{n - 1}")
    web["ok/0"] = html()
    assert (await gateway.read("ok/5")).status_code == 200
    assert "more than 5 times" in (await gateway.read("ok/6")).json()["message"]


@pytest.mark.parametrize(
    ("robots", "settings", "expected"),
    [
        (served(b"User-agent: *\nDisallow: /a", "text/plain"), "", 403),
        (served(b"\xef\xbb\xbfUSER-AGENT: serpgate\r\nDISALLOW: /", "text/plain"), "", 403),
        (served(b"User-agent: *\nDisallow: /b", "text/plain"), "", 200),
        (served(b"User-agent: *\nDisallow: /", "text/plain"), "obey_robots = false", 200),
        (Answer(b"", 503), "", 403),
        (Answer(b"", 403), "", 200),
    ],
)
async def test_robots_txt(reading, web, robots, settings, expected):
    gateway = await reading(settings=settings)
    web["ok/robots.txt"], web["ok/a"] = robots, html()
    answer = refusal(await gateway.read("ok/a"))
    assert answer == (expected, "robots_denied" if expected == 403 else None)
    assert web.visits == ["ok/a"] * (expected == 200)


async def test_calls_to_one_host_are_few_and_hold_up_no_other(reading, web, gate):
    gateway = await reading(settings="obey_robots = false")
    web["ok/slow"], web["other/a"] = html(gate=gate), html()
    slow = asyncio.gather(*(gateway.read(f"ok/slow?{n}") for n in range(12)))
    await until(lambda: len(web.visits) == 4)
    assert (await gateway.read("other/a")).status_code == 200
    assert len(web.visits) == 5
    gate.set()
    assert {reply.status_code for reply in await slow} == {200}


async def test_tls_is_checked_against_the_name(start, new_upstream, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("ok.example").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    web = Web(await new_upstream(ssl=context))
    web["ok/a"] = web["other/a"] = html()
    gateway = await start(reader=web.reader(), policy=DENY, upstreams=_no_scraper(web))
    assert (await gateway.post("/scrape", {"url": web.url("ok/a")})).status_code == 200
    assert "certificate" in (await gateway.post("/scrape", {"url": web.url("other/a")})).text
    assert web.sites == {"ok"}


async def test_a_proxy_is_given_names_and_no_refused_one(start, new_upstream, web):
    proxy = await new_upstream()
    proxy.answers(html(), redirect("http://bad.example/"))
    settings = f'proxy_url = "{proxy.url}"\nobey_robots = false'
    gateway = await start(reader=settings, upstreams=_no_scraper(web))
    codes = [
        refusal(await gateway.post("/scrape", {"url": f"http://{host}/a"}))[1]
        for host in ("ok.example", "other.example", "127.0.0.1", "localhost")
    ]
    assert codes == [None, "policy_denied", "address_denied", "address_denied"]
    assert [seen.path for seen in proxy.seen] == ["http://ok.example/a", "http://other.example/a"]


def _no_scraper(web):
    return f'[upstreams.main]\nbase_url = "{web.server.url}"\napi_key = "{KEY}"'


async def test_cached_hops_hold_no_more_memory_than_the_cache_counts(reading, web):
    gateway = await reading(ttl=60)
    web["ok/a"] = html()
    await gateway.read("ok/a")
    cache = gateway.gateway.page_cache
    tracemalloc.start()
    try:
        for number in range(40):
            web[f"ok/{number}"] = redirect(web.url("ok/a"))
            await gateway.read(f"ok/{number}")
        gc.collect()
        counted, (before, _) = cache.bytes, tracemalloc.get_traced_memory()
        cache.configure(0, 0)
        freed = before - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert counted / 4 < freed < counted * 1.2
