"""One contract for every provider, then what is particular to some, through the gateway."""

from datetime import datetime
from types import SimpleNamespace
from urllib.parse import urlsplit

import ddgs
import pytest
from ddgs.exceptions import DDGSException, RatelimitException, TimeoutException

from gateway import providers
from gateway.providers import provider
from gateway.providers.translate import adapter
from gateway.providers.translate.text import plain_text
from tests.support import DATA, needs_data, toml
from tests.support.gateway import DENY, KEY, upstream_table
from tests.support.providers import FULL, POLICY, STEERED, TODAY, WIRES
from tests.support.upstream import Answer

OK, BAD = "https://ok.example/a", "https://bad.ok.example/a"
every_provider = pytest.mark.parametrize("name", WIRES)


@pytest.fixture(autouse=True)
def _one_fixed_day(monkeypatch):
    clock = SimpleNamespace(now=lambda _: datetime.fromisoformat(TODAY))
    monkeypatch.setattr(adapter, "datetime", clock)


@pytest.fixture
def using(start, upstream):
    def using(name, *hits, policy=DENY, **options):
        upstream.answers(WIRES[name].reply([(link, "S") for link in hits or [OK]]))
        table = upstream_table("main", upstream.url, f'provider = "{name}"')
        return start(upstreams=table, policy=policy, **options)

    return using


def sent(upstream):
    seen = upstream.seen[-1]
    return seen.query if seen.method == "GET" else seen.json


def test_the_contract_covers_the_registry():
    assert [*WIRES, "ddgs"] == list(providers.NAMES)


@every_provider
async def test_the_exact_request_and_the_mapped_filtered_reply(using, upstream, name):
    gateway, wire = await using(name, policy=POLICY), WIRES[name]
    snippet = (
        "a <b>red</b>\n fox &amp; vector<int>" if name != "serper" else "a red fox & vector<int>"
    )
    upstream.answers(wire.reply([(BAD, "denied"), (OK, snippet), ("https://other.example/", "x")]))
    response = await gateway.post("/search", FULL)

    (seen,) = upstream.seen
    assert f"{seen.method} {seen.path}" == wire.request
    assert sent(upstream) == wire.sends | ({} if wire.auth else {"api_key": KEY})
    header = {"authorization": f"Bearer {KEY}"} if wire.auth == "Bearer" else {wire.auth: KEY}
    assert {k: v for k, v in seen.headers.items() if KEY in v} == (header if wire.auth else {})
    assert seen.headers["user-agent"].startswith("serpgate/")

    reply, summary = response.json(), {"total_results": 1, "filtered": 2}
    row = {"title": "T", "link": OK, "snippet": "a red fox & vector<int>"}
    assert reply["organic"] == [row if name == "serper" else row | {"position": 2}]
    summary |= {"provider": name} if name != "serper" else {}
    summary |= {"ignored": wire.ignores.split()} if wire.ignores else {}
    assert reply["gateway"] == summary
    assert reply["searchParameters"]["q"] == "red fox"
    assert response.headers["x-gateway-upstream"] == "main"
    assert "Model prose" not in response.text


@every_provider
async def test_empty_missing_and_failing_replies(using, upstream, name, caplog):
    gateway, wire = await using(name, server='log_level = "debug"'), WIRES[name]
    upstream.answers(wire.empty)
    assert await gateway.links() == []
    upstream.answers(wire.reply([(None, "no link"), (OK, None)]))
    assert await gateway.links() == [OK]
    assert name == "serper" or "null" not in (await gateway.search()).text

    echo = {"message": f"{KEY} secret", "error": {"message": f"{KEY} secret"}}
    failed = "upstream_bad_reply" if name == "serper" else "upstream_error"
    for answer, status, code in [
        (wire.bad_key, 502, "upstream_auth"),
        (Answer(echo, 403), 502, "upstream_auth"),
        (wire.no_credit, 502, "upstream_credits"),
        (Answer(echo, 429, {"retry-after": "7"}), 429, "upstream_rate_limited"),
        (Answer(echo, 500), 502, "upstream_error"),
        (Answer(echo, 503), 503, "upstream_error"),
        (Answer(echo, 400), 400, "upstream_rejected"),
        (wire.flagged, 502, failed),
        ({"success": False}, 502, failed),
        ({"message": "secret"}, 502, failed),
        (["not", "an", "object"], 502, "upstream_bad_reply"),
    ]:
        upstream.answers(answer)
        response = await gateway.search()
        assert (response.status_code, response.json()["code"]) == (status, code)
        assert response.headers.get("retry-after") == ("7" if status == 429 else None)
        assert KEY not in response.text + caplog.text
        assert status == 400 or "secret" not in response.text


@pytest.mark.parametrize("name", [name for name in WIRES if name != "serper"])
async def test_a_later_page_is_another_request_or_a_clear_error(using, upstream, name):
    gateway = await using(name)
    await gateway.search()
    first, second = sent(upstream), await gateway.search(page=2)
    if second.status_code == 200:
        assert sent(upstream) != first
    else:
        assert (second.json()["code"], len(upstream.seen)) == ("unsupported", 1)
    assert (await gateway.post("/places", {"q": "q"})).json()["code"] == "unsupported"


IMAGE, THUMBNAIL = "https://cdn.example/i.png", "https://cdn.example/t.png"
ROW = {"title": "T", "url": OK}


# fmt: off
VERTICALS = [
    ("serply", "news", "'tbm': 'nws'", {"results": [{"title": "T", "link": OK}]}),
    ("serply", "images", "/v1/image", {"image_results": [{
        "link": {"href": OK, "title": "T"}, "image": {"src": THUMBNAIL},
        "original_image": {"src": IMAGE, "width": "330"}}]}),
    ("brave", "news", "/res/v1/news/search", {"results": [ROW]}),
    ("brave", "images", "/res/v1/images/", {"results": [ROW | {"properties": {"url": IMAGE}}]}),
    ("tavily", "news", '"topic":"news"', {"results": [ROW]}),
    ("searxng", "news", "'categories': 'news'", {"results": [ROW]}),
    ("searxng", "images", "'categories': 'images'", {"results": [ROW | {"img_src": IMAGE}]}),
    ("you", "news", "/v1/search", {"results": {"web": [ROW, ROW], "news": [ROW]}}),
    ("exa", "news", '"category":"news"', {"results": [ROW]}),
    ("firecrawl", "news", '"type":"news"', {"data": {"news": [ROW]}}),
    ("firecrawl", "images", '"type":"images"', {"data": {"images": [ROW | {"imageUrl": IMAGE}]}}),
    ("kagi", "news", '"workflow":"news"', {"data": {"news": [ROW]}}),
    ("kagi", "images", '"images"', {"data": {"image": [ROW | {"image": {"url": IMAGE}}]}}),
    ("serpapi", "news", "google_news_light", {"news_results": [{"title": "T", "link": OK}]}),
    ("serpapi", "images", "google_images_light",
     {"images_results": [{"title": "T", "link": OK, "original": IMAGE}]}),
]
# fmt: on


@pytest.mark.parametrize(("name", "endpoint", "marker", "reply"), VERTICALS)
async def test_news_and_images(using, upstream, name, endpoint, marker, reply):
    gateway = await using(name)
    upstream.answers(reply)
    (row,) = (await gateway.post(f"/{endpoint}", {"q": "q"})).json()[endpoint]
    assert (row["title"], row["link"]) == ("T", OK)
    assert row.get("imageUrl") == (IMAGE if endpoint == "images" else None)
    assert marker in str(upstream.seen[0])


RANGE = "cdr:1,cd_min:1/2/2026,cd_max:3/4/2026"


# fmt: off
MAPPINGS = [
    ("serply", {"num": 25}, {"num": "10"}, None),
    ("serply", {"num": 5, "page": 3}, {"start": "10"}, None),
    ("serply", {"tbs": RANGE}, {"tbs": None}, ["tbs"]),
    ("serply", {"tbs": "qdr:h"}, {"tbs": "qdr:d"}, ["tbs"]),
    ("serply", {"location": "Oslo", "gl": "no"}, {"location": None, "gl": "no"}, ["location"]),
    ("brave", {"page": 3, "tbs": RANGE}, {"offset": "2", "freshness": "2026-01-02to2026-03-04"},
     None),
    ("brave", {"gl": "py", "hl": "ja"}, {"country": None, "search_lang": "jp"}, ["gl"]),
    ("brave", {"gl": "uk", "hl": "zh-CN"}, {"country": "GB", "search_lang": "zh-hans"}, None),
    ("you", {"tbs": "qdr:d3", "hl": "pt"},
     {"freshness": f"2027-03-07to{TODAY}", "language": "PT-BR"}, None),
    ("staan", {}, {"market": "en-us"}, None),
    ("staan", {"gl": "jp", "hl": "fr", "page": 2}, {"market": "fr-fr", "offset": 10}, ["gl"]),
    ("searxng", {"gl": "at"}, {"language": None}, ["gl"]),
    ("firecrawl", {"tbs": RANGE}, {"tbs": RANGE}, None),
    ("firecrawl", {"tbs": "qdr:h"}, {"tbs": "qdr:h"}, None),
    ("perplexity", {"tbs": RANGE}, {"search_before_date_filter": "3/4/2026"}, None),
    ("tavily", {"tbs": "cdr:1,cd_min:2/30/2026"}, {"start_date": None}, ["tbs"]),
    ("tavily", {"tbs": "qdr:m,sbd:1"}, {"time_range": "month"}, ["tbs"]),
    ("tavily", {"tbs": "cdr:1,cd_min:1/2/2026,cd_max:1/2/2026"}, {"end_date": "2026-01-03"}, None),
    ("serpapi", {"hl": "zh-TW"}, {"hl": "zh-tw"}, None),
    ("searxng", {"hl": "pt-BR", "gl": "us"}, {"language": "pt-br"}, ["gl"]),
    ("searxng", {"q": "a != < 5 ::c !!:de"}, {"q": "(a != < 5 ::c de) -site:bad.example"}, None),
    ("parallel", {"tbs": RANGE}, {"advanced_settings": {
        "max_results": 10, "source_policy": {"exclude_domains": ["bad.example"]}}}, ["tbs"]),
]
# fmt: on


@pytest.mark.parametrize(("name", "asked", "expected", "ignored"), MAPPINGS)
async def test_a_parameter_is_mapped_or_listed_as_ignored(
    using, upstream, name, asked, expected, ignored
):
    reply = (await (await using(name)).search(**asked)).json()
    assert {key: sent(upstream).get(key) for key in expected} == expected
    assert reply["gateway"].get("ignored") == ignored


@pytest.mark.parametrize(("num", "positions"), [(25, range(2, 12)), (5, range(2, 7))])
async def test_rows_are_trimmed_after_filtering(using, num, positions):
    gateway = await using("serply", "https://bad.example/", *(f"{OK}/{n}" for n in range(11)))
    rows = (await gateway.search(num=num)).json()["organic"]
    assert [row["position"] for row in rows] == list(positions)


async def test_a_refused_serply_key_names_its_variable(start, upstream, monkeypatch):
    monkeypatch.setenv("SERPLY_API_KEY", KEY)
    monkeypatch.setenv("SERPER_BASE_URL", "not even a URL")
    table = upstream_table("main", upstream.url, 'provider = "serply"', key=None)
    upstream.answers(Answer({"detail": "Invalid"}, 401))
    assert "SERPLY_API_KEY" in (await (await start(upstreams=table)).search()).text


async def test_braves_reset_header_becomes_a_retry_after(using, upstream):
    gateway = await using("brave")
    upstream.answers(Answer({}, 429, {"x-ratelimit-reset": "1, 86000"}))
    assert (await gateway.search()).headers["retry-after"] == "1"


@pytest.mark.parametrize(
    ("query", "words", "include", "links"),
    [
        ("fox site:www.ok.example", "fox", ["www.ok.example"], 1),
        ("(fox) (site:ok.example OR site:other.example)", "(fox)", ["ok.example"], 2),
        ("fox site:other.example", "fox", ["ok.example"], 0),
        ("fox -site:www.ok.example", "fox", ["ok.example"], 1),
        ("fox NOT site:www.ok.example", "fox", ["ok.example"], 1),
        ("fox -site:ok.example/b", "fox", ["ok.example"], 2),
        ("fox -site:ok.example/a", "fox", ["ok.example"], 1),
        ("site:ok.example/A/ fox", "A fox", ["ok.example"], 1),
        ('"a site:x.example" onsite:y.example', '"a site:x.example" onsite:y.example', None, 2),
    ],
)
async def test_a_callers_site_can_only_narrow(using, upstream, query, words, include, links):
    hits = (OK, "https://www.ok.example/", "https://other.example/")
    gateway = await using("tavily", *hits, policy=POLICY)
    assert len(await gateway.links(query)) == links
    assert sent(upstream)["query"] == words
    assert sent(upstream)["include_domains"] == (include or ["ok.example"])


@pytest.mark.parametrize(
    ("name", "domains", "field", "value"),
    [
        ("staan", 11, "q", "(q) (site:" + " OR site:".join(f"d{n}.org" for n in range(11)) + ")"),
        ("staan", 60, "q", "q"),
        ("perplexity", 21, "search_domain_filter", None),
        ("keenable", 2, "site", None),
    ],
)
async def test_an_allow_set_that_does_not_fit_is_never_sent_in_part(
    using, site, upstream, name, domains, field, value
):
    site.write("policies/list.txt", "\n".join(f"d{n}.org" for n in range(domains)))
    gateway = await using(name, OK, "https://d1.org/", policy='include_lists = ["list.txt"]')
    assert await gateway.links("q") == ["https://d1.org/"]
    assert sent(upstream).get(field) == value
    assert "include_domains" not in sent(upstream)


async def test_a_query_that_a_provider_would_cut_is_refused(using, upstream):
    gateway = await using("staan")
    assert (await gateway.search("x" * 400)).status_code == 200
    assert (await gateway.search("x" * 401)).json()["code"] == "query_too_long"


async def test_words_are_counted_whatever_separates_them(using):
    response = await (await using("brave")).search("a\n" * 51)
    assert response.json()["code"] == "query_too_long"


SPEND_CAP = {"error": {"message": "You have reached your specified API usage limits."}}


@pytest.mark.parametrize(
    ("name", "answer", "code"),
    [
        ("claude", Answer(SPEND_CAP, 400), "upstream_credits"),
        ("claude", {"content": [{"type": "text"}], "stop_reason": "refusal"}, "upstream_error"),
        ("openai", {"status": "completed", "output": [{"type": "message"}]}, "upstream_error"),
        ("zai", {"code": 401, "msg": "token expired", "success": False}, "upstream_auth"),
        ("openai", Answer({"error": {"type": "insufficient_quota"}}, 429), "upstream_credits"),
        ("tavily", {"results": [{"title": "T", "renamed": OK}]}, "upstream_bad_reply"),
    ],
)
async def test_a_failure_in_disguise_is_a_502(using, upstream, name, answer, code):
    gateway = await using(name)
    upstream.answers(answer)
    response = await gateway.search()
    assert (response.status_code, response.json()["code"]) == (502, code)


@pytest.mark.parametrize(
    "counter",
    [
        "https://r.search.yahoo.com/_ylt=A/RV=2/RU=https%3a%2f%2f{}%2fa/RK=2/RS=x",
        "https://duckduckgo.com/l/?uddg=https%3A%2F%2F{}%2Fa&rut=1",
        "http://www.bing.com/news/apiclick.aspx?ref=x&url=https%3a%2f%2f{}%2fa&c=1",
    ],
)
async def test_another_engines_click_counter_hides_no_source(using, counter):
    unreadable = "https://www.bing.com/ck/a?u=a1aHR0cHM6Ly9iYWQuZXhhbXBsZS8"
    # Cut at 4,096 characters, this would name the host bad.exam.
    overlong = "https://duckduckgo.com/l/?".ljust(4074, "x") + "&uddg=https://bad.example/"
    hits = (counter.format("bad.example"), unreadable, overlong, counter.format("ok.example"))
    assert await (await using("searxng", *hits)).links() == [OK]


@pytest.mark.parametrize(
    ("given", "plain"),
    [
        ("<p>one<br>two</p> <img src='x'><B>3</b> &lt;4&#62;", "one two 3 <4>"),
        ("## A **bold** [link](https://a.example/) ![alt](/i.png)", "A bold link alt"),
        ("2**10 and 3**2, f(*args, **kwargs) or g(**kw)", None),
        ("handlers[name](event)", None),
        ("if a<b and c>d", None),
        ("<table>: The Table element", None),
        ("?x=1&copy=2&region=us", None),
    ],
)
def test_markup_goes_and_text_that_only_looks_like_it_stays(given, plain):
    assert plain_text(given) == (plain or given)


async def test_a_batch_is_one_call_per_search_in_order(using, upstream):
    gateway = await using("ollama")
    upstream.answers(lambda seen: {"results": [{"url": f"{OK}/{seen.json['query']}"}]})
    replies = (await gateway.post("/search", [{"q": f"{n}"} for n in range(30)])).json()
    assert [reply["organic"][0]["link"] for reply in replies] == [f"{OK}/{n}" for n in range(30)]


async def test_what_one_upstream_cannot_serve_goes_to_the_next(start, upstream, new_upstream):
    tavily = await new_upstream()
    tavily.answers({"results": []})
    tables = upstream_table("a", tavily.url, 'provider = "tavily"') + upstream_table(
        "b", upstream.url
    )
    gateway = await start(f"[routes]\ndefault = {toml(['a', 'b'])}", upstreams=tables)
    asks = [("/search", 1), ("/search", 2), ("/images", 1), ("/search", 1)]
    replies = [(await gateway.post(path, {"q": "q", "page": n})).json() for path, n in asks]
    assert [r["gateway"]["provider"] for r in replies] == ["tavily", "serper", "serper", "tavily"]


async def test_searxngs_403_is_explained(using, upstream):
    gateway = await using("searxng")
    upstream.answers(Answer(b"Forbidden", 403))
    assert "search.formats" in (await gateway.search()).json()["message"]


@pytest.fixture
def library(monkeypatch):
    """Stands in for ddgs at its own call, since it does its own HTTP."""
    fake = SimpleNamespace(calls=[], result=None)

    def method(name):
        def call(query, **arguments):
            fake.calls.append((name, query, arguments))
            if isinstance(fake.result, Exception):
                raise fake.result
            return fake.result

        return call

    methods = SimpleNamespace(**{name: method(name) for name in ("text", "news", "images")})
    monkeypatch.setattr(ddgs, "DDGS", lambda: methods)
    return fake


DDGS = '[upstreams.main]\nprovider = "ddgs"'


async def test_ddgs_needs_no_key_and_is_filtered_like_the_rest(start, library):
    gateway = await start(upstreams=DDGS, policy=POLICY)
    library.result = [{"title": "T", "href": link, "body": "<b>S</b>"} for link in (BAD, OK)]
    reply = (await gateway.post("/search", FULL)).json()
    assert reply["organic"] == [{"title": "T", "link": OK, "snippet": "S", "position": 2}]
    arguments = {"region": "de-de", "timelimit": "w", "max_results": 5, "page": 1}
    engines = library.calls[0][2].pop("backend").split(",")
    assert ("duckduckgo" in engines, "wikipedia" in engines) == (True, False)
    assert library.calls == [("text", STEERED, arguments)]
    library.result = [{"title": "T", "url": OK, "image": IMAGE, "width": "9", "height": ""}]
    assert (await gateway.post("/images", {"q": "q"})).json()["images"] == [
        {"title": "T", "link": OK, "imageUrl": IMAGE, "imageWidth": 9, "position": 1}
    ]


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (DDGSException("No results found."), 200),
        (DDGSException("secret"), 502),
        (ValueError("secret"), 502),
        (RatelimitException("secret"), 429),
        (TimeoutException("secret"), 504),
    ],
)
async def test_ddgs_raises_for_no_hits_and_for_failures(start, library, error, status):
    library.result = error
    response = await (await start(upstreams=DDGS)).search()
    assert (response.status_code, "secret" in response.text) == (status, False)


async def test_serpapis_opaque_links_are_judged_by_their_breadcrumbs(using, upstream):
    gateway = await using("serpapi")
    hits = [{"link": f"/goto?url={h}", "displayed_link": f"{h}.example › a"} for h in ("ok", "bad")]
    upstream.answers({"organic_results": hits})
    for query in ("q", "q site:ok.example"):
        assert await gateway.links(query) == ["https://www.google.com/goto?url=ok"]


BLOCKED = "The following domains are not accessible to our user agent: ['ok.example']"
REFUSED_HINTS = [
    ("exa", Answer({"tag": "SOURCE_NOT_AVAILABLE", "error": "x"}, 403), "ok.example", None),
    ("brave", Answer({"error": {"code": "OPTION_NOT_IN_PLAN"}}, 400), "ok.example", None),
    ("claude", Answer({"error": {"message": BLOCKED}}, 400), "ok.example", None),
    (
        "claude",
        Answer({"error": {"message": "Country code NZ is not supported"}}, 400),
        "NZ",
        ["gl"],
    ),
]


@pytest.mark.parametrize(("name", "refusal", "hint", "ignored"), REFUSED_HINTS)
async def test_a_refused_hint_is_left_out(using, upstream, name, refusal, hint, ignored):
    gateway = await using(name, policy=POLICY)
    answer = WIRES[name].reply([(OK, "S"), (BAD, "S")])
    upstream.answers(lambda seen: refusal if hint in str(seen.query or seen.json) else answer)
    reply = (await gateway.search(gl="nz")).json()
    assert ([row["link"] for row in reply["organic"]], len(upstream.seen)) == ([OK], 2)
    assert reply["gateway"].get("ignored") == ignored


@pytest.mark.parametrize(("name", "refusal"), [case[:2] for case in REFUSED_HINTS])
async def test_what_one_provider_refuses_goes_to_the_next_and_benches_nothing(
    start, upstream, new_upstream, name, refusal
):
    picky = await new_upstream()
    picky.answers(refusal)
    tables = upstream_table("a", picky.url, f'provider = "{name}"') + upstream_table(
        "b", upstream.url
    )
    gateway = await start('[routes]\ndefault = ["a", "b"]', upstreams=tables)
    for _ in range(4):
        assert await gateway.links("site:ok.example q") == [OK]
    assert await gateway.metric("upstream_benched") == 0


async def test_kagis_list_of_errors_is_quoted(using, upstream):
    gateway = await using("kagi")
    upstream.answers(Answer({"error": [{"code": "x", "message": "page is too high"}]}, 400))
    assert "page is too high" in (await gateway.search()).json()["message"]


async def test_searxngs_limiter_is_explained(using, upstream):
    gateway = await using("searxng")
    upstream.answers(Answer(b"Too Many Requests", 429))
    assert "server.limiter" in (await gateway.search()).json()["message"]


@pytest.mark.parametrize("name", ["serper", "serply"])
async def test_a_query_too_long_to_steer_says_so(using, site, name):
    site.write("policies/list.txt", "\n".join(f"site-{n}.example" for n in range(10)))
    gateway = await using(name, policy='include_lists = ["list.txt"]')
    said = [(await gateway.search("x" * n)).json()["gateway"].get("unsteered") for n in (50, 400)]
    assert (said[0], "too long" in said[1]) == (None, True)


NO_ROWS = ("openai-1", "openai-2", "openai-4")
"""The recordings that hold no rows: they did not ask for results, and cite nothing."""


@needs_data
@pytest.mark.parametrize("path", sorted(DATA.glob("providers/*.json")), ids=lambda path: path.stem)
async def test_a_recorded_reply_is_read_and_filtered(using, upstream, path):
    name, recorded = path.stem.rpartition("-")[0], path.read_text()
    gateway = await using(name)
    upstream.answers(recorded.encode())
    reply = (await gateway.search(num=20)).json()
    links = [row["link"] for row in reply["organic"]]
    assert bool(links) == (path.stem not in NO_ROWS)
    assert reply["credits"] == (2 if name == "firecrawl" else 1)
    for row in reply["organic"]:
        assert row["title"]
        assert row["link"].partition("?")[0] in recorded
    for host in [urlsplit(link).hostname for link in links[:1]]:
        others = [link for link in links if not urlsplit(link).hostname.endswith(host)]
        assert (await gateway.links(num=20, excludeDomains=[host]))[: len(others)] == others


def test_a_provider_that_states_no_cost_is_not_read_for_one():
    assert provider("tavily").stated_cost({"": 5}) is None
