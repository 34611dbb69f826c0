"""The history through stops, crashes, outages and pruning."""

import asyncio
import random
import signal
import sqlite3
import time
from contextlib import closing

import msgspec
import pytest

from gateway.history import queue, store
from gateway.history.batch import BatchBuilder, QueuedBatch
from gateway.history.database import Database, HistoryError
from gateway.history.entry import from_line
from gateway.history.period import Period
from gateway.history.search import Search, find
from gateway.history.totals import Kind
from gateway.history.usage import by_name
from gateway.records.audit import audit_line
from tests.support import until
from tests.support.postgres import PASSWORD
from tests.support.requests import ended_request

DAY = 86_400


async def test_a_stop_loses_nothing_even_if_stdout_is_never_read(
    site, spawn, history_table, command
):
    site.configure(history_table)
    gateway = await spawn(stdout=asyncio.subprocess.DEVNULL)
    assert set(await gateway.statuses(300)) == {200}
    assert await gateway.stop() == 0
    assert len({entry["request_id"] for entry in await command("history")}) == 300


async def test_records_wait_on_disk_through_an_outage_and_a_crash(site, spawn, postgres, command):
    site.configure(f'[history]\nurl = "{postgres.url}"')
    gateway = await spawn()
    await gateway.statuses(5)
    await until(lambda: any((site.folder / "state").glob("*queue")))
    postgres.stop()
    assert set(await gateway.statuses(20)) == {200}

    async def failing():
        return (await gateway.ready()).get("history_fault")

    assert "PostgreSQL cannot be used" in await until(failing)
    assert await gateway.metric("history_failing") == 1
    await asyncio.sleep(1)
    await gateway.stop(signal.SIGKILL)
    postgres.start()
    await (await spawn("second")).stop()
    assert len(await command("history")) == (await command("usage"))[0]["requests"] == 25
    assert PASSWORD not in gateway.err.read_text()
    assert list((site.folder / "state" / "history-queue").iterdir()) == []


async def test_replicas_share_one_history(start, postgres, command):
    table = f'[history]\nurl = "{postgres.url}"'
    replicas = [await start(table, server=f'state_dir = "{name}"') for name in "ab"]
    await asyncio.gather(*(each.statuses(40) for each in replicas))
    for each in replicas:
        await each.stored()
    times = [entry["time"] for entry in await command("history")]
    assert (len(times), times) == (80, sorted(times, reverse=True))


async def test_searches_go_on_while_the_folder_cannot_be_written(site, start, command, monkeypatch):
    monkeypatch.setattr(queue, "RETRY_SECONDS", 0.05)
    site.write("state", "a file in the way")
    gateway = await start()
    assert set(await gateway.statuses(3)) == {200}

    async def says(word):
        return word in (await gateway.ready()).get("history_fault", "well")

    await until(lambda: says("state_dir cannot be written"))
    (site.folder / "state").unlink()
    await gateway.stored()
    await until(lambda: says("well"))
    assert len(await command("history")) == 3


async def test_a_damaged_batch_holds_up_no_other(site, start, command):
    site.write("state/history-queue/0-torn.parcel", b"")
    gateway = await start()
    await gateway.search()
    await gateway.stored()
    assert (site.folder / "state/history-queue/0-torn.damaged").exists()


@pytest.fixture
def database(site, history_table):
    site.configure(history_table + "keep_days = 10\nmax_megabytes = 1")
    with closing(Database(site.load().history, create=True)) as database:
        yield database


def batch(*times, padding=0):
    pending = BatchBuilder()
    for moment in times:
        name = random.randbytes(8).hex()
        record = ended_request(name, moment, "a", counted=1)
        record.logged_query = random.randbytes(padding).hex()
        pending.count(record)
        pending.keep(record, audit_line(record))
    return pending.build("writer")


def stored(database):
    counted = by_name(database, Kind.CLIENT, Period().days)[0].counted
    return list(find(database, Search(Period()))), counted


def test_a_batch_that_is_sent_twice_counts_once(database):
    twice = batch(time.time())
    store.store(database, twice)
    store.tidy(database, "writer")
    store.store(database, twice)
    entries, counted = stored(database)
    assert (len(entries), counted) == (1, 1)


def test_small_batches_are_merged_and_still_found(database):
    hour = time.time() // 3600 * 3600 - 3600
    for n in random.Random(1).sample(range(900), 900):
        store.store(database, batch(hour + n, hour + 900 - n / 2))
    before = stored(database)
    store.tidy(database, "writer")
    assert database.run("SELECT count(*) FROM serpgate_batches") == [(3,)]
    assert sorted(map(str, stored(database)[0])) == sorted(map(str, before[0]))
    times = [entry["time"] for entry in stored(database)[0]]
    assert times == sorted(times, reverse=True)
    wanted = before[0][1000]
    assert list(find(database, Search(Period(), id=wanted["request_id"]))) == [wanted]


def test_the_oldest_go_by_age_and_size_and_their_totals_stay(database):
    now = time.time()
    store.store(database, batch(now - 11 * DAY))
    store.tidy(database, "writer")
    assert stored(database) == ([], 1)
    for days in range(9):
        store.store(database, batch(now - days * DAY, padding=200_000))
    before, _ = stored(database)
    store.tidy(database, "writer")
    assert stored(database) == (before[:4], 10)


def test_a_newer_schema_is_left_alone(database):
    database.run("UPDATE serpgate_schema SET version = 2")
    with pytest.raises(HistoryError, match="newer serpgate"):
        Database(database.storage, create=True)


async def test_a_file_that_is_no_database_is_named(site, cli):
    site.write("state/history.sqlite3", "not a database" * 100)
    status, output = await cli("history", "--config", site.config)
    assert (status, "history.sqlite3 cannot be used: file is not a database" in output) == (1, True)


async def test_a_locked_file_holds_up_no_search(site, start):
    gateway = await start()
    await gateway.search()
    await gateway.stored()
    with closing(sqlite3.connect(site.folder / "state/history.sqlite3")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert set(await gateway.statuses(10)) == {200}
        await until(lambda: any((site.folder / "state/history-queue").glob("*.parcel")))
    await gateway.stored()


def test_the_stored_forms_of_schema_1_are_read():
    line = (
        b'[{"time":"t"},[["search",false,false,null,[["main","ok",1.5,1,300000]],'
        b'[[1,[["a.example",true,"why"],["b.example",false,"why",0,"c.example","link"]]]],[],0]]]'
    )
    (step,) = from_line(line)["steps"]
    assert step["attempts"] == [
        {"upstream": "main", "outcome": "ok", "ms": 1.5, "credits": 1, "cost": 0.0003}
    ]
    assert step["rows"] == [
        {"host": "a.example", "verdict": "delivered", "rule": "why"},
        {
            "host": "b.example",
            "verdict": "refused",
            "rule": "why",
            "via": "c.example",
            "link": "link",
        },
    ]
    total = ["client", 20_000, "a", 1, 0, 1, 1.0, 5, 0, 0.0, 9, 1, 0, 0.0, 0.0]
    waiting = msgspec.convert(["writer", ["id", 1, 2, 3, b"", b""], [total], []], QueuedBatch)
    assert (waiting.batch.requests, waiting.totals[0].cost, waiting.totals[0].delivered) == (
        3,
        5,
        9,
    )
