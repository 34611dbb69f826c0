"""What the soak makes go wrong: upstreams, pages, the model, callers, files and databases."""

import asyncio
import gzip
import itertools
import os
import random
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.gateway import DENY, KEY, client, upstream_table
from tests.support.model import answer_table, plans, says
from tests.support.upstream import Answer, Drip, Raw, Reset, page
from tests.support.web import PROSE, html, pdf, redirect, served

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


WITH_PAGES = "pages"
"""A query with this word finds the soak's own web."""
_BOMB = gzip.compress(b"<p>" + b"a " * 50_000_000, 9)
_PLAIN_PAGES = {
    "ok/a": html(f'<p>{PROSE}<p hidden>tainted</p><a href="{BAD}">more</a>'),
    "ok/pdf": pdf("Foxes hunt at dusk."),
    "ok/broken": Answer(b"tainted", 500),
    "ok/reset": Reset(),
    "ok/torn": served(b"%PDF-1.4 torn", "application/pdf"),
    "ok/binary": served(random.Random(1).randbytes(5000), "text/html; charset=utf-16"),
}
_HOSTILE_PAGES = {
    "other/drip": Drip(),
    "other/deep": html("<div>" * 50_000 + PROSE),
    "other/wide": html(f"<table>{'<tr><td colspan=1000>a' * 20_000}</table>"),
    "other/bomb": served(_BOMB, "text/html", headers={"content-encoding": "gzip"}),
}


def build_web(web):
    for place, content in (_PLAIN_PAGES | _HOSTILE_PAGES).items():
        web[place] = content
    web["ok/loop"], web["ok/moved"] = redirect(web.url("ok/loop")), redirect(web.url("bad/a"))
    web["bad/a"] = html("tainted")


def any_page(web):
    if random.random() < 0.03:
        place = random.choice(list(_HOSTILE_PAGES))
    else:
        place = random.choice([*["ok/a"] * 6, *_PLAIN_PAGES, "ok/loop", "ok/moved"])
    return f"{web.url(place)}?{random.randrange(1000)}"


def model(seen):
    if random.random() < 0.2:
        return random.choice([Drip(), *_COMMON, says("Foxes", "length")])
    if "response_format" in seen.json:
        return plans(f"{WITH_PAGES} {random.random()}", WITH_PAGES)
    return says(f"They hunt [1][9], says [this]({BAD}).")


def subscribed_list(seen):
    """Each copy that can be taken denies bad.example."""
    whole = f"bad.example\nnew-{random.randrange(10**6)}.example\nother.invalid".encode()
    return random.choice([Answer(whole), Answer(whole), Answer(b""), Answer(b"<html>"), Reset()])


def answer(web, seen):
    roll = random.random()
    for share, faults in ((0.0005, _HUGE), (0.003, _SLOW), (0.05, _COMMON)):
        if roll < share:
            return random.choice(faults)
    if seen.path == "/resolve":
        return {"links": [random.choice((OK, BAD, link)) for link in seen.json["links"]]}
    if WITH_PAGES.encode() in seen.body:
        return page(*(any_page(web) for _ in range(3)), BAD)
    if isinstance(seen.json, list):
        return [_GOOD] * len(seen.json)
    return page(OK, f"{GOTO}{random.random()}") if roll > 0.98 else _GOOD


async def bad_caller(port):
    """One request that hangs up early, hangs up mid-body, or stalls until it is refused."""
    body = b'{"q": "abandoned %f"}' % random.random()
    head = b"POST %b HTTP/1.1\r\nhost: x\r\n" % random.choice((b"/search", b"/answer"))
    head += b"x-api-key: key-a\r\ncontent-length: %d\r\n\r\n"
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


def configure(site, urls, world):
    settings = (
        "max_retries = 1",
        "timeout_seconds = 1",
        "bench_seconds = 1",
        "cost_per_credit = 0.0003",
    )
    tables = [upstream_table(name, url, *settings) for name, url in zip("ab", urls, strict=True)]
    limits = "requests_per_day = 100_000_000", "requests_per_minute = 10_000_000"
    site.configure(
        '[routes]\ndefault = ["a", "b"]',
        'scholar = { fuse = ["a", "b"] }',
        "[teams.all]\nbudget_per_month = 100_000",
        client("a", 'team = "all"', *limits),
        answer_table(world.model, "deadline_seconds = 5", "cost_per_million_out = 7"),
        f'[history]\nurl = "{world.postgres.url}"',
        upstreams="".join(tables),
        server=f'{world.redis.setting}\nlog_level = "debug"',
        reader=world.web.reader("timeout_seconds = 2"),
        ttl=2,
    )


async def flip_files(site, urls, world):
    """Every policy that loads denies bad.example, so it must never be delivered."""
    site.write("policies/list.txt", "bad.example")
    policies = [
        *('include_domains = ["ok.example", "other.example"]', "["),
        *('exclude_lists = ["list.txt"]', "", f'exclude_lists = ["{world.lists.url}/list"]', DENY),
    ]
    for turn, policy in enumerate(itertools.cycle(policies)):
        await asyncio.sleep(0.7)
        site.write(site.policy, policy)
        if turn % 7 == 6:
            site.config.unlink()
        else:
            configure(site, urls[:: (-1) ** turn], world)


async def update_lists(site, world):
    site.write("policies/subscriber.toml", f'exclude_lists = ["{world.lists.url}/list"]')
    while True:
        command = sys.executable, "-m", "gateway", "lists", "--update", "--config", site.config
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True)
        assert b"Traceback" not in done.stderr, done.stderr
        await asyncio.sleep(4)


def children(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    with suppress(FileNotFoundError, ProcessLookupError):
        return [int(child) for task in tasks for child in task.read_text().split()]
    return []


async def kill_workers(pid, killed):
    while True:
        await asyncio.sleep(3)
        for child in children(pid)[:1]:
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
                killed.append(child)


async def upset_postgres(postgres):
    while True:
        for seconds, change in ((4, postgres.stop), (3, postgres.start)):
            await asyncio.sleep(seconds)
            await asyncio.to_thread(change)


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
