"""What a page becomes, and what a bad one costs."""

import asyncio
import gzip
import os
import signal

import pytest

from tests.support import until
from tests.support.upstream import Answer, Drip, Raw, Reset
from tests.support.web import PROSE, html, pdf, served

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


@pytest.mark.parametrize(
    ("sheet", "seen"),
    [
        ("<style>.note { DISPLAY : none }</style>", False),
        ("<style>p::before {display:none} main>.note {visibility:hidden!important}</style>", False),
        ("<style media=screen>#n { position: absolute; left: -9999px }</style>", False),
        ("<style>.note { display: none } #n { display: block }</style>", True),
        ("<style media=print>.note { display: none }</style>", True),
        ("<style>@media print { .note { display: none } }</style>", True),
        ("<style>.note { opacity: 0; animation: fade-in 1s forwards }</style>", True),
    ],
)
async def test_the_pages_own_style_sheets_can_hide_text(reading, web, sheet, seen):
    gateway = await reading()
    web["ok/a"] = html(f"{sheet}<p>{PROSE}<p class=note id=n>Foxes also climb trees.")
    text = (await gateway.read("ok/a")).json()["text"]
    assert (PROSE.strip() in text, "climb" in text) == (True, seen)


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
