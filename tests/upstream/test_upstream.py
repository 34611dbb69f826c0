"""Upstreams that fail, and the transport's own traps, on real sockets."""

import asyncio
import gc
import gzip
import time
from types import FrameType

import pytest

from tests.support import reserved_port, until
from tests.support.gateway import KEY, upstream_table
from tests.support.upstream import Answer, Drip, Raw, Reset, page

OK = "https://ok.example/a"
LEAK = {"message": f"key {KEY} at https://bad.example/x"}
pytestmark = pytest.mark.usefixtures("quick_backoff")


@pytest.mark.parametrize(
    ("answer", "status", "code", "attempts"),
    [
        (Answer(LEAK, 401), 502, "upstream_auth", 1),
        (Answer(LEAK, 403), 502, "upstream_auth", 1),
        (Answer({"message": "Not enough credits"}, 400), 502, "upstream_credits", 1),
        (Answer(LEAK, 400), 400, "upstream_rejected", 1),
        (Answer(LEAK, 404), 502, "upstream_error", 1),
        (Answer(LEAK, 500), 502, "upstream_error", 1),
        (Answer(b"<html>", 502), 502, "upstream_error", 3),
        (Answer(LEAK, 503), 503, "upstream_error", 3),
        (Answer(LEAK, 504), 504, "upstream_error", 3),
        (Answer(LEAK, 429), 429, "upstream_rate_limited", 1),
        (Answer(LEAK, 429, {"retry-after": "0"}), 429, "upstream_rate_limited", 3),
        (Answer(LEAK, 429, {"retry-after": "1.5"}), 429, "upstream_rate_limited", 1),
        (Answer(LEAK, 429, {"retry-after": "\xff"}), 429, "upstream_rate_limited", 1),
        (Answer(LEAK, 429, {"x-ratelimit-reset": "1"}), 429, "upstream_rate_limited", 3),
        (Answer(b"<html>bad.example"), 502, "upstream_bad_reply", 1),
        (Answer(b""), 502, "upstream_bad_reply", 1),
        (Answer(LEAK), 502, "upstream_bad_reply", 1),
        (Answer({}), 502, "upstream_bad_reply", 1),
        (Answer([]), 502, "upstream_bad_reply", 1),
        (Answer("text"), 502, "upstream_bad_reply", 1),
        (Answer({"organic": {"link": OK}}), 502, "upstream_bad_reply", 1),
        (Answer(b"junk", headers={"content-encoding": "gzip"}), 502, "upstream_bad_reply", 1),
        (Raw(b"junk\r\n\r\n"), 502, "upstream_bad_reply", 1),
        (Raw(b"HTTP/1.1 200 X\r\ncontent-length: 99\r\n\r\n{"), 502, "upstream_bad_reply", 1),
        # Each of these may have been billed, so none is sent twice.
        (Reset(), 502, "upstream_error", 1),
        (Raw(b""), 502, "upstream_error", 1),
        (Answer(page(OK), delay=30), 504, "upstream_timeout", 1),
        (Drip(), 504, "upstream_timeout", 1),
    ],
)
async def test_each_failure_has_its_status_and_only_safe_ones_are_retried(
    start, upstream, answer, status, code, attempts
):
    gateway = await start(main=f"max_retries = 2\ntimeout_seconds = {0.5 if 'time' in code else 9}")
    upstream.answers(answer)
    response = await gateway.search()
    assert (response.status_code, response.json()["code"]) == (status, code)
    assert len(upstream.seen) == attempts
    assert KEY not in response.text
    assert "bad.example" not in response.text


async def test_retries_are_off_by_default(gateway, upstream):
    upstream.answers(Answer({}, 503), page(OK))
    assert (await gateway.search()).status_code == 503


async def test_a_retry_can_succeed(start, upstream):
    gateway = await start(main="max_retries = 3")
    upstream.answers(Answer({}, 503), Answer({}, 502), Answer({}, 504), page(OK))
    assert await gateway.links() == [OK]


async def test_a_failure_to_connect_is_retried(start):
    url = f"http://127.0.0.1:{reserved_port()}"
    gateway = await start(upstreams=upstream_table("main", url, "max_retries = 2"))
    assert (await gateway.search()).json()["code"] == "upstream_unreachable"
    assert gateway.last.attempts == 3


@pytest.mark.parametrize("hint", ["120", "Wed, 21 Oct 2099 07:28:00 GMT", "1.5"])
async def test_retry_after_reaches_the_caller_verbatim(start, upstream, hint):
    gateway = await start(main="max_retries = 2")
    upstream.answers(Answer({}, 429, {"retry-after": hint}))
    assert (await gateway.search()).headers["retry-after"] == hint
    assert len(upstream.seen) == 1


async def test_serpers_reset_time_becomes_a_retry_after(gateway, upstream):
    upstream.answers(Answer({}, 429, {"x-ratelimit-reset": int(time.time()) + 100}))
    assert 60 < int((await gateway.search()).headers["retry-after"]) <= 100


async def test_a_refused_key_names_its_variable(start, upstream, monkeypatch):
    monkeypatch.setenv("SERPER_API_KEY", f" {KEY}\n")
    gateway = await start(upstreams=upstream_table("main", upstream.url, key=None))
    upstream.answers(Answer({}, 403))
    assert "SERPER_API_KEY" in (await gateway.search()).json()["message"]
    assert upstream.seen[0].headers["x-api-key"] == KEY


async def test_a_key_echoed_in_a_success_is_scrubbed(gateway, upstream):
    upstream.answers(page(OK, searchParameters={"apiKey": KEY}))
    assert KEY not in (await gateway.search()).text


@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_a_redirect_is_never_followed(gateway, upstream, new_upstream, status):
    elsewhere = await new_upstream()
    upstream.answers(Answer({}, status, {"location": f"{elsewhere.url}/search"}))
    assert (await gateway.search()).status_code == 502
    assert elsewhere.seen == []


@pytest.mark.parametrize(("size", "status"), [(10_000_000, 200), (10_000_001, 502), (2**27, 502)])
async def test_a_reply_is_limited_once_inflated(gateway, upstream, size, status):
    body = gzip.compress(b'{"organic": []}'.ljust(size), 1)
    upstream.answers(Answer(body, headers={"content-encoding": "gzip"}))
    assert (await gateway.search()).status_code == status


async def test_a_batch_reply_of_the_wrong_length_is_a_502(gateway, upstream):
    upstream.answers([page(OK)])
    assert (await gateway.post("/search", [{"q": "a"}, {"q": "b"}])).status_code == 502


async def test_a_connection_that_the_upstream_closed_while_idle_is_not_used(gateway, upstream):
    for _ in range(5):
        assert await gateway.links() == [OK]
        upstream.hang_up()
        await until(lambda: not upstream.connections)
        await asyncio.sleep(0.05)
    assert len(upstream.seen) == 5


async def test_timed_out_calls_give_their_connections_back(start, upstream):
    gateway = await start(main="timeout_seconds = 0.5")
    upstream.answers(Drip())
    assert await gateway.statuses(120) == [504] * 120
    await until(lambda: not upstream.connections)
    upstream.returns(OK)
    assert await gateway.links() == [OK]


async def test_500_calls_can_be_in_flight_at_once(gateway, upstream, gate):
    upstream.answers(Answer(page(OK), gate=gate))
    searches = asyncio.create_task(gateway.statuses(500))
    await until(lambda: len(upstream.seen) == 500)
    gate.set()
    assert await searches == [200] * 500


async def test_https_proxy_is_obeyed_and_never_sees_the_key(start, upstream, monkeypatch):
    for name in ("HTTPS_PROXY", "https_proxy"):
        monkeypatch.setenv(name, upstream.url)
    upstream.answers(Answer({}, 403))
    gateway = await start(upstreams=upstream_table("main", "https://search.invalid"))
    assert (await gateway.search()).json()["code"] == "upstream_unreachable"
    (seen,) = upstream.seen
    assert (seen.method, seen.path) == ("CONNECT", "search.invalid:443")
    assert KEY not in str(seen)


async def test_a_full_gateway_sheds_and_recovers(start, upstream, gate):
    gateway = await start(server="max_in_flight = 3")
    upstream.answers(Answer(page(OK), gate=gate))
    held = asyncio.create_task(gateway.statuses(3))
    await until(lambda: len(upstream.seen) == 3)
    response = await gateway.search()
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert (await gateway.http.get("/healthz")).status_code == 200
    gate.set()
    assert await held == [200] * 3
    assert await gateway.links() == [OK]


@pytest.mark.parametrize("status", [429, 503])
async def test_a_key_echoed_in_retry_after_is_not_passed_on(gateway, upstream, status):
    upstream.answers(Answer({}, status, {"retry-after": f"blocked {KEY}"}))
    response = await gateway.search()
    assert (response.status_code, "retry-after" in response.headers) == (status, False)


@pytest.mark.parametrize("answer", [Answer(b"x" * 100), Answer({}, 400), Reset()])
async def test_a_failed_reply_is_freed_without_waiting_for_the_collector(start, upstream, answer):
    gateway = await start(ttl=60)
    upstream.answers(answer)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        responses = await asyncio.gather(gateway.search(), gateway.search())
        gc.collect()
        frames = [repr(garbage) for garbage in gc.garbage if isinstance(garbage, FrameType)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert all(response.is_error for response in responses)
    assert [frame for frame in frames if "gateway/upstream" in frame] == []


@pytest.mark.parametrize("echo", [r"ab\/cd\u002Bef-0123456789", "ab%2Fcd%2Bef-0123456789"])
async def test_a_key_echoed_with_escapes_is_scrubbed_and_never_cached(start, upstream, echo):
    table = upstream_table("main", upstream.url, key="ab/cd+ef-0123456789")
    gateway = await start(upstreams=table, ttl=60)
    upstream.answers(f'{{"organic": [{{"link": "{OK}", "title": "{echo}"}}]}}'.encode())
    for _ in ("miss", "hit"):
        assert (await gateway.search()).json()["organic"][0]["title"] == "[key]"


async def test_a_search_is_freed_without_waiting_for_the_collector(gateway):
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert (await gateway.search()).is_success
        gc.collect()
        kinds = {type(garbage).__module__ for garbage in gc.garbage}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert [kind for kind in kinds if str(kind).startswith("gateway.")] == []
