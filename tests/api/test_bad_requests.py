import asyncio

import pytest

from tests.support import reserved_port
from tests.support.gateway import client, upstream_table
from tests.support.upstream import Answer, page

HEAD = b"POST /search HTTP/1.1\r\nhost: localhost\r\n"


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"{", "JSON"),
        (b'\xef\xbb\xbf{"q": "a"}', "BOM"),
        (b'{"q": "\\ud800"}', "surrogate"),
        (b'{"q": "\xff"}', "UTF-8"),
        (b"[" * 5000, "JSON"),
        (b'{"q": "a", "x": ' + b"[" * 400 + b"]" * 400 + b"}", "nested more than 32 deep"),
        (b'"text"', "object"),
        (b"null", "object"),
        (b"", "q is missing"),
        (b'{"q": "  "}', "q is missing"),
        (b'{"q": 5}', "q must be a string"),
        (b'{"q": "a", "gl": ["us"]}', "gl must be a string"),
        (b'{"q": "a", "num": "ten"}', "num must be"),
        (b'{"q": "a", "num": true}', "num must be"),
        (b'{"q": "a", "page": 0}', "page must be"),
        (b'{"q": "a", "autocorrect": "maybe"}', "autocorrect must be"),
        (b'{"q": "a", "readPages": 11}', "10 or fewer"),
        (b'{"q": "a", "includeDomains": "a.org", "include_domains": "b.org"}', "both spellings"),
        (b'{"q": "a", "location": "' + b"x" * 8193 + b'"}', "longer than 8192"),
        (b"[]", "1 to 100"),
        (b"[" + b'{"q": "a"},' * 100 + b'{"q": "a"}]', "1 to 100"),
        (b'[{"q": "a"}, {}]', "[1].q is missing"),
        (b'[{"q": "a"}, 5]', "[1] must be"),
        (b'{"q": "' + b"x" * 490 + b'"}', "room for 480"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_body_is_a_400_that_names_the_cause(gateway, upstream, body, named):
    response = await gateway.http.post("/search", content=body)
    error = response.json()
    assert (response.status_code, error["statusCode"]) == (400, 400)
    assert set(error) == {"message", "statusCode", "code"}
    assert named in error["message"]
    assert upstream.seen == []


@pytest.mark.parametrize(
    ("target", "named"),
    [
        ("/search?q=%ff", "UTF-8"),
        ("/search?q=a" + "&b=" * 200, "more than 200 parameters"),
        ("/images?q=a&readPages=1", "works on /search"),
    ],
    ids=["encoding", "parameters", "pages"],
)
async def test_a_bad_query_string_is_a_400_that_names_the_cause(gateway, target, named):
    response = await gateway.http.get(target)
    assert (response.status_code, named in response.json()["message"]) == (400, True)


async def test_a_fault_of_the_gateways_own_is_a_500_that_holds_nothing_up(gateway, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gateway.gateway, "searcher", None)
        response = await gateway.search()
    assert (response.status_code, response.json()["code"]) == (500, "internal_error")
    assert "NoneType" not in response.text
    assert (gateway.gateway.slots.used, gateway.gateway.memory.used) == (0, 0)
    assert (await gateway.search()).status_code == 200


@pytest.mark.parametrize(("size", "status"), [(2**20, 200), (2**20 + 1, 413), (2**23, 413)])
async def test_the_body_limit_is_one_mebibyte(gateway, size, status):
    response = await gateway.http.post("/search", content=b'{"q": "a"}'.ljust(size))
    assert response.status_code == status


async def test_an_oversized_body_is_refused_before_or_while_it_arrives(gateway):
    assert (await gateway.raw(HEAD + b"content-length: 999999999\r\n\r\n"))[0] == 413
    chunks = (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 17
    assert (await gateway.raw(HEAD + b"transfer-encoding: chunked\r\n\r\n" + chunks))[0] == 413


async def test_each_stalled_body_is_a_408_and_no_other_request_is(start, upstream, monkeypatch):
    monkeypatch.setattr("gateway.api.body.BODY_SECONDS", 0.3)
    gateway = await start()
    upstream.answers(Answer(page("https://ok.example/"), delay=0.6))

    async def stall(delay):
        await asyncio.sleep(delay)
        status, error = await gateway.raw(HEAD + b"content-length: 10\r\n\r\n{")
        return status, error["code"]

    links, *stalled = await asyncio.gather(gateway.links(), stall(0), stall(0.1), stall(0.6))
    assert (links, stalled) == (["https://ok.example/"], [(408, "body_timeout")] * 3)


@pytest.mark.parametrize("path", ["/locations", "/search/x", "/SEARCH", "/metrics", "/%00"])
async def test_an_unknown_path_is_never_proxied(gateway, upstream, path):
    response = await gateway.post(path, {"q": "a"})
    assert (response.status_code, response.json()["code"]) == (404, "not_found")
    assert upstream.seen == []


async def test_another_method_is_a_405(gateway):
    response = await gateway.http.delete("/search")
    assert (response.status_code, response.headers["allow"]) == (405, "GET, POST")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "rebound.example"}, 403),
        ({"host": "localhost.rebound.example:80"}, 403),
        ({"origin": "https://page.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "localhost:8080"}, 200),
        ({"host": "[::1]:8080"}, 200),
        ({"host": "google.serper.dev"}, 200),
        ({"sec-fetch-site": "none"}, 200),
    ],
)
async def test_with_no_clients_a_web_page_cannot_search(gateway, headers, status):
    assert (await gateway.search(headers=headers)).status_code == status


@pytest.mark.parametrize("tables", [[], [client("a")]])
async def test_a_gateway_that_is_its_own_upstream_answers_508(site, start, tables):
    port = reserved_port()
    site.configure(*tables, upstreams=upstream_table("main", f"http://127.0.0.1:{port}"), ttl=60)
    site.write(site.config, site.config.read_text().replace("127.0.0.1:0", f"127.0.0.1:{port}", 1))
    response = await (await start()).search(client="a")
    assert (response.status_code, response.json()["code"]) == (508, "loop_detected")


async def test_one_gateway_may_stand_behind_another(start):
    inner = await start()
    outer = await start(upstreams=upstream_table("main", inner.url))
    assert await outer.links() == ["https://ok.example/a"]
