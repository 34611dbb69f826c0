"""Everything that the soak makes go wrong: upstreams, callers and the operator's files."""

import asyncio
import gzip
import itertools
import random
from contextlib import suppress

from tests.support.gateway import DENY, KEY, client, upstream_table
from tests.support.upstream import Answer, Drip, Raw, Reset, page

OK, BAD = "https://ok.example/a", "https://bad.example/tainted"
GOTO = "https://www.google.com/goto?url=CAES"
ECHO = {"message": f"{KEY} tainted {BAD}"}
_TAINTED = {"link": BAD, "snippet": "tainted"}
_GOOD = page(OK, BAD, f"https://www.google.com/url?q={BAD}", answerBox=_TAINTED, echo={"k": KEY})
_COMMON = [
    Reset(),
    Raw(b"junk\r\n\r\n"),
    Raw(b"HTTP/1.1 200 X\r\ncontent-length: 99\r\n\r\n{"),
    Answer(b"<html>tainted"),
    Answer(ECHO),
    Answer({"organic": _TAINTED}),
    Answer({"message": f"{KEY} {BAD}"}, 400),
    Answer(ECHO, 403),
    Answer(ECHO, 429, {"retry-after": "0"}),
    Answer(ECHO, 500),
    Answer(ECHO, 503),
    Answer(ECHO, 302, {"location": "/tainted"}),
]
_SLOW = [Drip(), Answer(_GOOD, delay=3)]
_HUGE = [
    Answer(b" " * 11_000_000),
    Answer(gzip.compress(b" " * 200_000_000, 9), headers={"content-encoding": "gzip"}),
]


def answer(seen):
    roll = random.random()
    for share, faults in ((0.0005, _HUGE), (0.003, _SLOW), (0.05, _COMMON)):
        if roll < share:
            return random.choice(faults)
    if seen.path == "/resolve":
        return {"links": [random.choice((OK, BAD, link)) for link in seen.json["links"]]}
    if isinstance(seen.json, list):
        return [_GOOD] * len(seen.json)
    return page(OK, f"{GOTO}{random.random()}") if roll > 0.98 else _GOOD


async def bad_caller(port):
    """One request that hangs up early, hangs up mid-body, or stalls until it is refused."""
    body = b'{"q": "abandoned %f"}' % random.random()
    head = b"POST /search HTTP/1.1\r\nhost: x\r\nx-api-key: key-a\r\ncontent-length: %d\r\n\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    manner = random.choice(("early", "mid-body", "stalled"))
    writer.write(head % len(body) + (body if manner == "early" else body[:5]))
    if manner == "stalled":
        assert b" 408 " in await asyncio.wait_for(reader.read(), 60)
    else:
        writer.write_eof()
        with suppress(ConnectionError):
            await asyncio.wait_for(reader.read(), 60)
    writer.close()


def configure(site, urls, server):
    tables = [
        upstream_table(name, url, "max_retries = 1", "timeout_seconds = 1", "bench_seconds = 1")
        for name, url in zip("ab", urls, strict=True)
    ]
    routes = '[routes]\ndefault = ["a", "b"]\nscholar = { fuse = ["a", "b"] }'
    limits = client("a", "requests_per_day = 100_000_000", "requests_per_minute = 10_000_000")
    site.configure(routes, limits, upstreams="".join(tables), server=server, ttl=2)


async def flip_files(site, urls, server):
    """Every policy that loads denies bad.example, so it must never be delivered."""
    site.write("policies/list.txt", "bad.example")
    policies = ['include_domains = ["ok.example"]', "[", 'exclude_lists = ["list.txt"]', "", DENY]
    for turn, policy in enumerate(itertools.cycle(policies)):
        await asyncio.sleep(0.7)
        site.write(site.policy, policy)
        if turn % 7 == 6:
            site.config.unlink()
        else:
            configure(site, urls[:: (-1) ** turn], server)


async def upset_redis(redis):
    while True:
        await asyncio.sleep(3)
        await redis.stop()
        await asyncio.sleep(1)
        await redis.start()
        await asyncio.sleep(3)
        redis.freeze()
        await asyncio.sleep(1)
        redis.thaw()
