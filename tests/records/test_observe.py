"""The audit log, metrics and the admin listener."""

import asyncio
import os
import select
import sqlite3

import pytest

from gateway.records import output
from gateway.records.logs import describe_error
from gateway.records.output import LineWriter
from tests.support import until
from tests.support.gateway import DENY, KEY, client, upstream_table
from tests.support.upstream import Answer, Raw, Reset, page

OK, BAD = "https://ok.example/a", "https://bad.example/a"


async def test_each_request_has_one_audit_line(site, spawn, upstream):
    site.configure(client("a"), ttl=60)
    gateway = await spawn()
    upstream.returns(OK, BAD, BAD)
    responses = [await gateway.search(client=name) for name in ("a", "a", "nobody")]
    version = (await gateway.ready())["config_version"]
    await gateway.stop()

    miss, hit, refused = lines = gateway.audit()
    assert [line["request_id"] for line in lines] == [r.headers["x-request-id"] for r in responses]
    assert miss.pop("duration_ms") >= miss.pop("upstream_ms") > 0
    assert miss.pop("time").endswith("Z")
    assert miss == {
        "request_id": miss["request_id"],
        "client": "a",
        "endpoint": "search",
        "policy": "default",
        "config_version": version,
        "status": 200,
        "code": None,
        "upstream": "main",
        "attempts": 1,
        "cache": "miss",
        "counted": 1,
        "credits": 1,
        "cost": 0,
        "delivered": 1,
        "filtered": 2,
        "unresolved": 0,
        "refused": [{"host": "bad.example", "rule": "denied by bad.example (default.toml:1)"}],
    }
    assert (hit["cache"], hit["credits"], hit["attempts"]) == ("hit", 0, 0)
    assert (refused["client"], refused["status"], refused["code"]) == (None, 403, "unauthorized")


async def test_a_logged_query_stays_on_its_line(site, spawn):
    site.configure(server="log_queries = true")
    gateway, query = await spawn(), 'one\n{"forged": true}'
    await gateway.search(query)
    await gateway.stop()
    assert [line["query"] for line in gateway.audit()] == [query]


async def test_canaries_reach_no_log_metric_or_error_at_debug_level(site, spawn, upstream):
    url = upstream.url.replace("//", "//user:canary-password@")
    table = upstream_table("main", url, "max_retries = 1", "timeout_seconds = 1")
    site.configure(client("canary"), upstreams=table, server='log_level = "debug"')
    gateway, echo = await spawn(), {"message": f"{KEY} is bad"}
    answers = [Answer(echo, status) for status in (200, 302, 400, 403, 429, 500, 503)]
    shown = []
    for answer in [*answers, Reset(), Raw(KEY.encode()), Answer({}, delay=5), page(OK)]:
        upstream.answers(answer)
        response = await gateway.http.get("/search?q=canary-query&apiKey=key-canary")
        shown.append(response.text if response.is_error else "")
    for target in ("/canary-query?apiKey=key-canary", "/search?q=canary-query&apiKey=key-canary2"):
        shown.append((await gateway.http.get(target)).text)
    await gateway.raw(b"GET /search?apiKey=key-canary canary-query\r\n\r\n")
    site.write(site.config, site.config.read_text().replace("api_key =", "api_key_env ="))
    await until(lambda: gateway.metric("config_stale"))
    for path in ("/metrics", "/readyz?deep=true", "/api/status"):
        shown.append((await gateway.admin(path)).text)
    await gateway.stop()

    everything = "".join([*shown, gateway.out.read_text(), gateway.err.read_text()])
    assert f"calling main at {upstream.url}" in everything
    for canary in (KEY, "key-canary", "canary-query", "canary-password"):
        assert canary not in everything


async def test_a_stuck_log_reader_does_not_stall_searches(spawn, stack):
    reader, writer = os.pipe()
    stack.callback(os.close, reader)
    gateway = await spawn(stdout=writer)
    os.close(writer)
    for _ in range(8):
        assert await gateway.statuses(100) == [200] * 100


async def test_every_line_is_written_or_counted_as_dropped(monkeypatch):
    monkeypatch.setattr(output, "MAX_BACKLOG_BYTES", 100_000)
    reader, descriptor = os.pipe()
    writer = LineWriter(descriptor)
    for _ in range(5000):
        writer.write(b"x" * 199 + b"\n")
    with os.fdopen(reader, "rb") as pipe:
        reading = asyncio.create_task(asyncio.to_thread(pipe.read))
        lost = await asyncio.to_thread(writer.close)
        os.close(descriptor)
        assert 0 < lost == 5000 - len((await reading).splitlines())


async def test_metrics_count_traffic_under_labels_that_callers_cannot_invent(start, upstream):
    gateway = await start(ttl=60)
    upstream.returns(OK, BAD)
    for n in range(3):
        await gateway.search()
        await gateway.http.get(f"/made-up-{n}")
    assert await gateway.metric("requests_total", endpoint="search", status="200") == 3
    assert await gateway.metric("requests_total", endpoint="unknown", status="404") == 3
    assert await gateway.metric("request_duration_seconds_count", endpoint="search") == 3
    assert await gateway.metric("results_total", outcome="filtered") == 3
    assert await gateway.metric("cache_requests_total", result="hit") == 2
    assert await gateway.metric("credits_spent_total", upstream="main") == 1
    assert await gateway.metric("upstream_attempts_total", outcome="ok") == 1
    text = (await gateway.admin("/metrics")).text
    assert "made-up" not in text
    assert "bad.example" not in text


async def test_a_deep_readiness_check_spends_nothing(gateway, upstream):
    report = await gateway.ready(deep="true")
    assert (report["upstreams"], report["redis"]) == ({"main": {"state": "ok"}}, "off")
    assert upstream.seen == []


@pytest.mark.parametrize("path", ["/metrics", "/", "/api/status"])
async def test_the_admin_key_is_its_own(site, start, path):
    site.write("admin.key", "admin-secret")
    gateway = await start(client("a"), server='admin_key_file = "admin.key"', policy=DENY)

    async def status(**options):
        return (await gateway.admin(path, **options)).status_code

    assert await status() == 401
    assert await status(headers={"x-api-key": "key-a"}) == 401
    assert await status(headers={"authorization": "Basic %%%é".encode()[:-2]}) == 401
    assert await status(headers={"authorization": "Bearer admin-secret"}) == 200
    assert await status(auth=("anyone", "admin-secret")) == 200
    assert (await gateway.search(headers={"x-api-key": "admin-secret"})).status_code == 403


@pytest.mark.parametrize("header", [{"host": "rebound.example"}, {"origin": "https://a.example"}])
async def test_a_web_page_cannot_read_the_admin_listener(gateway, header):
    assert (await gateway.admin("/metrics", headers=header)).status_code == 403


async def test_no_query_of_a_batch_can_hide_from_the_log(site, spawn):
    site.configure(server="log_queries = true")
    site.write(site.policy, "allow_all = true")
    gateway, queries = await spawn(), ["x" * 8000 + "end", "y" * 3000, "hidden"]
    await gateway.post("/search", [{"q": query} for query in queries])
    await gateway.stop()
    assert gateway.audit()[0]["query"].split("\n") == queries


async def test_a_log_that_would_block_is_waited_for_and_a_closed_one_is_counted():
    reader, descriptor = os.pipe()
    os.set_blocking(descriptor, False)
    writer, line = LineWriter(descriptor), b"x" * 199 + b"\n"
    for _ in range(1000):
        writer.write(line)
    with os.fdopen(reader, "rb") as pipe:
        await until(lambda: not select.select([], [descriptor], [], 0)[1])
        assert await asyncio.to_thread(pipe.read, 200_000) == line * 1000
    writer.write(line)
    assert await asyncio.to_thread(writer.close) == 1
    os.close(descriptor)


async def test_an_unexpected_exception_is_logged_with_its_place_and_cause(
    start, monkeypatch, caplog
):
    async def fail(context, queries):
        try:
            sqlite3.connect(":memory:", wait=5)
        except TypeError as error:
            words = f"cannot take {queries[0].text} or {context.key}, {KEY}, 'a page' at http://a/b"
            raise ValueError(words) from error

    gateway = await start(client("canary"))
    monkeypatch.setattr(gateway.gateway.searcher, "search", fail)
    assert (await gateway.search("privé\nplans", "canary")).status_code == 500
    (record,) = (each for each in caplog.records if each.exc_info)
    logged = describe_error(record.exc_info[1], record.private)
    assert logged.startswith("ValueError: cannot take […]\n[…] or […]-[…], […] […] at […] at ")
    assert "protocols/serper.py:" in logged
    assert "caused by TypeError: Connection() got an unexpected keyword argument `wait`" in logged
