"""What the history costs to write, and to read once it is large."""

import json
import re
import signal
import sqlite3
import statistics
import subprocess
import time
from contextlib import closing
from itertools import cycle, islice

import orjson

from benchmarks import replies
from benchmarks.rig import BIN, SERVER_CORE, finish, free_port, pinned
from gateway.config.files import Files
from gateway.config.loader import Loader
from gateway.core.endpoints import SEARCH
from gateway.core.errors import GatewayError
from gateway.history.batch import BatchBuilder
from gateway.history.database import Database
from gateway.history.store import store, tidy
from gateway.policy.filter import filter_reply
from gateway.records.audit import audit_line
from gateway.request import new_id
from gateway.steps import Attempt, Step
from tests.support.requests import ended_request

MILLION = 1_000_000
WEEK = 7 * 86_400
LARGE = "[history]\nmax_megabytes = 10_000\nkeep_days = 100"
DRAFT = 'exclude_tlds = ["io"]\nexclude_paths = ["site1.org/resola"]'
LOOK_UPS = {
    "an id that is absent": "id=0123456789abcdef",
    "a host in one request": "host=once.example",
    "a host in one of 1,000": "host=rare.example",
    "a client": "client=c7",
    "an outcome of one in 1,000": "outcome=upstream_error",
    "a time": "until=3d",
}


def rows(rig):
    yield from _writing(rig)
    admin = free_port()
    site = rig.site(f"{rig.table('main')}{LARGE}", clients=20, admin=admin)
    _fill(site, MILLION)
    file = site / "state/history.sqlite3"
    yield "A million requests on disk", f"{file.stat().st_size / 1e6:.0f} MB", ""
    gateway = rig.serpgate(site)
    console = gateway.but(port=admin)
    (site / "draft.toml").write_text(DRAFT)
    one = _reading(console, site)
    during = _searches_beside_replay(gateway, site)
    _multiply(file, 10)
    ten = _reading(console, site)
    for name, seconds in one.items():
        figure = f"{seconds:.1f} s" if seconds > 1 else f"{seconds * 1000:.0f} ms"
        yield name, figure, f"{ten[name] / seconds:.1f}x that with ten million"
    yield "Searches while a replay shares their core", *during


def _writing(rig):
    admin = free_port()
    off = rig.serpgate(rig.site(f"{rig.table('main')}[history]\nenabled = false"))
    on = rig.serpgate(rig.site(admin=admin))
    results = rig.compare_closely({"off": off, "on": on})
    time.sleep(1)
    metrics = on.but(port=admin).ask("GET", "/metrics")
    served = sum(
        map(float, re.findall(r"^serpgate_requests_total\S* (\S+)", metrics, re.MULTILINE))
    )
    with closing(sqlite3.connect(on.folder / "state/history.sqlite3")) as database:
        ((stored,),) = database.execute("SELECT sum(requests) FROM serpgate_batches")
    figure = f"{results['on']['rate']:,.0f}/s; {stored:,} of {served:,.0f} stored"
    yield (
        "Searches with it on",
        figure,
        f"{results['on']['rate'] / results['off']['rate']:.0%} of off",
    )


def _fill(site, count):
    """A week of searches, through the real filter and writer."""
    snapshot = Loader(site / "gateway.toml").load(Files())
    policy, now, pending = snapshot.policies.by_name["default"], time.time(), BatchBuilder()
    bodies = [orjson.dumps({"organic": replies.search()["organic"]}) for _ in range(5000)]
    with closing(Database(snapshot.history, create=True)) as database:
        for number, body in enumerate(islice(cycle(bodies), count)):
            reply = orjson.loads(body.replace(replies.SERIAL.encode(), b"%08d" % number))
            if number % 1000 == 1 or number == 0:
                reply["organic"][0]["link"] = f"https://{'rare' if number else 'once'}.example/"
            step = Step(SEARCH, [], 0, upstream="main")
            step.attempts.append(Attempt("main", "ok", 0, 0.3 + number % 977 / 1e3, True, 1, 10**6))
            step.decisions.append(filter_reply(reply, SEARCH, policy.enforced[SEARCH]).decisions)
            error = GatewayError(502, "upstream_error", "") if number % 1000 == 2 else None
            who = new_id(), now - WEEK + number * WEEK / count, f"c{number % 20}"
            ending = {"seconds": step.attempts[0].seconds, "steps": [step], "error": error}
            record = ended_request(*who, version=snapshot.version, **ending)
            pending.count(record)
            pending.keep(record, audit_line(record))
            if pending.full or number == count - 1:
                store(database, pending.build("bench"))
                pending = BatchBuilder()
        tidy(database, "bench")


def _multiply(file, times):
    """Copies, each a week earlier than the last."""
    with closing(sqlite3.connect(file, timeout=60)) as database, database:
        ((last,),) = database.execute("SELECT max(rowid) FROM serpgate_batches")
        for copy in range(1, times):
            database.execute(
                "INSERT INTO serpgate_batches SELECT id || ?, first - ?2, last - ?2, requests,"
                " size, terms, body FROM serpgate_batches WHERE rowid <= ? AND first < ?",
                (copy, copy * WEEK * 1000, last, (time.time() - 3600) * 1000),
            )


def _reading(console, site):
    def seconds(*paths):
        def once():
            started = time.monotonic()
            for path in paths:
                console.ask("GET", path)
            return time.monotonic() - started

        return statistics.median(once() for _ in range(5))

    figures = {f"Look-up by {name}": seconds(f"/api/requests?{q}") for name, q in LOOK_UPS.items()}
    scripts = "main api dom format overview charts policy request requests"
    opening = ["/", "/console.css", *(f"/{name}.js" for name in scripts.split()), "/api/status"]
    figures["All that the console loads, in turn"] = seconds(*opening, "/api/overview?days=7")
    started, replay = time.monotonic(), _replay(site)
    assert json.loads(replay.communicate()[0])["newly_refused"] > MILLION
    return figures | {"`replay`": time.monotonic() - started}


def _replay(site):
    command = [BIN / "serpgate", "replay", site / "draft.toml", "--json", "--until", "1m"]
    command += ["--config", site / "gateway.toml"]
    return subprocess.Popen(pinned(SERVER_CORE, command), stdout=subprocess.PIPE)


def _searches_beside_replay(gateway, site):
    replay, rates = _replay(site), {signal.SIGSTOP: [], signal.SIGCONT: []}
    time.sleep(2)
    for how in [*rates] * 8:
        replay.send_signal(how)
        rates[how].append(finish(gateway.start_load(64, 1))["rate"])
    assert replay.poll() is None, "the replay ended before the load"
    replay.kill()
    replay.communicate()
    alone, beside = map(statistics.median, rates.values())
    return f"{beside:,.0f}/s", f"{beside / alone:.0%} of the rate without"
