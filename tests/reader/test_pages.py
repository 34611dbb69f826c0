"""What a page becomes, and what a bad one costs."""

import asyncio
import gzip
import os
import signal

import pytest

from tests.support import until
from tests.support.upstream import Answer, Drip, Raw, Reset
from tests.support.web import PROSE, html, pdf, redirect, served

FIRECRAWL = "/firecrawl/v2/scrape"
SCAN = "q 600 0 0 200 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q"
GZIP = {"content-encoding": "gzip"}
LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>/ID[<00><00>]"
RUSSIAN = "Лисы живут в лесах, полях и городах, где они охотятся в сумерках. " * 4


class Endless:
    async def write(self, writer):
        writer.write(b"HTTP/1.1 200 X\r\ncontent-type: text/html\r\n\r\n")
        for _ in range(1000):
            writer.write(b"<p>more</p>" * 10_000)
            await writer.drain()


async def test_markdown_keeps_structure_and_loses_what_is_hidden_or_refused(reading, web):
    gateway = await reading()
    web["ok/a"] = html(f"""
        <nav>Menu</nav><h2>Dens</h2><p>{PROSE}<a href="/b">Ours</a>
        <a href="//bad.example/">Theirs</a>
        <ul><li>One</ul><pre><code>x = [1]</code></pre><table><tr><th>A<th>B<tr><td>1<td>2</table>
        <!-- unseen --><p hidden>unseen<p style="DISPLAY: none">unseen<p style="font-size:0">unseen
        <script>unseen</script><template>unseen</template><p>tag\U000e0041s
        <img src="//bad.example/i">
    """)
    response = await gateway.read("ok/a", includeMarkdown=True)
    text, markdown = response.json()["text"], response.json()["markdown"]
    for kept in (
        "## Dens",
        f"[Ours]({web.url('ok/b')}) Theirs",
        "- One",
        "```\nx = [1]",
        "| 1 | 2 |",
    ):
        assert kept in markdown
    assert ("Ours Theirs" in text, "tags" in text, "#" in text) == (True, True, False)
    assert not any(gone in response.text for gone in ("unseen", "bad.example", "Menu"))


async def test_a_wrapper_that_scripts_would_show_stays_however_much_else_is_hidden(reading, web):
    gateway = await reading()
    sheet = "<style>.wait { visibility: hidden } .modal { display: none }</style>"
    for count in range(1, 9):
        modals = "<div class=modal><p class=modal>Subscribe</div>" * count
        web[f"ok/{count}"] = html(f"{sheet}{modals}<div class=wait>{PROSE}</div>")
        assert (await gateway.read(f"ok/{count}")).json().get("text") == PROSE.strip()


async def test_a_long_page_with_thousands_of_hidden_elements_is_read(reading, web):
    gateway = await reading()
    rows = f"<p>{PROSE}<i class=tip>unseen</i><b style='visibility:hidden'>unseen</b>" * 3000
    web["ok/a"] = html(f"<style>.tip {{ visibility: hidden }}</style>{rows}")
    text = (await gateway.read("ok/a")).json().get("text", "")
    assert (text.count(PROSE.strip()), "unseen" in text) == (3000, False)


async def test_each_type_and_charset(reading, web):
    gateway = await reading()
    meta = f"<meta charset=koi8-r><p>{RUSSIAN}"
    for answer, expected in (
        (pdf("Foxes hunt at dusk"), "Foxes hunt at dusk"),
        (served(pdf("Untyped").body, "application/octet-stream"), "Untyped"),
        (served(b"# Foxes\n\n[see](https://bad.example/)", "text/markdown"), "Foxes\n\nsee"),
        (served(b'{"fox": [1]}', "application/json"), '{"fox": [1]}'),
        (served("Füchse".encode("utf-16"), "text/plain"), "Füchse"),
        (
            served("狐は森に住む".encode("shift_jis"), "text/plain; charset=Shift_JIS"),
            "狐は森に住む",
        ),
        (served(f"<p>{RUSSIAN}".encode("cp1251"), "text/html; charset=windows-1251"), RUSSIAN),
        (served(f"<p>{RUSSIAN}".encode(), "text/html; charset=nonsense"), RUSSIAN),
        (served(meta.encode("koi8-r"), "TEXT/HTML"), RUSSIAN),
        (served(gzip.compress(html().body), "text/html", headers=GZIP), PROSE),
        (served(b"a: 1", "application/x-yaml"), "a: 1"),
        (served(b"let a = 1", "application/x-javascript"), "let a = 1"),
        (html(headers={"content-encoding": "UTF-8"}), PROSE),
        (html("<b><x-y><div>" * 3000 + PROSE), PROSE),
        (html("<div>" * 3000 + PROSE), PROSE),
    ):
        web["ok/a"] = answer
        reply = (await gateway.read("ok/a")).json()
        assert reply.get("text") == expected.strip(), reply


async def test_a_page_that_cannot_be_read_says_why(reading, web):
    gateway = await reading(settings="max_megabytes = 1")
    for answer, why in (
        (Answer(b"", 404), "status 404"),
        (Answer(b"", 500), "status 500"),
        (served(b"x" * 1_000_001, "text/plain"), "larger than 1 MB"),
        (Endless(), "larger than 1 MB"),
        (served(gzip.compress(bytes(50_000_000), 1), "text/html", headers=GZIP), "once inflated"),
        (served(b"not gzip", "text/html", headers=GZIP), "not valid gzip"),
        (served(b"\x89PNG", "image/png"), "is not HTML, PDF"),
        (served(bytes(range(256)), ""), "is binary"),
        (served(b"%PDF-1.4 and no more", "application/pdf"), "broken PDF"),
        (pdf("Secret", LOCK), "encrypted PDF"),
        (html("<div id=app></div><script>render()</script>"), "has no text"),
        (Raw(b"HTTP/1.1 200 X\r\ncontent-length: 99\r\n\r\nshort"), "broke off"),
        (html(status=403, headers={"cf-mitigated": "challenge"}), "bot wall"),
        (html(status=401), "sign-in wall"),
        (html(status=206), "only in part"),
        (Raw(b"SSH-2.0\r\n\r\n"), "not valid HTTP"),
        (Reset(), "broke off"),
        (Answer(b"", 302, {"location": "http://["}), "not a URL"),
    ):
        web["ok/a"] = answer
        response = await gateway.read("ok/a")
        assert (response.status_code, response.json()["code"]) == (502, "page_unreadable"), why
        assert why in response.json()["message"]


async def test_a_dripping_page_ends_at_the_limit_while_searches_go_on(reading, web):
    gateway = await reading(settings="timeout_seconds = 0.5\nobey_robots = false")
    web["ok/a"] = Drip()
    response, links = await asyncio.gather(gateway.read("ok/a"), gateway.links())
    assert ("longer than 0.5 seconds" in response.text, len(links)) == (True, 1)


async def test_workers_start_on_first_use_and_are_replaced(reading, web):
    gateway = await reading(settings="workers = 1")
    web["ok/a"] = html()
    await gateway.links()
    assert await gateway.metric("reader_workers") == 0
    # A worker inherits its parent's peak, and must not retire for that.
    ballast = b"x" * 310_000_000
    assert (await gateway.read("ok/a")).status_code == 200
    del ballast
    (worker,) = [task.result() for task in gateway.gateway.workers._idle]
    os.kill(worker.pid, signal.SIGKILL)
    await until(lambda: worker.returncode)
    assert (await gateway.read("ok/a")).status_code == 200
    assert await gateway.metric("reader_workers") == 1


async def test_a_cut_is_never_silent_and_the_pieces_make_the_page(reading, web):
    gateway = await reading(ttl=60)
    web["ok/a"], pieces, start = html(), [], 0
    while start is not None:
        reply = (await gateway.read("ok/a", maxCharacters=100, startIndex=start)).json()
        pieces.append(reply["text"])
        start = reply["gateway"].get("next_index")
    assert (len(pieces), "".join(pieces)) == (3, PROSE.strip())


@pytest.mark.parametrize(
    ("filler", "fact", "question"),
    [
        (PROSE, "A vixen's pregnancy lasts 52 days.", "how long is a pregnancy"),
        ("狐狸生活在森林和田野里。" * 20, "雌性的怀孕期是五十二天。", "怀孕期有多长"),
    ],
    ids=["spaced", "unspaced"],
)
async def test_a_question_selects_its_passages(reading, web, filler, fact, question):
    gateway = await reading()
    web["ok/a"] = html(f"<p>{filler}" * 30 + f"<p>{fact}" + f"<p>{filler}" * 30)
    text = (await gateway.read("ok/a", q=question)).json()["text"]
    assert (fact in text, len(text) <= 1500) == (True, True)


async def test_pages_do_not_evict_searches(reading, web, upstream):
    gateway = await reading(ttl=60)
    await gateway.links()
    web["ok/a"] = served(b"word " * 1_600_000, "text/plain")
    for n in range(9):
        assert (await gateway.read(f"ok/a?{n}", maxCharacters=10)).status_code == 200
    await gateway.links()
    assert len(upstream.seen) == 1
    assert 8e6 < await gateway.metric("page_cache_bytes") <= 34e6


async def test_replicas_share_pages(reading, web, redis):
    one, two = [await reading(server=f'{redis.setting}\nstate_dir = "{n}"', ttl=60) for n in "ab"]
    web["ok/a"] = html()

    async def shared():
        place = f"ok/a?{len(web.visits)}"
        await one.read(place)
        before = len(web.visits)
        return (await two.read(place)).json()["text"] and len(web.visits) == before

    await until(shared)


async def test_a_whole_page_has_its_menus_on_every_api(reading, web):
    gateway = await reading(ttl=60)
    web["ok/a"] = html(f"<nav>Menu</nav><p>{PROSE}<p hidden>unseen")
    for path, name, whole in (
        ("/scrape", "wholePage", True),
        (FIRECRAWL, "onlyMainContent", False),
    ):
        for value in (not whole, whole):
            response = await gateway.post(path, {"url": web.url("ok/a"), name: value})
            assert ("Menu" in response.text, "unseen" in response.text) == (value == whole, False)


@pytest.mark.parametrize(
    "head", ['<base href="http://[bad">', '<meta http-equiv=refresh content="0;url=http://a b/">']
)
async def test_an_address_that_cannot_be_parsed_does_not_cost_the_page(reading, web, head):
    gateway = await reading()
    web["ok/a"] = html(f'<p>{PROSE}<a href="http://[bad">Link</a>', head)
    assert (await gateway.read("ok/a")).json()["text"] == f"{PROSE}Link"


@pytest.mark.parametrize(
    "claim",
    [
        '<meta property="og:url" content="{}">',
        '<meta name="og:url" content="{}">',
        '<meta name="twitter:url" content="{}">',
        '<link rel="canonical" href="/a"><link rel="Canonical" href="{}">',
    ],
)
async def test_a_page_that_says_it_is_a_refused_one_is_refused(reading, web, claim):
    gateway = await reading()
    web["ok/a"], web["ok/b"] = (html(head=claim.format(web.url(f"{s}/x"))) for s in ("bad", "news"))
    assert [(await gateway.read(f"ok/{n}")).status_code for n in "ab"] == [403, 200]


@pytest.mark.parametrize(
    ("drawn", "seen"),
    [
        ("BT /F1 9 Tf 3 Tr 20 50 Td (Other) Tj ET", False),
        ("1 g BT /F1 9 Tf 20 50 Td (Other) Tj ET", False),
        ("/Clear gs BT /F1 9 Tf 20 50 Td (Other) Tj ET", False),
        ("BT /F1 0.1 Tf 20 50 Td (Other) Tj ET", False),
        ("BT /F1 9 Tf 20 900 Td (Other) Tj ET", False),
        ("0 g 0 30 600 40 re f 1 g BT /F1 9 Tf 20 50 Td (Other) Tj ET", True),
        ("BT /F1 0.1 Tf 90 0 0 90 20 50 Tm (Other) Tj ET", True),
        (f"{SCAN} BT /F1 9 Tf 3 Tr 20 50 Td (Other) Tj ET", True),
    ],
)
async def test_a_pdf_loses_what_it_does_not_show_but_a_scan_keeps_its_text(
    reading, web, drawn, seen
):
    gateway = await reading()
    web["ok/a"] = pdf("Foxes", drawn=drawn)
    assert (await gateway.read("ok/a")).json()["text"].split() == ["Foxes", "Other"][: 1 + seen]


@pytest.mark.parametrize("value", ["no-store", "max-age=60, Private"])
async def test_a_page_that_may_not_be_shared_is_not_kept(reading, web, value):
    gateway = await reading(ttl=60)
    web["ok/a"] = html(headers={"cache-control": value})
    responses = [*await asyncio.gather(gateway.read("ok/a"), gateway.read("ok/a"))]
    responses.append(await gateway.read("ok/a"))
    assert ([each.status_code for each in responses], len(web.visits)) == ([200] * 3, 3)


async def test_the_parts_of_a_page_are_of_one_version(reading, web, redis):
    one, two = [await reading(server=f'{redis.setting}\nstate_dir = "{n}"', ttl=60) for n in "ab"]
    await until(lambda: one.gateway.redis.up and two.gateway.redis.up)
    uncached = {"cache-control": "no-store"}
    web["ok/a"] = served(b"first version", "text/plain", headers=uncached)
    assert (await one.read("ok/a", maxCharacters=6)).json()["text"] == "first "
    assert (await two.read("ok/a", startIndex=6)).json()["text"] == "version"
    web["ok/a"] = served(b"a later edition", "text/plain", headers=uncached)
    assert (await one.read("ok/a", startIndex=6)).json()["text"] == "version"
    changed = await two.read("ok/a", startIndex=6)
    assert (changed.status_code, changed.json()["code"]) == (409, "page_changed")
    assert (await two.read("ok/a", maxCharacters=8)).json()["text"] == "a later "
    assert (await one.read("ok/a", startIndex=8)).json()["text"] == "edition"


async def test_a_cookie_lasts_for_one_read_and_stays_with_its_host(reading, web):
    gateway = await reading(ttl=60)
    cookie = {"set-cookie": "seen=1; Path=/"}
    web["ok/a"] = Answer(b"", 302, {"location": web.url("other/b")} | cookie)
    web["other/b"], web["ok/c"] = redirect(web.url("ok/c")), html()
    for place in ("ok/a", "ok/c", "ok/a"):
        assert (await gateway.read(place)).status_code == 200
    sent = [(s.path, s.headers.get("cookie")) for s in web.server.seen if "robots" not in s.path]
    first = [("/a", None), ("/b", None), ("/c", "seen=1")]
    assert sent == [*first, ("/c", None), ("/a", None), ("/c", "seen=1")]


async def test_a_refresh_header_is_a_hop(reading, web):
    gateway = await reading()
    web["ok/a"], web["ok/b"] = html("Moved", headers={"refresh": "0; url=/b"}), html()
    web["ok/c"] = html(headers={"refresh": f"0;URL='{web.url('bad/x')}'"})
    assert (await gateway.read("ok/a")).json()["text"] == PROSE.strip()
    assert ((await gateway.read("ok/c")).status_code, "bad" in web.sites) == (403, False)
