"""The reader beside scrapers and searches."""

import asyncio
import json

import pytest

from gateway.cli import main
from tests.api.test_protocols import call, connected
from tests.support import reserved_port
from tests.support.gateway import DENY, SCRAPER, client, upstream_table
from tests.support.upstream import Answer
from tests.support.web import PROSE, html, redirect, served

FALL_BACK = '[routes]\nscrape = ["reader", "main"]'
OPEN = "allow_all = true"
LINKED = "[Foxes](https://bad.example/) hunt.![a](https://bad.example/a.png)"


@pytest.mark.parametrize(
    ("place", "answer", "falls_back"),
    [
        ("other/b", Answer(b"", 403), True),
        ("other/b", html("<script>render()</script>"), True),
        ("other/robots.txt", served(b"User-agent: *\nDisallow: /", "text/plain"), True),
        ("other/b", Answer(b"", 404), False),
    ],
)
async def test_a_scraper_gets_the_last_judged_url(
    reading, web, upstream, place, answer, falls_back
):
    gateway = await reading(FALL_BACK, scraper=True)
    web["ok/a"], web[place] = redirect(web.url("other/b")), answer
    assert (await gateway.read("ok/a")).json().get("text") == ("Page text" if falls_back else None)
    assert [seen.json["url"] for seen in upstream.seen] == [web.url("other/b")] * falls_back


@pytest.mark.parametrize(
    ("route", "code"), [(FALL_BACK, "robots_denied"), (SCRAPER, "policy_denied")]
)
async def test_a_scraper_gets_no_url_that_names_a_site_outside_the_allow_set(
    start, web, upstream, route, code
):
    gateway = await start(route, reader=web.reader(), policy='include_domains = ["ok.example"]')
    web["ok/robots.txt"] = served(b"User-agent: *\nDisallow: /out", "text/plain")
    away, home = (web.url(f"ok/out?to=https%3A//{site}.example/") for site in ("other", "ok"))
    assert (await gateway.post("/scrape", {"url": away})).json()["code"] == code
    assert (await gateway.post("/scrape", {"url": home})).json()["text"] == "Page text"
    assert [seen.json["url"] for seen in upstream.seen] == [home]


async def test_a_route_sets_the_order(reading, web, upstream):
    web["ok/a"] = html()
    gateway = await reading('[routes]\nscrape = ["main", "reader"]', scraper=True)
    assert ((await gateway.read("ok/a")).json()["text"], web.visits) == ("Page text", [])
    upstream.answers(Answer({}, 400))
    assert (await gateway.read("ok/a")).json()["text"] == PROSE.strip()

    gateway = await reading('[routes]\nscrape = ["main"]', scraper=True)
    assert ((await gateway.read("ok/a")).status_code, web.visits) == (400, ["ok/a"])


@pytest.mark.parametrize(
    ("policy", "fields", "scraped"),
    [
        (OPEN, {}, True),
        (f'{DENY}\nmode = "report"', {}, True),
        (OPEN, {"excludeDomains": ["bad.example"]}, False),
        (OPEN, {"includeDomains": ["ok.example"]}, False),
        (DENY, {}, False),
        ('include_domains = ["ok.example"]', {}, False),
    ],
)
async def test_by_default_a_scraper_reads_only_where_no_rule_applies(
    reading, web, upstream, policy, fields, scraped
):
    gateway, web["ok/a"] = await reading(scraper=True, policy=policy), Answer(b"", 403)
    reply = (await gateway.read("ok/a", **fields)).json()
    assert (reply.get("text"), len(upstream.seen)) == (("Page text", 1) if scraped else (None, 0))
    assert scraped or 'routes.scrape = ["reader", "main"]' in reply["message"]


async def test_by_default_robots_txt_is_final_under_any_policy(reading, web, upstream):
    gateway = await reading(scraper=True, policy=OPEN)
    web["ok/robots.txt"] = served(b"User-agent: *\nDisallow: /", "text/plain")
    assert ((await gateway.read("ok/a")).json()["code"], upstream.seen) == ("robots_denied", [])


async def test_turning_the_reader_off_does_not_name_a_scraper(start, upstream, cli, site):
    gateway = await start("[routes]")
    reply = (await gateway.post("/scrape", {"url": "https://ok.example/"})).json()
    assert ('routes.scrape = ["main"]' in reply["message"], upstream.seen) == (True, [])
    assert "it can read no page" in (await cli("check", "--config", site.config))[1]


async def test_dead_hosts_do_not_change_who_reads(start, web, upstream):
    dead = reserved_port()
    settings = web.reader().replace("ports = [", f"ports = [{dead}, ")
    gateway, web["ok/a"] = await start(FALL_BACK, reader=settings), redirect(web.url("bad/a"))
    for site in ("ok", "other", "news", "shop"):
        reply = await gateway.post("/scrape", {"url": f"http://{site}.example:{dead}/"})
        assert (reply.json()["text"], gateway.last.attempts) == ("Page text", 2)
    reply = await gateway.post("/scrape", {"url": web.url("ok/a")})
    assert (reply.status_code, len(upstream.seen)) == (403, 4)


def ways_elsewhere(web):
    """Pages that would lead a vendor's scraper to the denied site."""
    bad = web.url("bad/a")
    return {
        "ok/script": html(f"<script>location = '{bad}'</script>"),
        "ok/header": html("", headers={"refresh": f"0; url={bad}"}),
        "ok/frame": html(f'<iframe src="{bad}"></iframe>'),
        "ok/late": html("", f'<meta http-equiv="refresh" content="11; url={bad}">'),
        "ok/choices": redirect(bad, 300),
        "ok/moved": redirect(bad),
        "ok/walled": Answer(b"", 403),
        "ok/barred": html(),
    }


@pytest.mark.parametrize("provider", ["serper", "tavily", "exa", "firecrawl"])
async def test_no_door_gets_a_denied_sites_text_from_a_vendor(reading, web, upstream, provider):
    scraper = f'scrape_base_url = "{upstream.url}"' * (provider == "serper")
    table = upstream_table("main", upstream.url, f'provider = "{provider}"', scraper)
    gateway, pages = await reading(upstreams=table), ways_elsewhere(web)
    for place, answer in pages.items():
        web[place] = answer
    web["ok/robots.txt"] = served(b"User-agent: *\nDisallow: /barred", "text/plain")
    urls = [web.url(place) for place in pages]
    texts = dict.fromkeys(("raw_content", "markdown"), "TAINTED")
    rows = [{"link": url, "url": url, "title": "T", "highlights": ["s"]} for url in urls]

    def vendor(seen):
        if not seen.path.endswith("/search"):
            page = {"url": urls[0], "text": "TAINTED", **texts}
            return page | {"results": [page], "data": page}
        full = [row | texts | {"text": "TAINTED"} for row in rows]
        return (
            {"organic": rows} if provider == "serper" else {"results": full, "data": {"web": full}}
        )

    upstream.answers(vendor)
    asked = [
        *((path, {"url": url}) for url in urls for path in ("/scrape", "/v2/scrape")),
        *((path, {"urls": urls}) for path in ("/tavily/extract", "/exa/contents")),
        ("/search", {"q": "foxes", "readPages": 10}),
        ("/answer", {"q": "foxes"}),
        ("/tavily/search", {"query": "foxes", "include_raw_content": True, "include_answer": True}),
        ("/exa/search", {"query": "foxes", "contents": {"text": True, "highlights": True}}),
        ("/exa/answer", {"query": "foxes", "text": True}),
        ("/v2/search", {"query": "foxes", "scrapeOptions": {"formats": ["markdown"]}}),
    ]
    replies = [await gateway.post(path, body) for path, body in asked]
    assert [reply.status_code for reply in replies[-8:]] == [200] * 8
    shown = [reply.text for reply in replies]
    async with connected(gateway) as mcp:
        shown += [str(await mcp.call_tool("read_page", {"url": url})) for url in urls]
        shown.append(str(await call(mcp, "web_search", query="foxes", read_pages=10)))
        shown.append(str(await call(mcp, "answer", question="foxes")))
    assert "TAINTED" not in "".join(shown)
    assert all(seen.path.endswith("/search") for seen in upstream.seen)
    assert "bad" not in web.sites


@pytest.mark.parametrize(
    ("provider", "path", "reply"),
    [
        ("tavily", "/extract", lambda url: {"results": [{"url": url, "raw_content": LINKED}]}),
        ("exa", "/contents", lambda url: {"results": [{"url": url, "text": LINKED}]}),
        (
            "firecrawl",
            "/v2/scrape",
            lambda url: {"data": {"markdown": LINKED, "metadata": {"url": url}}},
        ),
    ],
)
async def test_vendors_scrapers_are_filtered(start, upstream, provider, path, reply):
    gateway = await start(
        SCRAPER, upstreams=upstream_table("main", upstream.url, f'provider = "{provider}"')
    )
    upstream.answers(reply("https://ok.example/"), reply("https://bad.example/"), {"results": []})
    replies = [await gateway.post("/scrape", {"url": "https://ok.example/"}) for _ in range(3)]
    assert [each.status_code for each in replies] == [200, 403, 502]
    assert (replies[0].json()["text"], upstream.seen[0].path) == ("Foxes hunt.", path)


async def test_read_pages_adds_content_and_drops_a_row_that_ends_badly(reading, web, upstream):
    gateway = await reading(client("a", "requests_per_day = 2"))
    upstream.returns(*map(web.url, ["ok/a", "other/moved", "news/broken", "shop/a"]))
    web["ok/a"], web["other/moved"] = html(), redirect(web.url("bad/a"))
    for _ in range(2):
        reply = (await gateway.search(client="a", readPages=3)).json()
        assert [(row["link"], row.get("content")) for row in reply["organic"]] == [
            (web.url("ok/a"), PROSE.strip()),
            (web.url("news/broken"), None),
            (web.url("shop/a"), None),
        ]
    assert web.sites == {"ok", "other", "news"}
    assert "readPages" not in upstream.seen[0].json
    assert (gateway.last.delivered, gateway.last.filtered) == (3, 1)


@pytest.mark.parametrize(
    ("provider", "asks", "reply"),
    [
        ("tavily", "include_raw_content", lambda row: {"results": [row | {"raw_content": LINKED}]}),
        (
            "exa",
            "maxCharacters",
            lambda row: {"results": [row | {"text": LINKED, "highlights": ["s"]}]},
        ),
        ("firecrawl", "scrapeOptions", lambda row: {"data": {"web": [row | {"markdown": LINKED}]}}),
        (
            "staan",
            "full_content",
            lambda row: {"web": {"results": [row | {"full_content": {"text": LINKED}}]}},
        ),
        (
            "staan",
            "extra_snippets",
            lambda row: {"web": {"results": [row | {"extra_snippets": [{"chunk": LINKED}]}]}},
        ),
    ],
)
async def test_a_providers_own_text_is_used(reading, web, upstream, provider, asks, reply):
    table = upstream_table("main", upstream.url, f'provider = "{provider}"')
    named = provider != "staan"
    gateway = await reading(FALL_BACK * named, upstreams=table, policy=None if named else OPEN)
    upstream.answers(reply({"url": web.url("ok/a"), "title": "T"}))
    (row,) = (await gateway.search(readPages=1)).json()["organic"]
    assert (row["content"], web.visits) == ("Foxes hunt." if named else LINKED, [])
    assert "hunt" not in (await gateway.search()).text
    assert [asks in str(seen) for seen in upstream.seen] == [True, False]

    # The provider may have followed a redirect for it, so a rule needs the operator's word.
    gateway, web["ok/a"] = await reading(upstreams=table, policy=DENY), html()
    (row,) = (await gateway.search(readPages=1)).json()["organic"]
    assert (row["content"], asks in str(upstream.seen[-1])) == (PROSE.strip(), False)


async def test_with_searxng_and_no_key_an_mcp_client_searches_and_reads(reading, web, upstream):
    gateway = await reading(
        upstreams=upstream_table("main", upstream.url, 'provider = "searxng"', key=None)
    )
    upstream.answers({"results": [{"url": web.url(f"{s}/a"), "title": "T"} for s in ("bad", "ok")]})
    web["ok/a"] = html()
    async with connected(gateway) as mcp:
        (row,) = (await call(mcp, "web_search", query="fox", read_pages=2))["results"]
        page = await call(mcp, "read_page", url=row["url"], max_characters=10)
    assert (row["content"], page["text"], page["next_index"]) == (PROSE.strip(), PROSE[:10], 10)
    assert web.sites == {"ok"}


async def test_the_read_command(site, web, capsys):
    site.configure(reader=web.reader())
    web["ok/a"], web["ok/moved"] = html("<p>Foxes\x1b[2J hunt"), redirect(web.url("bad/a"))

    async def read(place, *options):
        arguments = ["read", web.url(place), "--config", str(site.config), *options]
        return await asyncio.to_thread(main, arguments), "".join(capsys.readouterr())

    status, output = await read("ok/a")
    assert (status, "hunt" in output, "\x1b" in output) == (0, True, False)
    assert json.loads((await read("ok/a", "--json"))[1])["credits"] == 0
    status, output = await read("ok/moved")
    assert (status, "denied by bad.example" in output) == (1, True)
