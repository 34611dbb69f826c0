"""`make soak`: the real gateway under every fault at once, then overload, then SIGTERM."""

import argparse
import asyncio
import os
import random
import signal
import statistics
import tempfile
import threading
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from pathlib import Path

import orjson
import uvloop
from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import ConnectError

from gateway.server import process
from tests.stress import faults
from tests.support import tripwire, until
from tests.support.gateway import KEY, Process, Site, client
from tests.support.redis import Redis
from tests.support.upstream import Answer, Upstream, page

CALLERS = 64
MAX_SECONDS = 900
HUNG_AFTER = timedelta(seconds=30)
FORBIDDEN = (KEY.encode(), b"key-a", b"tainted")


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
        self.statuses = Counter()

    async def upstream(self):
        upstream = await Upstream().start()
        self.stack.push_async_callback(upstream.stop)
        return upstream

    def site(self, upstream):
        return Site(Path(self.stack.enter_context(tempfile.TemporaryDirectory())), upstream.url)

    async def spawn(self, site, **options):
        self.gateway = await Process.start(site, "soak", **options)
        self.stack.push_async_callback(self.gateway.stop, signal.SIGKILL)

    async def search(self, path="/search", body=None):
        request = self.http.post(self.gateway.url + path).header("x-api-key", "key-a")
        response = await request.body_json(body or {"q": f"{random.random()}"}).build().send()
        text = bytes(await response.bytes())
        assert not any(secret in text for secret in (*FORBIDDEN, b"bad.example")), text
        assert response.status != 500, text
        assert response.status != 200 or faults.OK.encode() in text, text
        self.statuses[response.status] += 1
        return response.status

    async def any_search(self):
        roll = random.random()
        if roll < 0.3:
            await self.search(body={"q": f"popular {random.randrange(200)}"})
        elif roll < 0.32:
            await self.search(body=[{"q": f"{roll} {n}"} for n in range(5)])
        else:
            await self.search("/scholar" if roll < 0.4 else "/search")

    async def footprint(self):
        pid = self.gateway.process.pid
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6, files, await self.gateway.metric("tasks")

    async def under_faults(self, requests):
        upstreams, redis, audit = [await self.upstream() for _ in "ab"], Redis(), AuditReader()
        self.stack.push_async_callback(redis.stop)
        await redis.start()
        site, urls = self.site(upstreams[0]), [upstream.url for upstream in upstreams]
        server = f'{redis.setting}\nlog_level = "debug"'
        faults.configure(site, urls, server)
        await self.spawn(site, stdout=audit.inlet)
        os.close(audit.inlet)
        at_rest, samples, todo, abandoned = await self.footprint(), [], iter(range(requests)), []
        for upstream in upstreams:
            upstream.answers(faults.answer)

        async def caller():
            for number in todo:
                if number % 200 == 0:
                    abandoned.append(asyncio.create_task(faults.bad_caller(self.gateway.port)))
                if number % (requests // 40) == 0:
                    samples.append(await self.footprint())
                    for upstream in upstreams:
                        upstream.seen.clear()
                # The log pipe is left to fill early on, so that the rest shows the recovery.
                if number in (requests // 20, requests * 7 // 20):
                    audit.reading.clear() if number == requests // 20 else audit.reading.set()
                await self.any_search()

        chaos = asyncio.gather(faults.flip_files(site, urls, server), faults.upset_redis(redis))
        await asyncio.gather(*(caller() for _ in range(CALLERS)))
        chaos.cancel()
        with suppress(asyncio.CancelledError):
            await chaos
        await asyncio.gather(*abandoned)
        print(f"faults: statuses {dict(sorted(self.statuses.items()))}, {len(abandoned)} abandoned")
        assert self.statuses[200] > requests * 0.95

        await self.check_flat(at_rest, samples)
        dropped = int(await self.gateway.metric("audit_dropped_total"))
        reloads = [
            int(await self.gateway.metric("config_reloads_total", result=result))
            for result in ("applied", "refused")
        ]
        assert await self.gateway.stop() == 0
        audit.join()
        log = self.gateway.err.read_bytes()
        outages = log.count(b"Redis is away")
        print(f"faults: reloads applied and refused {reloads}, {outages} Redis outages")
        print(f"faults: {audit.lines:,} audit lines and {dropped:,} counted as dropped")
        assert all((*reloads, outages))
        assert audit.lines + dropped == requests + len(abandoned)
        assert not audit.leaks
        assert not any(secret in log for secret in (*FORBIDDEN, b'"critical"', b'"error":'))

    async def check_flat(self, at_rest, samples):
        for index, name in enumerate(("MB", "files", "tasks")):
            middle, last = (
                [sample[index] for sample in part] for part in (samples[10:30], samples[30:])
            )
            spans = (f"{min(part):.0f} to {max(part):.0f}" for part in (middle, last))
            print(f"faults: {name} in the middle half, then the last quarter: {', '.join(spans)}")
            # Oversized replies swing memory by tens of megabytes, but a leak would lift its floor.
            assert min(last) < max(middle) + 20

        async def back_at_rest():
            _, files, tasks = await self.footprint()
            return files <= at_rest[1] + 12 and tasks <= at_rest[2] + 4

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


async def main(requests):
    async with asyncio.timeout(MAX_SECONDS):
        for phase in (lambda soak: soak.under_faults(requests), Soak.overloaded, Soak.terminated):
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
