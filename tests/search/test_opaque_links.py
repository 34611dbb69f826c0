import asyncio

import pytest

from tests.support import until
from tests.support.gateway import DENY, KEY
from tests.support.upstream import Answer, page

OK, BAD = "https://ok.example/a", "https://bad.example/a"
GOTO = "https://www.google.com/goto?url=CAES"
REAL = {f"{GOTO}ok": OK, f"{GOTO}bad": BAD}


def script(upstream, reply, *resolves):
    """`resolves` answer /resolve in turn; each is a function of the links asked about."""
    turns = list(resolves or [resolved])

    def answer(seen):
        if seen.path != "/resolve":
            return reply
        return (turns.pop(0) if len(turns) > 1 else turns[0])(seen.json["links"])

    upstream.answers(answer)


def resolved(links):
    return {"links": [REAL.get(link, link) for link in links]}


def asked(upstream):
    return [seen.json["links"] for seen in upstream.seen if seen.path == "/resolve"]


def with_breadcrumbs(**breadcrumbs):
    return {"organic": [{"link": GOTO + k, "displayedLink": v} for k, v in breadcrumbs.items()]}


async def test_opaque_links_are_resolved_and_then_judged(gateway, upstream):
    script(upstream, page(*REAL, f"{GOTO}late", answerBox={"link": f"{GOTO}bad", "snippet": "x"}))
    reply = (await gateway.search()).json()
    assert [row["link"] for row in reply["organic"]] == [OK]
    assert reply["gateway"] == {"total_results": 1, "filtered": 1, "unresolved": 1}
    assert "answerBox" not in reply
    assert upstream.seen[1].headers["x-api-key"] == KEY


ALLOW = 'include_domains = ["ok.example"]'


@pytest.mark.parametrize("policy", [DENY, f"{ALLOW}\ntrust_displayed_link = true"])
async def test_a_passing_breadcrumb_is_delivered_at_once_and_counted_apart(start, upstream, policy):
    gateway = await start(policy=policy)
    reply = with_breadcrumbs(one="https://ok.example › x", two="bad.example › x")
    script(upstream, reply | {"peopleAlsoAsk": [{"link": f"{GOTO}ok", "snippet": "s"}]})
    reply = (await gateway.search()).json()
    assert [row["link"] for row in reply["organic"]] == [f"{GOTO}one"]
    assert reply["gateway"] == {"total_results": 1, "filtered": 1, "by_breadcrumb": 1}
    assert (asked(upstream), gateway.last.by_breadcrumb) == ([], 1)
    assert await gateway.metric("results_by_breadcrumb_total") == 1


@pytest.mark.parametrize("policy", [ALLOW, f"{DENY}\ntrust_displayed_link = false"])
async def test_otherwise_a_passing_breadcrumb_proves_nothing(start, upstream, policy):
    gateway = await start(policy=policy)
    script(upstream, with_breadcrumbs(ok="https://bad.example › x", bad="https://ok.example › x"))
    assert await gateway.links() == []
    assert asked(upstream) == [[f"{GOTO}bad"]]


async def test_a_breadcrumb_must_name_a_site_that_passes_as_a_whole(site, start, upstream):
    site.write("policies/list.txt", "ok.example/ads")
    gateway = await start(policy='exclude_lists = ["list.txt"]')
    reply = with_breadcrumbs(ok="ok.example › a", mirror="web.archive.org › web", no="1.2K likes")
    script(upstream, reply)
    assert await gateway.links() == [OK]
    assert sorted(asked(upstream)) == [[f"{GOTO}{name}"] for name in ("mirror", "no", "ok")]


@pytest.mark.parametrize(("policy", "links"), [(DENY, []), (ALLOW, [OK])])
async def test_deny_rules_wait_one_second_and_an_allow_set_longer(start, upstream, policy, links):
    gateway = await start(policy=policy)
    script(upstream, page(f"{GOTO}ok"), lambda links: Answer(resolved(links), delay=2))
    assert await gateway.links() == links


@pytest.mark.parametrize(
    "resolve",
    [
        lambda links: {"links": [OK, OK]},
        lambda links: {"links": [None]},
        lambda links: Answer({}, 500),
        lambda links: Answer(resolved(links), delay=30),
    ],
)
async def test_what_cannot_be_resolved_goes_and_the_rest_is_delivered(start, upstream, resolve):
    gateway = await start(main="resolve_budget_seconds = 0.3")
    script(upstream, page(OK, *REAL), resolve)
    summary = (await gateway.search()).json()["gateway"]
    assert summary == {"total_results": 1, "filtered": 0, "unresolved": 2}


async def test_a_slow_link_does_not_hold_back_a_quick_one(gateway, upstream):
    def resolve(links):
        return Answer(resolved(links), delay=0 if links == [f"{GOTO}ok"] else 30)

    script(upstream, page(f"{GOTO}slow", f"{GOTO}ok"), resolve)
    assert await gateway.links() == [OK]


async def test_a_late_answer_makes_the_repeated_search_whole(start, upstream, gate):
    gateway = await start(main="resolve_budget_seconds = 0.1", ttl=60)
    script(upstream, page(*REAL), lambda links: Answer(resolved(links), gate=gate))
    assert await gateway.links() == []
    gate.set()
    assert await until(gateway.links) == [OK]
    assert [seen.path for seen in upstream.seen] == ["/search", "/resolve", "/resolve"]


async def test_a_link_that_resolves_while_a_search_reads_the_cache_is_not_asked_again(
    start, upstream, gate
):
    gateway = await start(main="resolve_budget_seconds = 0.1", ttl=60)
    links = [f"{GOTO}{number}" for number in range(40)]
    script(upstream, page(*links), lambda _: Answer({"links": [OK]}, gate=gate))
    assert await gateway.links() == []

    async def repeat():
        while len(await gateway.links()) < len(links):
            gate.set()

    await asyncio.gather(*(repeat() for _ in range(20)))
    assert sorted(asked(upstream)) == sorted([link] for link in links)


async def test_links_that_are_not_ready_are_asked_for_again_in_the_background(start, upstream):
    gateway = await start(ttl=60)
    script(upstream, page(f"{GOTO}ok"), lambda ls: {"links": ls, "retryAfter": 0.1}, resolved)
    assert await gateway.links() == []
    await until(lambda: len(asked(upstream)) == 2)
    assert await until(gateway.links) == [OK]


async def test_a_cache_hit_never_waits_for_resolve(start, upstream, gate):
    gateway = await start(main="resolve_budget_seconds = 300", ttl=60)
    script(upstream, page(f"{GOTO}ok"), lambda _: Answer({}, 500), lambda _: Answer({}, gate=gate))
    await gateway.search()
    assert (await asyncio.wait_for(gateway.search(), 20)).headers["x-cache"] == "hit"


async def test_a_resolve_that_keeps_missing_its_budget_is_left_alone(start, upstream, caplog):
    gateway = await start(main="resolve_budget_seconds = 0.2")
    script(upstream, page(*REAL), lambda links: Answer(resolved(links), delay=30))
    for _ in range(5):
        assert await gateway.links() == []
    assert len(asked(upstream)) == 3 * len(REAL)
    assert "trust_displayed_link" in caplog.text


@pytest.mark.parametrize(("token", "scraped"), [("ok", [OK]), ("bad", []), ("late", [])])
async def test_an_opaque_url_is_resolved_before_it_is_scraped(gateway, upstream, token, scraped):
    script(upstream, {"text": "t"})
    response = await gateway.post("/scrape", {"url": GOTO + token})
    assert response.status_code == (200 if scraped else 403)
    assert [seen.json["url"] for seen in upstream.seen if seen.path == "/"] == scraped


@pytest.mark.parametrize(
    ("answer", "left"),
    [
        ({"links": [BAD, OK, GOTO], "retryAfter": 90}, {"links": [OK], "retryAfter": 90}),
        ({"organic": [{"link": BAD}, {"link": OK}]}, {"organic": [{"link": OK}]}),
        ({"url": BAD}, {}),
        ({"url": OK}, {"url": OK}),
    ],
)
async def test_a_callers_own_resolve_is_filtered(gateway, upstream, answer, left):
    upstream.answers(answer)
    reply = (await gateway.post("/resolve", {"links": [GOTO]})).json()
    assert {name: value for name, value in reply.items() if name != "gateway"} == left
    assert len(upstream.seen) == 1


async def test_one_slow_call_is_one_miss_and_takes_no_turn_from_searches(start, upstream, caplog):
    gateway = await start(main="resolve_budget_seconds = 0.3\nmax_concurrency = 1", ttl=60)
    script(upstream, page(OK, *REAL), lambda links: Answer(resolved(links), delay=30))
    assert await asyncio.gather(*(gateway.links() for _ in range(10))) == [[OK]] * 10
    assert await gateway.links("another") == [OK]
    assert "missing its budget" not in caplog.text


async def test_what_resolve_charges_is_in_the_audit_line(gateway, upstream):
    script(upstream, page(f"{GOTO}ok"), lambda links: resolved(links) | {"credits": 2})
    assert await gateway.links() == [OK]
    assert gateway.last.credits == 3
