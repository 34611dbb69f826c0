"""The other vendors' protocols. Their real SDKs are run by `make test-clients`."""

import asyncio
import json
import os
import random
import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError
from openapi_spec_validator import validate

from gateway.api.protocols import PROTOCOLS
from gateway.cli import main
from tests.api.test_protocols import ACCEPT, call, connected
from tests.server.test_tls import TLS, post_as
from tests.support import toml
from tests.support.gateway import client, upstream_table
from tests.support.upstream import Answer
from tests.support.web import PROSE, Web, html, redirect

OK, OTHER, BAD = (f"https://{site}.example/a" for site in ("ok", "other", "bad"))
SEARCHES = {
    "tavily": ("POST", "/tavily/search", {"query": "fox"}),
    "exa": ("POST", "/exa/search", {"query": "fox"}),
    "brave": ("GET", "/brave/res/v1/web/search", {"q": "fox"}),
    "searxng": ("GET", "/searxng/search", {"q": "fox", "format": "json"}),
    "firecrawl": ("POST", "/v2/search", {"query": "fox"}),
    "perplexity": ("POST", "/perplexity/search", {"query": "fox"}),
}


def ask(gateway, vendor, key="key-a", **fields):
    method, path, usual = SEARCHES[vendor]
    given = {"json" if method == "POST" else "params": usual | fields}
    return gateway.http.request(method, path, headers={"x-api-key": key}, **given)


async def test_no_protocol_shows_a_refused_host_in_any_byte(start, site, upstream, new_upstream):
    chance, web = random.Random(14), Web(await new_upstream())
    sites = ["ok", "other", "bad", "news", "shop"]
    refused = [chance.sample(sites, chance.randint(1, 4)) for _ in range(12)]
    for n, names in enumerate(refused):
        key, listed = ("exclude", names) if n % 2 else ("include", set(sites) - set(names))
        site.write(
            f"policies/p{n}.toml", f"{key}_domains = {toml([f'{s}.example' for s in listed])}"
        )
    clients = [client(f"c{n}", f'policy = "p{n}"') for n in range(len(refused))]
    gateway = await start(*clients, reader=web.reader())
    for name in sites:
        links = "".join(f'<a href="{web.url(f"{each}/a")}">link</a> ' for each in sites)
        web[f"{name}/a"] = html(f"<p>Written by {name}.example. {PROSE} {links}")
        web[f"{name}/moved"] = redirect(web.url(f"{chance.choice(sites)}/a"))

    def row():
        name, second = chance.choices(sites, k=2)
        link, image = web.url(f"{name}/{chance.choice(['a', 'moved'])}"), web.url(f"{name}/i.png")
        text = dict.fromkeys(("title", "snippet", "source"), f"From {name}.example")
        return text | {
            "link": link,
            "imageUrl": image,
            "sitelinks": [{"link": web.url(f"{second}/a")}],
        }

    tool = {"name": "web_search", "arguments": {"query": "q", "read_pages": 3}}
    requests = [
        *SEARCHES.values(),
        ("POST", "/search", {"q": "q", "readPages": 5}),
        ("POST", "/openwebui/search", {"query": "q"}),
        ("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}),
        ("POST", "/tavily/search", {"query": "q", "topic": "news", "include_raw_content": True}),
        ("POST", "/exa/search", {"query": "q", "contents": {"text": True, "highlights": True}}),
        ("POST", "/v2/search", {"query": "q", "sources": ["web", "images"], "scrapeOptions": {}}),
        ("GET", "/searxng", {"q": "q", "format": "json", "categories": "images"}),
        *(("GET", f"/brave/res/v1/{kind}/search", {"q": "q"}) for kind in ("images", "videos")),
    ]
    shown = set()
    for n, names in enumerate(refused):
        lists = {
            name: [row() for _ in range(8)] for name in ("organic", "news", "images", "videos")
        }
        upstream.answers(lists | {"answerBox": row()})
        for method, path, fields in requests:
            given = {"json" if method == "POST" else "params": fields}
            headers = ACCEPT | {"x-api-key": f"key-c{n}"}
            response = await gateway.http.request(method, path, headers=headers, **given)
            assert response.status_code == 200, response.text
            answer = response.text + str(response.headers)
            assert not [name for name in names if f"{name}.example" in answer], (path, answer)
            shown |= {(path, "Written by" in answer)} if ".example" in answer else set()
    assert {path for path, _ in shown} == {path for _, path, _ in requests}
    assert sum(read for _, read in shown) == 5


@pytest.mark.parametrize(
    ("vendor", "fields", "sent", "ignored"),
    [
        (
            "tavily",
            {
                "country": "Germany",
                "time_range": "w",
                "days": 2,
                "exact_match": True,
                "include_images": False,
                "include_domains": [],
            },
            {"gl": "de", "tbs": "qdr:w"},
            "exact_match",
        ),
        (
            "exa",
            {
                "userLocation": "DE",
                "startPublishedDate": "2026-01-02T00:00:00Z",
                "numResults": 30,
                "type": "deep",
            },
            {"gl": "de", "tbs": "cdr:1,cd_min:1/2/2026", "num": 30},
            "type",
        ),
        (
            "brave",
            {
                "count": 5,
                "offset": 1,
                "search_lang": "jp",
                "freshness": "pd",
                "goggles": "$discard",
            },
            {"num": 5, "page": 2, "hl": "ja", "tbs": "qdr:d"},
            "goggles",
        ),
        (
            "searxng",
            {"pageno": 2, "language": "de-AT", "time_range": "", "engines": "x"},
            {"page": 2, "hl": "de", "gl": "at"},
            "engines",
        ),
        (
            "firecrawl",
            {"tbs": "qdr:m,sbd:1", "country": "DE", "origin": "sdk", "a\r\nb": 1},
            {"tbs": "qdr:m,sbd:1", "gl": "de"},
            "other, tbs",
        ),
        (
            "perplexity",
            {"search_before_date_filter": "3/1/2026", "search_language_filter": ["de"], "url": BAD},
            {"tbs": "cdr:1,cd_max:3/1/2026", "hl": "de"},
            "url",
        ),
    ],
)
async def test_fields_reach_serper_or_are_named(start, upstream, vendor, fields, sent, ignored):
    response = await ask(await start(policy="allow_all = true"), vendor, **fields)
    assert (upstream.seen[0].json, OK in response.text) == ({"q": "fox", **sent}, True)
    assert response.headers["x-gateway-ignored"] == ignored


@pytest.mark.parametrize(
    ("vendor", "option", "own"),
    [
        ("tavily", {"search_depth": "advanced"}, {"score": 0.25, "content": "<b>long</b> " * 200}),
        ("exa", {"type": "neural"}, {"score": 0.25, "author": "A", "highlights": ["one", "two"]}),
        ("brave", {"safesearch": "strict"}, {"extra_snippets": ["more"]}),
        ("searxng", {"engines": "wikipedia"}, {"score": 4.5, "engines": ["wikipedia"]}),
        ("perplexity", {"search_mode": "academic"}, {"last_updated": "2026-01-01"}),
    ],
)
async def test_over_the_same_vendor_nothing_is_lost(start, upstream, vendor, option, own):
    gateway = await start(upstreams=upstream_table("main", upstream.url, f'provider = "{vendor}"'))
    found = {"results": [{"url": url, "title": "T", **own} for url in (BAD, OK)]}
    upstream.answers(found | {"web": found})
    response = await ask(gateway, vendor, **option, unheard_of=True)
    (row,), seen = response.json().get("web", response.json())["results"], upstream.seen[0]
    assert own.items() < row.items()
    assert option.items() < (seen.query or seen.json).items()
    assert response.headers["x-gateway-ignored"] == "unheard_of"
    assert "native" not in (await gateway.search()).text


@pytest.mark.parametrize(
    ("vendor", "fields"),
    [
        ("tavily", {"include_domains": ["*.ok.example", "ok.example", "bad.example"]}),
        ("tavily", {"exclude_domains": ["https://other.example/a"]}),
        ("exa", {"includeDomains": ["*.example"], "excludeDomains": ["other.example"]}),
        ("firecrawl", {"includeDomains": ["ok.example"]}),
        ("perplexity", {"search_domain_filter": ["-other.example"]}),
    ],
)
async def test_narrowing_binds_one_call_and_never_widens(start, upstream, vendor, fields):
    gateway = await start(ttl=60)
    upstream.returns(OK, OTHER, BAD)
    narrow, wide = (await ask(gateway, vendor, **fields)).text, (await ask(gateway, vendor)).text
    assert [link in narrow for link in (OK, OTHER, BAD)] == [True, False, False]
    assert [link in wide for link in (OK, OTHER, BAD)] == [True, True, False]


async def test_mcp_narrows_too(gateway, upstream):
    upstream.returns(OK, OTHER, BAD)
    async with connected(gateway) as mcp:
        found = await call(mcp, "web_search", query="q", include_domains=["other.example"])
    assert [row["url"] for row in found["results"]] == [OTHER]


@pytest.mark.parametrize(
    ("vendor", "field", "value"),
    [
        ("tavily", "query", " "),
        ("tavily", "max_results", 21),
        ("tavily", "start_date", "soon"),
        ("tavily", "include_domains", ["not a domain"]),
        ("exa", "contents", {"text": {"maxCharacters": "many"}}),
        ("exa", "excludeDomains", ["a.example"] * 1201),
        ("brave", "freshness", "2026-13-01to2026-13-02"),
        ("searxng", "format", "csv"),
        ("firecrawl", "sources", [{"kind": "web"}]),
        ("perplexity", "search_after_date_filter", "2/30/2026"),
    ],
)
async def test_a_bad_request_names_its_field(gateway, upstream, vendor, field, value):
    response = await ask(gateway, vendor, **{field: value})
    assert (response.status_code, upstream.seen) == (422 if vendor == "brave" else 400, [])
    assert field in str(response.json()["detail" if vendor == "tavily" else "error"])


async def test_each_vendor_has_its_key_where_its_clients_put_it(start):
    gateway = await start(client("a"))
    for key, status in (("key-a", 200), ("wrong", 401)):
        body = {"query": "q", "api_key": key}
        assert (await gateway.post("/tavily//search", body)).status_code == status
        form = {"data": {"q": "q", "format": "json"}, "auth": ("user", key)}
        assert (await gateway.http.post("/searxng/", **form)).status_code == status
        headers = {"x-subscription-token": key}
        brave = await gateway.http.get("/brave/res/v1/news/search?q=q", headers=headers)
        assert brave.status_code == {401: 422}.get(status, status)


async def test_a_vendors_key_is_never_forwarded_to_serper(start, upstream):
    gateway = await start(
        upstreams=upstream_table("main", upstream.url, "forward_caller_key = true", key=None)
    )
    assert ((await ask(gateway, "tavily")).status_code, upstream.seen) == (401, [])


async def test_a_client_at_the_root_is_told_its_prefix(gateway, upstream):
    for request, prefix in (
        (gateway.post("/search", {"query": "q"}), "/tavily or /exa"),
        (gateway.post("/extract", {"urls": [OK]}), "/tavily"),
        (gateway.post("/contents", {"urls": [OK]}), "/exa"),
        (gateway.http.get("/res/v1/web/search?q=q"), "/brave"),
        (gateway.http.get("/search?q=q", headers={"x-subscription-token": "k"}), "/brave"),
        (gateway.http.get("/search?q=q&format=json"), "/searxng"),
    ):
        assert prefix in (await request).json()["detail"]["error"]
    assert upstream.seen == []
    assert "no such" in (await gateway.post("/tavily/crawl", {})).json()["detail"]["error"]
    assert (await gateway.post("/v2/crawl", {})).json()["success"] is False


async def test_pages_fail_one_by_one_and_each_counts(start, new_upstream):
    web = Web(await new_upstream())
    gateway = await start(client("a", "requests_per_day = 7"), reader=web.reader())
    web["ok/a"], web["ok/gone"] = html(), Answer(b"", 404)
    urls = [web.url(place) for place in ("ok/a", "bad/a", "ok/gone")]
    tavily = (await gateway.post("/tavily/extract", {"urls": urls}, "a")).json()
    assert [row["raw_content"] for row in tavily["results"]] == [PROSE.strip()]
    assert [row["url"] for row in tavily["failed_results"]] == urls[1:]
    exa = (
        await gateway.post("/exa/contents", {"ids": urls, "text": {"maxCharacters": 5}}, "a")
    ).json()
    assert [row["text"] for row in exa["results"]] == ["Foxes"]
    assert [each["status"] for each in exa["statuses"]] == ["success", "error", "error"]
    assert [page["outcome"] for page in gateway.last.pages] == [
        "ok",
        "policy_denied",
        "page_unreadable",
    ]
    assert (await gateway.post("/tavily/extract", {"urls": urls}, "a")).status_code == 429


async def test_a_slow_page_does_not_hold_an_exa_search(start, upstream, new_upstream, gate):
    web = Web(await new_upstream())
    gateway = await start(reader=web.reader("timeout_seconds = 300"))
    web["ok/a"] = html(gate=gate)
    upstream.returns(web.url("ok/a"))
    response = await ask(gateway, "exa", contents={"text": True, "livecrawlTimeout": 100})
    assert response.json()["results"][0]["text"] == "Snippet 1"
    assert response.headers["x-gateway-ignored"] == "contents"


async def test_the_host_chooses_the_protocol(start, site):
    assert main(["cert", str(site.folder / "tls"), "--for", "tavily,exa"]) == 0
    gateway, ca = await start(server=TLS), site.folder / "tls" / "ca.pem"
    for host, field in (("api.tavily.com", "response_time"), ("api.exa.ai", "requestId")):
        assert field in (await post_as(host, gateway, ca, "/search", {"query": "q"})).json()


async def test_openapi_is_valid_and_has_every_route(gateway):
    document = (await gateway.http.get("/openapi.json")).json()
    validate(document)
    assert set(document["paths"]) == {path for each in PROTOCOLS for path, _ in each.paths}
    assert '"maximum": 20' in json.dumps(document["paths"]["/tavily/search"])


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_mcp_command_relays_stdio(start, upstream, mode):
    gateway = await start(client("a"))
    upstream.returns(BAD, OK)

    def host(key):
        arguments, env = (
            ["-m", "gateway", "mcp", "--url", gateway.url],
            os.environ | {"SERPGATE_KEY": key},
        )
        return Client(
            StdioServerParameters(command=sys.executable, args=arguments, env=env), mode=mode
        )

    async def right():
        async with host("key-a") as mcp:
            assert len((await mcp.list_tools()).tools) == 5
            assert (await call(mcp, "web_search", query="q"))["total_results"] == 1
            assert (await call(mcp, "read_page", url=BAD)).startswith("policy_denied")

    async def wrong():
        async with host("wrong") as mcp:
            with pytest.raises(MCPError, match="SERPGATE_KEY"):
                await mcp.list_tools()

    await asyncio.gather(right(), wrong())
