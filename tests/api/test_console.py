"""The console, in real Chromium."""

import re

import pytest
from playwright.async_api import expect

from tests.support import missing
from tests.support.browser import CHROMIUM, browser_page
from tests.support.gateway import DENY, client, upstream_table
from tests.support.upstream import Answer
from tests.support.upstream import page as results

OK, BAD = "https://ok.example/a", "https://bad.example/a"
MARKUP = "<img src=x onerror=alert(1)><b id=injected>"
expect.set_options(timeout=20_000)


@pytest.fixture
async def page(stack):
    if not CHROMIUM:
        missing("chromium is not on PATH")
    page = await stack.enter_async_context(browser_page())
    page.problems, page.fetched = [], []
    page.on("pageerror", lambda error: page.problems.append(error))
    page.on("console", lambda message: page.problems.append(message.text))
    page.on("request", lambda request: page.fetched.append(request.url))
    return page


async def test_it_shows_traffic_cost_health_and_a_refused_reload(start, upstream, page):
    tables = (
        "[teams.legal]\nbudget_per_month = 2",
        client("bot", "requests_per_day = 50", 'team = "legal"'),
    )
    gateway = await start(*tables, ttl=60, main="cost_per_credit = 0.25")
    upstream.answers(Answer(results(OK, BAD, f"{BAD}b"), delay=0.3))
    for _ in range(3):
        await gateway.search(client="bot")
    await gateway.post("/account", {}, "bot")
    await page.goto(gateway.admin_url)
    await expect(page.locator("#totals dd")).to_have_text(
        ["30 failed or refused", "63 delivered", "$0.251 credit", "2by 2 cache hits"]
    )
    await expect(page.locator("#state")).to_contain_text((await gateway.ready())["config_version"])
    await expect(page.locator("#clients")).to_contain_text("3 / 50")
    await expect(page.locator("#teams")).to_contain_text("$0.25 / $2.00")
    await expect(page.locator("#hosts td")).to_have_text(["bad.example", "3"])
    await expect(page.locator("#traffic rect.good").first).to_be_visible()
    number, unit = (await page.locator("#latency small").first.inner_text()).split()[1:]
    shown = float(number) * (1000 if unit == "s" else 1)
    assert 300 <= shown <= gateway.audit()[0].duration_ms + 0.01

    upstream.answers(Answer({}, 403))
    await gateway.search("other", "bot")
    await gateway.edit_policy("exclude_domain = []")
    await expect(page.locator("#upstreams")).to_contain_text("benched")
    await expect(page.get_by_role("alert")).to_contain_text("did you mean exclude_domains")
    assert page.problems == []
    assert all(url.startswith(gateway.admin_url) for url in page.fetched)


async def test_a_request_is_found_linked_to_and_shown_whole(start, upstream, page):
    gateway = await start(client("a"), client("b"), policy=f"{DENY}\nmax_results = 2")
    upstream.returns(*[OK] * 10, *(f"https://n{n}.bad.example/" for n in range(8)))
    wanted = (await gateway.search(client="a")).headers["x-request-id"]
    upstream.returns(OK)
    await gateway.statuses(60, "b")
    await gateway.post("/account", {}, "a")
    await page.goto(f"{gateway.admin_url}/#requests")
    await expect(page.locator("#found tbody tr").first).to_contain_text("200, not a search")
    await page.get_by_role("link", name="Older").click()
    await expect(page.locator("#found")).to_contain_text(wanted)

    await page.get_by_label("Until").fill("")
    await page.get_by_label("Host").fill("bad.example")
    await page.keyboard.press("Enter")
    await expect(page.locator("#found tbody tr")).to_have_count(1)
    await expect(page.locator("#found")).to_contain_text("2 of 18 delivered8 cut by the limit")
    await expect(page.locator("#found")).to_contain_text(
        re.compile(r"\d{4}-\d\d-\d\d [\d:]{8} UTC")
    )
    await page.get_by_role("link", name="all 8 hosts").click()
    await page.reload()
    assert page.url.endswith(f"#request?id={wanted}")
    await expect(page.get_by_text("denied by bad.example (default.toml:1)")).to_have_count(8)
    await expect(page.locator("#request .pill", has_text="cut")).to_have_count(8)
    await expect(page.locator("#request li")).to_have_text([DENY, "max_results = 2"])
    assert page.problems == []
    await page.goto(f"{gateway.admin_url}/#requests?since=soon")
    await expect(page.locator("#found")).to_contain_text("since must be like")


async def test_report_mode_a_url_and_a_draft(site, start, upstream, page):
    site.write("policies/strict.toml", DENY)
    site.write("private.txt", "ok.example")
    gateway = await start(client("a"), policy=f'{DENY}\nmode = "report"')
    upstream.returns(*[OK] * 4, *[BAD] * 6)
    await gateway.statuses(30, "a")
    assert await gateway.metric("results_would_remove_total", policy="default") == 180
    await page.goto(f"{gateway.admin_url}/#policy")
    await expect(page.locator("#reported")).to_contain_text("180 of 300 delivered rows")
    await expect(page.locator("#reported td")).to_have_text(["bad.example", "180", "a", "180"])

    await page.get_by_label("URL").fill("bad.example")
    await expect(page.locator("#verdict .pill")).to_have_text("reported")
    await page.locator("#try select").first.select_option("strict")
    await expect(page.locator("#verdict .pill")).to_have_text("refused")

    for draft, expected in {
        'exclude_domains = ["ok.example"]': "120 newly refused, 0 newly allowed, 0 undecided",
        "exclude_domain = []": "did you mean exclude_domains",
        'exclude_lists = ["../private.txt"]': "is outside policy_dir",
    }.items():
        await page.get_by_label("Draft policy").fill(draft)
        await page.get_by_role("button", name="Replay").click()
        await expect(page.locator("#replayed")).to_contain_text(expected)
    assert (page.problems, len(upstream.seen)) == ([], 30)


async def test_old_figures_say_so_wherever_one_has_scrolled(site, spawn, page):
    site.write("admin.key", "secret")
    site.configure(server='admin_key_file = "admin.key"')
    gateway = await spawn()
    await page.set_viewport_size({"width": 800, "height": 400})
    await page.goto(gateway.admin_url.replace("//", "//operator:secret@"))
    await expect(page.get_by_text("in service")).to_be_visible()
    await page.get_by_role("button", name="Pause").click()
    await page.mouse.wheel(0, 5000)
    await expect(page.locator("h1")).not_to_be_in_viewport()
    await expect(page.get_by_text("Paused. These figures are old, from 20")).to_be_in_viewport()
    await expect(page.get_by_text("in service")).to_be_hidden()
    await page.get_by_role("button", name="Resume").click()
    await expect(page.locator("#old")).to_be_hidden()

    site.write("admin.key", "changed")
    await expect(page.locator("#old")).to_contain_text("The admin key has changed")
    wrong = await gateway.admin("/", headers={"accept": "text/html"}, auth=("a", "secret"))
    assert (wrong.status_code, "<h1>The admin key is missing" in wrong.text) == (401, True)
    await gateway.stop()
    await expect(page.locator("#old")).to_contain_text("not answering. These figures are old")
    await expect(page.locator("#traffic")).not_to_contain_text("now")


async def test_counts_outlast_a_crash_and_a_new_upstream_key(site, spawn, upstream, page):
    site.configure(client("a"))
    gateway = await spawn()
    await gateway.statuses(13, "a")
    await page.goto(gateway.admin_url)
    await expect(page.locator("#totals dd").first).to_contain_text("13")
    gateway.process.kill()
    site.configure(client("a"), upstreams=upstream_table("main", upstream.url, key="another"))
    await page.goto((await spawn("again")).admin_url)
    await expect(page.locator("#clients")).to_contain_text("13 (no limit)")
    await expect(page.locator("#upstreams td").nth(2)).to_have_text("13")


async def test_use_is_every_replicas(start, redis):
    limited = client("a", "requests_per_day = 500")
    one, two = [
        await start(limited, server=f'{redis.setting}\nstate_dir = "{name}"') for name in "ab"
    ]
    await one.statuses(5, "a")
    await two.statuses(7, "a")
    (shown,) = (await one.admin("/api/overview")).json()["clients"]
    assert (
        shown["today"]
        == (await one.post("/account", {}, "a")).json()["gateway"]["used_today"]
        == 12
    )


async def test_a_selection_outlasts_a_refresh(gateway, page):
    await gateway.search()
    await page.goto(gateway.admin_url)
    await expect(page.locator("#totals dd").first).to_contain_text("10 failed")
    await page.locator("#totals small").first.select_text()
    await gateway.search()
    await expect(page.locator("#clients")).to_contain_text("2 (no limit)")
    assert await page.evaluate("getSelection().toString()") == "0 failed or refused"


async def test_markup_from_callers_upstreams_and_files_shows_as_text(site, start, upstream, page):
    site.write("policies/list.txt", "a.example/<b>bold")
    policy = f'{DENY}\nexclude_lists = ["list.txt"] # {MARKUP}'
    gateway = await start(policy=policy, server="log_queries = true")
    upstream.returns(f"https://{MARKUP}/", "https://a.example/<b>bold")
    await gateway.search(MARKUP)
    await gateway.edit_policy(f'"{MARKUP}" = 1')

    await page.goto(f"{gateway.admin_url}/#policy")
    await page.get_by_label("URL").fill(MARKUP)
    for place in ("#problems", "#verdict"):
        await expect(page.locator(place)).to_contain_text(MARKUP)
    await page.get_by_role("link", name="Requests").click()
    await expect(page.locator("#found")).to_contain_text(MARKUP)
    await page.get_by_role("link", name=gateway.last.request_id).click()
    await expect(page.locator("#request").get_by_text(MARKUP)).to_have_count(3)
    await expect(page.locator("#request")).to_contain_text("a.example/<b>bold")
    await expect(page.locator("main img, main b, #problems b")).to_have_count(0)
    assert page.problems == []


async def test_on_a_phone_nothing_is_off_screen_or_clipped(start, upstream, page):
    name = "a-client-with-a-name-of-forty-five-characters"
    gateway = await start(client(name, "requests_per_day = 2000"), server="log_queries = true")
    upstream.returns(OK, f"https://{'long' * 15}.bad.example/{'path' * 50}")
    for count in (100,) * 10 + (31,):
        await gateway.post("/search", [{"q": "a"}] * count, name)
    await gateway.search("long" * 100, name)
    await page.set_viewport_size({"width": 390, "height": 740})
    for place, text in {
        "overview": "1,032 / 2,000",
        "requests": "1 of 2 delivered",
        f"request?id={gateway.last.request_id}": "denied by",
        "policy": "0 of 1,032",
    }.items():
        await page.goto(f"{gateway.admin_url}/#{place}")
        await expect(page.locator("main:visible")).to_contain_text(text)
        edges = "all => Math.max(...all.map((each) => each.getBoundingClientRect().right))"
        assert await page.locator("body *").evaluate_all(edges) <= 390, place


async def test_the_console_changes_nothing_and_is_not_on_the_public_listener(gateway):
    assert (await gateway.http.post(f"{gateway.admin_url}/api/status")).status_code == 405
    assert (await gateway.http.get("/api/status")).status_code == 404
    assert (await gateway.admin("/api/explain?url=a.org&policy=x")).status_code == 400
    foreign = {"origin": "https://other.example"}
    assert (
        await gateway.http.post(f"{gateway.admin_url}/api/replay", headers=foreign)
    ).status_code == 403
