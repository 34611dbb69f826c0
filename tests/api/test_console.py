"""The console, in real Chromium."""

import pytest
from playwright.async_api import expect

from tests.support import missing
from tests.support.browser import CHROMIUM, browser_page
from tests.support.gateway import DENY, client
from tests.support.upstream import Answer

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


async def test_it_shows_traffic_use_health_and_a_refused_reload(start, upstream, page):
    gateway = await start(client("bot", "requests_per_day = 50"), ttl=60)
    upstream.returns(OK, BAD)
    for _ in range(3):
        await gateway.search(client="bot")
    await page.goto(gateway.admin_url)
    await expect(page.locator("#totals dd")).to_have_text(
        ["30 failed or refused", "33 delivered", "1as upstreams report them", "2by 2 cache hits"]
    )
    await expect(page.locator("#config")).to_contain_text((await gateway.ready())["config_version"])
    await expect(page.locator("#clients")).to_contain_text("3 / 50")
    await expect(page.locator("#hosts")).to_contain_text("bad.example")
    await expect(page.locator("#recent")).to_contain_text("denied by bad.example (default.toml:1)")
    await expect(page.locator("#traffic rect.good").first).to_be_visible()

    upstream.answers(Answer({}, 403))
    await gateway.search("other", "bot")
    await gateway.edit_policy("exclude_domain = []")
    await expect(page.locator("#upstreams")).to_contain_text("benched")
    await expect(page.get_by_role("alert")).to_contain_text("did you mean exclude_domains")
    assert page.problems == []
    assert all(url.startswith(gateway.admin_url) for url in page.fetched)


async def test_markup_from_callers_upstreams_and_files_shows_as_text(site, start, upstream, page):
    site.write("policies/list.txt", "a.example/<b>bold")
    gateway = await start(
        policy=f'{DENY}\nexclude_lists = ["list.txt"]', server="log_queries = true"
    )
    upstream.returns(f"https://{MARKUP}/", "https://a.example/<b>bold")
    await gateway.search(MARKUP)
    upstream.answers(Answer({"message": MARKUP}, 400))
    await gateway.search()
    await gateway.edit_policy(f'"{MARKUP}" = 1')

    await page.goto(gateway.admin_url)
    await page.get_by_label("URL").fill(MARKUP)
    await page.keyboard.press("Enter")
    for place in ("#recent", "#problems", "#verdict"):
        await expect(page.locator(place)).to_contain_text(MARKUP)
    await expect(page.locator("#recent")).to_contain_text("a.example/<b>bold")
    await expect(page.locator("main img, main b")).to_have_count(0)
    assert page.problems == []


async def test_a_url_can_be_tried_by_keyboard_on_a_phone_behind_the_admin_key(site, start, page):
    site.write("admin.key", "secret")
    site.write("policies/open.toml", "allow_all = true")
    gateway = await start(server='admin_key_file = "admin.key"\nlog_queries = true')
    await gateway.search("long" * 100)
    await page.set_viewport_size({"width": 360, "height": 740})
    await page.goto(gateway.admin_url.replace("//", "//operator:secret@"))
    await expect(page.locator("#recent")).to_contain_text("longlong")

    for key in ("Tab", "Tab"):
        await page.keyboard.press(key)
    await page.keyboard.type("www.bad.example\n")
    await expect(page.locator("#verdict")).to_contain_text("refused denied by bad.example")
    for key in ("Tab", "ArrowDown", "Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator("#verdict")).to_contain_text("allowed no restrictions")
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360


async def test_the_console_changes_nothing_and_is_not_on_the_public_listener(gateway):
    assert (await gateway.http.post(f"{gateway.admin_url}/api/status")).status_code == 405
    assert (await gateway.http.get("/api/status")).status_code == 404
    assert (await gateway.admin("/api/explain?url=a.org&policy=x")).status_code == 400
