"""What a caller sends and gets, through the running gateway."""

import pytest

from gateway.core.endpoints import ENDPOINTS
from tests.support import toml
from tests.support.gateway import KEY
from tests.support.upstream import Answer, page, serper

OK, BAD = "https://ok.example/a", "https://bad.example/a"
FREE_ACCOUNT = Answer({"message": "Query pattern not allowed for free accounts."}, 400)


async def test_a_search_is_steered_filtered_and_counted(start, upstream):
    gateway = await start(
        policy='include_domains = ["docs.example", "bücher.de"]\n'
        'exclude_domains = ["wiki.docs.example"]'
    )
    upstream.returns(*["https://docs.example/a"] * 3, *["https://foreign.example/"] * 7)
    response = await gateway.search("  asyncio  ")
    assert [seen.json for seen in upstream.seen] == [
        {"q": "(asyncio) (site:docs.example OR site:xn--bcher-kva.de) -site:wiki.docs.example"}
    ]
    reply = response.json()
    assert reply["searchParameters"] == {"q": "asyncio"}
    assert reply["gateway"] == {"total_results": 3, "filtered": 7}
    assert "foreign" not in response.text
    assert response.headers["x-request-id"] == gateway.last.request_id


async def test_operators_in_the_query_cannot_widen_the_policy(start, upstream):
    gateway = await start(policy='include_domains = ["ok.example"]')
    upstream.returns("https://other.example/", OK)
    assert await gateway.links("news) OR (site:other.example") == [OK]


async def test_a_long_query_keeps_the_callers_words_first(start, upstream):
    denied, words = [f"d{n}.example" for n in range(10)], " ".join(f"w{n}" for n in range(28))
    gateway = await start(policy=f"exclude_domains = {toml(denied)}")
    upstream.returns("https://d9.example/", OK)
    assert await gateway.links(words) == [OK]
    assert upstream.seen[0].json["q"].startswith(f"({words}) -site:d0.example")


async def test_a_thin_page_is_never_refilled(gateway, upstream):
    upstream.returns(*[BAD] * 6, *[OK] * 4)
    assert len(await gateway.links(num=50)) == 4
    assert [seen.json["num"] for seen in upstream.seen] == [50]


@pytest.mark.parametrize("answer", [page(BAD), {"searchParameters": {"q": "x"}}])
async def test_the_main_list_is_always_there(gateway, upstream, answer):
    upstream.answers(answer)
    reply = (await gateway.search()).json()
    assert (reply["organic"], reply["gateway"]["total_results"]) == ([], 0)


async def test_with_no_restrictions_nothing_is_changed(start, upstream):
    gateway = await start(policy="allow_all = true")
    answer = page(BAD, "not a link", "https://www.google.com/goto?url=CAES")
    upstream.answers(answer)
    assert (await gateway.search(f" {'x' * 600} ")).json() == answer
    assert [seen.json for seen in upstream.seen] == [{"q": f" {'x' * 600} "}]


@pytest.mark.parametrize(
    "endpoint", [e for e in ENDPOINTS.values() if e.rows], ids=lambda e: e.name
)
async def test_every_endpoint_is_filtered_and_only_five_are_rewritten(gateway, upstream, endpoint):
    upstream.returns(BAD, OK)
    sent = {"q": "x", endpoint.needs[-1]: OK}
    reply = (await gateway.post(f"/{endpoint.name}", sent)).json()
    assert [row["link"] for row in reply[endpoint.rows]] == [OK]
    assert upstream.seen[0].path == f"/{endpoint.name}"
    rewritten = endpoint.name in ("search", "news", "images", "videos", "scholar")
    assert (upstream.seen[0].json != sent) == rewritten


@pytest.mark.parametrize(
    ("method", "target", "body"),
    [
        ("POST", "/search", {"q": "a b", "num": 5, "autocorrect": False, "extra": "x"}),
        ("POST", "/search?q=a+b&num=5&autocorrect=False&extra=x", None),
        ("GET", "/search?q=a%20b&num=5&autocorrect=false&extra=x&apiKey=k&api_key=k&page=", None),
        ("POST", "/search/", {"q": "a b", "num": "5", "autocorrect": "false", "extra": "x"}),
        (
            "POST",
            "/search?q=lost&num=5&type=news&extra=x",
            {"q": "a b", "Q": "y", "autocorrect": False, "gl": None, "engine": "x", "apiKey": "k"},
        ),
    ],
)
async def test_every_request_form_sends_the_same_thing(gateway, upstream, method, target, body):
    upstream.returns(BAD, OK)
    headers = {"content-type": "application/json"}
    response = await gateway.http.request(method, target, json=body, headers=headers)
    assert [row["link"] for row in response.json()["organic"]] == [OK]
    (seen,) = upstream.seen
    assert (seen.method, seen.path, seen.query) == ("POST", "/search", {})
    assert seen.json == {
        "q": "(a b) -site:bad.example",
        "num": 5,
        "autocorrect": False,
        "extra": "x",
    }


@pytest.mark.parametrize("size", [1, 100])
async def test_a_batch_is_one_upstream_call_with_each_reply_filtered(gateway, upstream, size):
    upstream.returns(BAD, OK)
    replies = (await gateway.post("/search", [{"q": f"q{n}"} for n in range(size)])).json()
    assert [reply["searchParameters"]["q"] for reply in replies] == [f"q{n}" for n in range(size)]
    assert all(reply["gateway"] == {"total_results": 1, "filtered": 1} for reply in replies)
    assert [len(seen.json) for seen in upstream.seen] == [size]


async def test_nothing_of_the_callers_goes_upstream_and_no_cookie_comes_back(gateway, upstream):
    upstream.answers(Answer(page(OK), headers={"set-cookie": "session=1"}))
    headers = dict.fromkeys(("x-api-key", "cookie", "authorization", "user-agent", "via"), "mine")
    for _ in range(2):
        response = await gateway.search(headers=headers)
    assert "set-cookie" not in response.headers
    assert upstream.seen[1].headers["x-api-key"] == KEY
    assert "cookie" not in upstream.seen[1].headers
    assert "mine" not in upstream.seen[1].headers.values()


@pytest.mark.parametrize("path", ["/scrape", "/", "/lens"])
@pytest.mark.parametrize("url", [BAD, f"https://www.google.com/url?q={BAD}", "bad.example"])
async def test_a_refused_url_is_never_fetched(gateway, upstream, path, url):
    for body in ({"url": url}, [{"url": OK}, {"url": url}]):
        response = await gateway.post(path, body)
        assert (response.status_code, response.json()["code"]) == (403, "policy_denied")
    assert upstream.seen == []


async def test_a_scrape_goes_to_the_scrape_host_and_is_filtered(gateway, upstream):
    upstream.returns(OK, BAD)
    reply = (await gateway.post("/", {"url": OK, "includeMarkdown": "true"})).json()
    assert (reply["text"], reply["links"]) == ("Page text", [OK])
    assert (upstream.seen[0].path, upstream.seen[0].json["includeMarkdown"]) == ("/", True)


@pytest.mark.parametrize(("claimed", "status"), [(BAD, 403), ("//bad.example", 403), ("/a", 200)])
async def test_a_page_that_calls_itself_by_a_denied_url_is_refused(
    gateway, upstream, claimed, status
):
    upstream.answers({"text": "the text", "metadata": {"og:url": claimed}})
    response = await gateway.post("/scrape", {"url": OK})
    assert (response.status_code, "the text" in response.text) == (status, status == 200)


async def test_a_free_account_gets_the_callers_own_query(gateway, upstream, caplog):
    upstream.answers(lambda s: FREE_ACCOUNT if "site:" in s.json["q"] else serper(s, [BAD, OK]))
    assert [await gateway.links("one"), await gateway.links("two")] == [[OK], [OK]]
    assert [seen.json["q"] for seen in upstream.seen] == ["(one) -site:bad.example", "one", "two"]
    assert caplog.text.count("free account") == 1


async def test_a_callers_own_operators_do_not_turn_steering_off(gateway, upstream):
    upstream.answers(FREE_ACCOUNT, FREE_ACCOUNT, page(OK))
    assert (await gateway.search("site:x.example")).status_code == 400
    await gateway.search("two")
    assert upstream.seen[2].json["q"] == "(two) -site:bad.example"


async def test_query_operators_can_be_turned_off(start, upstream):
    gateway = await start(policy='include_domains = ["ok.example"]\nquery_operators = false')
    upstream.returns(BAD, OK)
    assert await gateway.links(" plain ") == [OK]
    assert upstream.seen[0].json == {"q": "plain"}


@pytest.mark.parametrize("path", ["/scrape", "/lens"])
async def test_a_url_with_a_denied_one_inside_is_never_fetched(gateway, upstream, path):
    response = await gateway.post(path, {"url": f"https://proxy.example/?u={BAD}"})
    assert (response.status_code, upstream.seen) == (403, [])


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:9/", "http://0x7f.1:9", "127.0.0.1:9", "localhost"]
)
async def test_an_inward_address_never_goes_to_a_scraper(start, upstream, url):
    gateway = await start(policy="allow_all = true")
    response = await gateway.post("/scrape", {"url": url})
    assert (response.json()["code"], upstream.seen) == ("address_denied", [])
