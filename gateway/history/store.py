"""Write batches to the database, and keep it within its limits of age and size."""

import time
from itertools import groupby

from msgspec import structs

from gateway.history.batch import FULL_BYTES, FULL_REQUESTS, Batch, QueuedBatch, merged
from gateway.history.database import Database
from gateway.history.totals import SLOT_SECONDS, SUMS, Kind, Total
from gateway.limits.quota import DAY

HOSTS_A_DAY = 1000
SLOTS_KEPT = 720
_HOUR_MS = 3_600_000
_RECEIPT_SECONDS = 600
_BATCHES_SHARE = 0.9
"""The batches' share of the size limit. The rest is for totals, indexes and part-filled pages."""
_ADD = ", ".join(f"{name} = serpgate_totals.{name} + excluded.{name}" for name in SUMS)


def store(database: Database, queued: QueuedBatch) -> None:
    """Store a batch unless it has a receipt. A commit can succeed without its writer knowing."""
    now = int(time.time())
    with database.writing():
        receipt = (
            "INSERT INTO serpgate_receipts VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
        )
        if not database.run(receipt, queued.batch.id, queued.writer, now):
            return
        if queued.batch.requests:
            _insert(database, queued.batch)
        database.insert(
            "serpgate_policies",
            [(*policy, now) for policy in sorted(set(queued.policies))],
            "ON CONFLICT (version, name) DO UPDATE SET used = excluded.used",
        )
        database.insert(
            "serpgate_totals",
            _total_rows(queued.totals),
            f"ON CONFLICT (kind, period, name) DO UPDATE SET {_ADD},"
            " slowest = {greatest}(serpgate_totals.slowest, excluded.slowest)",
        )


def tidy(database: Database, writer: str) -> None:
    """Merge small batches and delete what is old. None of this writer's batches may be waiting."""
    now = int(time.time())
    oldest = int(now - database.storage.keep_days * DAY)
    _merge(database, now * 1000)
    with database.writing():
        database.run("DELETE FROM serpgate_batches WHERE last < ?", oldest * 1000)
        database.run(
            "DELETE FROM serpgate_batches WHERE id IN (SELECT id FROM (SELECT id,"
            " sum(size) OVER (ORDER BY last DESC, id) AS newer FROM serpgate_batches) AS sizes"
            " WHERE newer > ?)",
            int(database.storage.max_bytes * _BATCHES_SHARE),
        )
        # A policy in use is written again once a day.
        database.run("DELETE FROM serpgate_policies WHERE used < ?", oldest - 2 * DAY)
        database.run(
            "DELETE FROM serpgate_receipts WHERE stored < ? OR (stored < ? AND writer = ?)",
            *(now - 30 * DAY, now - _RECEIPT_SECONDS, writer),
        )
    with database.writing():
        delete = "DELETE FROM serpgate_totals WHERE kind = ? AND period < ?"
        database.run(delete, Kind.HOST.value, oldest // DAY)
        database.run(delete, Kind.SLOT.value, now // SLOT_SECONDS - SLOTS_KEPT)
        for day in (now // DAY - 1, now // DAY):
            database.run(
                "DELETE FROM serpgate_totals WHERE kind = ? AND period = ? AND name NOT IN"
                " (SELECT name FROM serpgate_totals WHERE kind = ? AND period = ?"
                " ORDER BY requests + would_remove DESC LIMIT ?)",
                *(Kind.HOST.value, day) * 2,
                HOSTS_A_DAY,
            )


def _merge(database: Database, now: int) -> None:
    """Merge small batches, which neither compress nor scan well. Light traffic makes many."""
    small = database.run(
        "SELECT id, last, requests, size FROM serpgate_batches WHERE requests < ? AND size < ?"
        " ORDER BY last",
        *(FULL_REQUESTS // 2, FULL_BYTES // 20),
    )
    # Only batches of the same hour are merged, so that pruning by age is exact to the hour.
    for hour, batches in groupby(small, key=lambda row: row[1] // _HOUR_MS):
        names, requests, size = [], 0, 0
        for name, _, more_requests, more_size in batches:
            names.append(name)
            requests, size = requests + more_requests, size + more_size
            if requests >= FULL_REQUESTS or size >= FULL_BYTES // 10:
                _join(database, names)
                names, requests, size = [], 0, 0
        if len(names) > 1 and hour < now // _HOUR_MS:
            _join(database, names)


def _join(database: Database, names: list[str]) -> None:
    with database.writing():
        rows = database.run(
            f"DELETE FROM serpgate_batches WHERE id IN ({', '.join('?' * len(names))})"
            " RETURNING id, first, last, requests, terms, body",
            *names,
        )
        if rows:
            _insert(database, merged([Batch(*row) for row in rows]))


def _insert(database: Database, batch: Batch) -> None:
    *head, terms, body = structs.astuple(batch)
    database.insert("serpgate_batches", [(*head, len(terms) + len(body) + 100, terms, body)])


def _total_rows(totals: list[Total]) -> list[tuple[object, ...]]:
    """Build one row for each key. They are sorted, so that two replicas cannot deadlock."""
    by_key: dict[tuple[str, int, str], Total] = {}
    for total in totals:
        first = by_key.setdefault((total.kind.value, total.period, total.name), total)
        for name in SUMS if first is not total else ():
            setattr(first, name, getattr(first, name) + getattr(total, name))
    return [(*key, *structs.astuple(by_key[key])[3:]) for key in sorted(by_key)]
