"""`make soak`: the gateway under every fault at once, then a full disk, overload and SIGTERM."""

import argparse
import asyncio
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import orjson
import uvloop
from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import ConnectError

from gateway.server import process
from tests.stress import faults, traffic
from tests.support import tripwire, until
from tests.support.gateway import KEY, Process, Site, client
from tests.support.postgres import PASSWORD, Postgres
from tests.support.redis import Redis
from tests.support.upstream import Answer, Upstream, page
from tests.support.web import Web

CALLERS = 64
_STARTED = time.time()
MAX_SECONDS = 1500
HUNG_AFTER = timedelta(seconds=30)
FORBIDDEN = (KEY.encode(), PASSWORD.encode(), b"key-a", b"tainted")


class AuditReader(threading.Thread):
    """Counts audit lines from a pipe, and can leave the pipe to fill."""

    def __init__(self):
        super().__init__(daemon=True)
        self.pipe, self.inlet = os.pipe()
        self.reading, self.lines, self.leaks = threading.Event(), 0, 0
        self.reading.set()
        self.start()

    def run(self):
        with os.fdopen(self.pipe, "rb") as pipe:
            for line in pipe:
                self.reading.wait()
                self.lines += "request_id" in orjson.loads(line)
                self.leaks += any(secret in line for secret in FORBIDDEN)


class Soak:
    def __init__(self, stack):
        self.stack = stack
        self.http = (
            ClientBuilder().timeout(HUNG_AFTER).pool_idle_timeout(timedelta(seconds=2)).build()
        )
        self.statuses, self.kinds, self.ids = Counter(), Counter(), set()

    async def upstream(self):
        upstream = await Upstream().start()
        self.stack.push_async_callback(upstream.stop)
        return upstream

    def site(self, upstream):
        return Site(Path(self.stack.enter_context(tempfile.TemporaryDirectory())), upstream.url)

    async def spawn(self, site, **options):
        self.gateway = await Process.start(site, "soak", **options)
        self.stack.push_async_callback(self.gateway.stop, signal.SIGKILL)

    async def search(self):
        return await self.send("search", "/search", {"q": f"{random.random()}"})

    async def send(self, kind, path, body):
        request = self.http.request("POST" if body else "GET", self.gateway.url + path)
        request = request.headers({"x-api-key": "key-a", "accept": "*/*"})
        response = await (request.body_json(body) if body else request).build().send()
        text, status = bytes(await response.bytes()), response.status
        assert not any(secret in text for secret in (*FORBIDDEN, b"bad.example")), text
        assert b"the gateway failed" not in text, (path, text)
        # Firecrawl's own status for a page that cannot be read.
        assert status != 500 or path == "/v2/scrape", text
        failed = status != 200 or b'"isError":true' in text or b"event: error" in text
        assert failed or kind != "search" or faults.OK.encode() in text, text
        self.statuses[status] += 1
        self.kinds[kind, "failed" if failed else "ok"] += 1
        self.ids.add(response.get_header("x-request-id"))
        return status

    async def footprint(self):
        pid = self.gateway.process.pid
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
        megabytes = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
        return megabytes, files, await self.gateway.metric("tasks"), len(faults.children(pid))

    async def world(self):
        """All that the gateway depends on, besides its upstreams."""
        world = SimpleNamespace(redis=Redis(), postgres=self.stack.enter_context(Postgres()))
        self.stack.push_async_callback(world.redis.stop)
        await world.redis.start()
        world.postgres.renew()
        world.web, world.model, world.lists = (
            Web(await self.upstream()),
            await self.upstream(),
            await self.upstream(),
        )
        faults.build_web(world.web)
        world.model.answers(faults.model)
        world.lists.answers(Answer(b"bad.example\na.invalid\nb.invalid"), faults.subscribed_list)
        return world

    async def under_faults(self, requests):
        upstreams, audit, world = (
            [await self.upstream() for _ in "ab"],
            AuditReader(),
            await self.world(),
        )
        site, urls = self.site(upstreams[0]), [upstream.url for upstream in upstreams]
        faults.configure(site, urls, world)
        await self.spawn(site, stdout=audit.inlet)
        os.close(audit.inlet)
        at_rest, samples, todo = await self.footprint(), [], iter(range(requests))
        abandoned, killed = [], []
        for upstream in upstreams:
            upstream.answers(partial(faults.answer, world.web))

        async def caller():
            for number in todo:
                if number % 200 == 0:
                    abandoned.append(asyncio.create_task(faults.bad_caller(self.gateway.port)))
                if number % (requests // 40) == 0:
                    samples.append(await self.footprint())
                    assert "bad" not in world.web.sites
                    for server in (*upstreams, world.web.server, world.model):
                        server.seen.clear()
                # The log pipe is left to fill early on, so that the rest shows the recovery.
                if number in (requests // 20, requests * 7 // 20):
                    audit.reading.clear() if number == requests // 20 else audit.reading.set()
                await self.send(*traffic.any_request(world.web))

        chaos = asyncio.gather(
            faults.flip_files(site, urls, world),
            faults.update_lists(site, world),
            faults.kill_workers(self.gateway.process.pid, killed),
            faults.upset_redis(world.redis),
            faults.upset_postgres(world.postgres),
        )
        await asyncio.gather(*(caller() for _ in range(CALLERS)))
        chaos.cancel()
        with suppress(asyncio.CancelledError):
            await chaos
        await asyncio.gather(*abandoned)
        print(f"faults: statuses {dict(sorted(self.statuses.items()))}, {len(abandoned)} abandoned")
        print(f"faults: {dict(sorted(self.kinds.items()))}")
        assert self.kinds["search", "failed"] < self.kinds["search", "ok"] * 0.05
        assert all(self.kinds[kind, "ok"] for kind in ("read", "answer", "limit"))

        await self.check_flat(at_rest, samples)
        await asyncio.to_thread(world.postgres.start)
        faults.configure(site, urls, world)
        await self.check_accounts(site, requests + len(abandoned))
        dropped = int(await self.gateway.metric("audit_dropped_total"))
        reloads = [
            int(await self.gateway.metric("config_reloads_total", result=result))
            for result in ("applied", "refused")
        ]
        assert await self.gateway.stop() == 0
        audit.join()
        log = self.gateway.err.read_bytes()
        upsets = log.count(b"Redis is away"), log.count(b"PostgreSQL cannot"), len(killed)
        print(f"faults: reloads applied and refused {reloads}")
        print("faults: {} outages of Redis and {} of PostgreSQL; {} workers killed".format(*upsets))
        print(f"faults: {audit.lines:,} audit lines and {dropped:,} counted as dropped")
        assert all((*reloads, *upsets))
        assert audit.lines + dropped == requests + len(abandoned)
        assert not audit.leaks
        assert not any(secret in log for secret in (*FORBIDDEN, b'"critical"', b'"error":')), log[
            -3000:
        ]

    async def written(self):
        async def nothing_waits():
            await asyncio.sleep(1)
            return not await self.gateway.metric("history_waiting_bytes")

        await until(nothing_waits, 60)

    async def check_accounts(self, site, requests):
        """The history, the limit and the budget are kept apart, and must agree."""
        await self.written()
        ids = [entry["request_id"] for entry in await command(site, "history")]
        assert len(ids) == len(set(ids)) == requests, (len(ids), requests)
        assert self.ids <= set(ids)
        (usage,) = await command(site, "usage")
        live = (await self.gateway.admin("/api/overview")).json()
        counted, spent = live["clients"][0]["today"], live["teams"][0]["spent"]
        print(
            f"faults: the history has all {requests:,}; {usage}; counted {counted}, spent {spent}"
        )
        assert (usage["requests"], usage["cost"]) == (counted, spent) or _day_has_changed()

    async def on_a_full_disk(self):
        """Its state is on a small disk that only it can see."""
        upstream = await self.upstream()
        site = self.site(upstream)
        site.configure(client("a"))
        (state := site.folder / "state").mkdir()
        mount = f'mount -t tmpfs -o size=20m tmpfs {state} && exec "$@"'
        await self.spawn(
            site, under=("unshare", "--map-root-user", "--mount", "sh", "-c", mount, "-")
        )
        filler = Path(f"/proc/{self.gateway.process.pid}/root{state}/filler")
        await self.search()
        with suppress(OSError):
            filler.write_bytes(bytes(20 * 1024 * 1024))
        for _ in range(30):
            await asyncio.gather(*(self.search() for _ in range(CALLERS)), asyncio.sleep(0.05))
        fault = (await self.gateway.ready())["history_fault"]
        filler.unlink()
        await self.written()
        (today,) = (await self.gateway.admin("/api/overview")).json()["past"]["days"]
        print(f"full disk: {dict(self.statuses)} answered, {today['requests']} stored; {fault}")
        assert self.statuses == {200: today["requests"]} or _day_has_changed()
        assert "history_fault" not in await self.gateway.ready()

    async def check_flat(self, at_rest, samples):
        for index, name in enumerate(("MB", "files", "tasks", "processes")):
            middle, last = (
                [sample[index] for sample in part] for part in (samples[10:30], samples[30:])
            )
            spans = (f"{min(part):.0f} to {max(part):.0f}" for part in (middle, last))
            print(f"faults: {name} in the middle half, then the last quarter: {', '.join(spans)}")
            # Oversized replies swing memory by tens of megabytes, but a leak would lift its floor.
            assert min(last) < max(middle) + (20 if name != "processes" else 2)

        async def back_at_rest():
            _, files, tasks, workers = await self.footprint()
            # Each worker has its pipes, and MCP's server its tasks.
            return workers <= 4 and files <= at_rest[1] + 24 and tasks <= at_rest[2] + 6

        await until(back_at_rest, 40)
        print(f"faults: at rest before {at_rest}, after {await self.footprint()}")

    async def overloaded(self, capacity=200, seconds=4):
        """It can hold `capacity` one-second searches, and is offered ten times that each second."""
        upstream = await self.upstream()
        upstream.answers(Answer(page(faults.OK), delay=1))
        site = self.site(upstream)
        site.configure(client("a"), server=f"max_in_flight = {capacity}")
        await self.spawn(site)

        async def timed(delay):
            await asyncio.sleep(delay)
            started = time.monotonic()
            return await self.search(), time.monotonic() - started

        offered = capacity * 10 * seconds
        results = await asyncio.gather(*(timed(n * seconds / offered) for n in range(offered)))
        shed = sorted(took for status, took in results if status == 503)
        served = self.statuses[200]
        median, slowest = statistics.median(shed) * 1000, shed[-1] * 1000
        print(f"overload: {served} served, {len(shed)} shed in {median:.1f} ms (max {slowest:.0f})")
        assert served + len(shed) == offered
        assert served >= capacity
        assert await asyncio.gather(*(self.search() for _ in range(capacity))) == [200] * capacity

    async def terminated(self):
        upstream = await self.upstream()
        upstream.answers(lambda seen: Answer(page(faults.OK), delay=random.random() / 5))
        site = self.site(upstream)
        site.configure(client("a"))
        await self.spawn(site)

        async def caller():
            try:
                while True:
                    await self.search()
            except ConnectError as error:
                return "client error (Connect)" in str(error.details)

        callers = asyncio.gather(*(caller() for _ in range(200)))
        await until(lambda: self.statuses.total() > 2000, 60)
        assert await self.gateway.stop() == 0
        cut = (await callers).count(False)
        print(f"SIGTERM: {len(upstream.seen)} accepted, {dict(self.statuses)} answered, {cut} cut")
        assert self.statuses == {200: len(upstream.seen)} == {200: len(self.gateway.audit())}
        assert not cut


async def command(site, name):
    arguments = [sys.executable, "-m", "gateway", name, "--json", "--config", site.config]
    return orjson.loads(await asyncio.to_thread(subprocess.check_output, arguments))


def _day_has_changed():
    return time.time() // 86_400 != _STARTED // 86_400


async def main(requests):
    async with asyncio.timeout(MAX_SECONDS):
        for phase in (
            partial(Soak.under_faults, requests=requests),
            Soak.on_a_full_disk,
            Soak.overloaded,
            Soak.terminated,
        ):
            async with AsyncExitStack() as stack:
                await phase(Soak(stack))
    assert not tripwire.attempts
    print("The soak held.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=200_000)
    random.seed(1)
    tripwire.arm()
    process.tune()
    uvloop.run(main(parser.parse_args().requests))
