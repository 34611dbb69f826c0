"""No request or reply holds the event loop. Work is counted, since a busy machine skews a clock."""

import asyncio
import json
import sys

import pytest

from gateway.core import turns
from tests.support.gateway import upstream_table
from tests.support.policies import filtered, policy
from tests.support.sockets import status_of
from tests.support.upstream import page

OK = "https://ok.example/a"
ALLOW = 'include_domains = ["ok.example"]'
MOST_CALLS = 150_000
"""Of functions, between two passes of the loop. About 50 ms of work."""


class Calls:
    """Counts calls of functions on this thread."""

    def __enter__(self):
        self.count = 0
        sys.setprofile(self._note)
        return self

    def __exit__(self, *_):
        sys.setprofile(None)

    def _note(self, frame, event, argument):
        self.count += event in ("call", "c_call")


async def longest_hold(work):
    """Its result, and the most calls that were made while the loop was held."""
    task, longest = asyncio.ensure_future(work), 0
    with Calls() as calls:
        while not task.done():
            calls.count = 0
            await asyncio.sleep(0)
            longest = max(longest, calls.count)
    return await task, longest


def nested(depth, value):
    for _ in range(depth):
        value = {"next": value}
    return value


def test_the_walk_costs_no_more_for_being_deep():
    def cost(depth):
        reply = {"block": nested(depth, [{"link": OK} for _ in range(2000)])}
        with Calls() as calls:
            assert str(filtered(reply, policy(allow=["ok.example"])).reply).count(OK) == 2000
        return calls.count

    assert cost(28) < 1.2 * cost(1)


REPLIES = {
    "deep": {"organic": [], "block": nested(28, [{"link": OK}] * 10_000)},
    "numbers": {"organic": [0] * 100_000},
    "hosts": page(*(f"https://bücher{n}.example/" for n in range(4000))),
    "one row": {"organic": [{"link": OK, **{f"name{n}": "a://b" for n in range(50_000)}}]},
    "opaque": page(*(f"https://www.google.com/goto?url=CAES{n}" for n in range(4000))),
}


@pytest.mark.parametrize("name", REPLIES)
async def test_a_large_reply_is_filtered_in_turns(start, upstream, name):
    gateway, reply = await start(policy=ALLOW), json.dumps(REPLIES[name]).encode()
    upstream.answers(lambda seen: reply if seen.path == "/search" else {"links": []})
    response, longest = await longest_hold(gateway.search())
    assert (response.status_code, longest < MOST_CALLS) == (200, True)


async def test_large_replies_are_translated_and_fused_in_turns(start, upstream):
    tables = "".join(upstream_table(name, upstream.url, 'provider = "exa"') for name in "ab")
    gateway = await start('[routes]\ndefault = { fuse = ["a", "b"] }', upstreams=tables)
    rows = [{"url": f"{OK}{n}", "title": "<b>t</b>"} for n in range(10_000)]
    upstream.answers(json.dumps({"results": rows}).encode())
    links, longest = await longest_hold(gateway.links())
    assert (len(links), longest < MOST_CALLS) == (10, True)


async def test_a_body_in_one_byte_chunks_is_read_in_turns(gateway, sockets):
    head = b"POST /search HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n"
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in b'{"q": "a"}'.ljust(30_000))
    reader = await sockets.send(gateway.port, head + chunks + b"0\r\n\r\n")
    status, longest = await longest_hold(status_of(reader))
    assert (status, longest < MOST_CALLS) == (200, True)


async def test_a_reply_of_too_many_values_is_a_502(gateway, upstream):
    upstream.answers(b'{"organic": [' + b"0," * 1_500_000 + b"0]}")
    error = (await gateway.search()).json()
    assert (error["statusCode"], "250,000 values" in error["message"]) == (502, True)


async def test_a_job_that_is_cancelled_is_unwound():
    unwound = []

    def endless():
        try:
            while True:
                turns.pause()
        finally:
            unwound.append(True)

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(turns.in_turns(endless, turns.SMALL_BYTES), 0.2)
    assert unwound


async def test_a_large_reply_is_reported_on_in_turns(start, upstream):
    gateway = await start(policy=f'{ALLOW}\nmode = "report"')
    upstream.answers(json.dumps(REPLIES["numbers"]).encode())
    response, longest = await longest_hold(gateway.search())
    assert (response.status_code, gateway.last.would_remove) == (200, 100_000)
    assert longest < MOST_CALLS
