"""Daily counts and monthly spending on disk. Both are written down before a reply is sent."""

import json
import secrets
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

FILE_NAME = "usage.sqlite3"
SCHEMA_VERSION = 1

_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS usage (
        client TEXT NOT NULL,
        day INTEGER NOT NULL,  -- days since 1970-01-01, UTC
        reserved INTEGER NOT NULL,
        PRIMARY KEY (client, day)
    ) WITHOUT ROWID;
    -- 0.1.0 does not know the next two tables, and can still open the file.
    CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS spending (
        team TEXT NOT NULL,
        month TEXT NOT NULL,
        name TEXT NOT NULL,
        own INTEGER NOT NULL,
        known TEXT NOT NULL,
        replicas INTEGER NOT NULL,
        PRIMARY KEY (team, month)
    ) WITHOUT ROWID;
    PRAGMA user_version = {SCHEMA_VERSION};
    COMMIT;
"""


class Spent(NamedTuple):
    """One team's month."""

    name: str
    """What Redis calls this ledger."""
    own: int
    known: dict[str, int]
    """Each ledger's total, as Redis last gave them."""
    replicas: int
    """How many were running then."""


class Ledger:
    """Safe to share between processes. Raises sqlite3.Error or OSError when it cannot write."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(folder / FILE_NAME, timeout=1, isolation_level=None)
        try:
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                raise sqlite3.DatabaseError(f"{FILE_NAME} was written by a newer serpgate")
            # When several workers start at once, one wins this switch and the rest are refused.
            with suppress(sqlite3.OperationalError):
                self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.executescript(_SCHEMA)
        except sqlite3.Error:
            self._db.close()
            raise

    def reserved(self, client: str, day: int) -> int:
        query = "SELECT reserved FROM usage WHERE client = ? AND day = ?"
        row = self._db.execute(query, (client, day)).fetchone()
        return int(row[0]) if row else 0

    def day(self, day: int) -> dict[str, int]:
        return dict(self._db.execute("SELECT client, reserved FROM usage WHERE day = ?", (day,)))

    def reserve(self, client: str, day: int, count: int, limit: int) -> int | None:
        """Add `count` unless that passes `limit`. Returns the new total if it was added."""
        rows = self._db.execute(
            "INSERT INTO usage SELECT ?1, ?2, ?3 WHERE ?3 <= ?4 ON CONFLICT DO UPDATE"
            " SET reserved = reserved + ?3 WHERE reserved + ?3 <= ?4 RETURNING reserved",
            (client, day, count, limit),
        ).fetchall()
        return int(rows[0][0]) if rows else None

    def raise_to(self, client: str, day: int, total: int) -> None:
        self._db.execute(
            "INSERT INTO usage VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE"
            " SET reserved = max(reserved, ?3)",
            (client, day, total),
        )

    def add(self, client: str, day: int, count: int) -> None:
        self._db.execute(
            "INSERT INTO usage VALUES (?1, ?2, max(?3, 0)) ON CONFLICT DO UPDATE"
            " SET reserved = max(reserved + ?3, 0)",
            (client, day, count),
        )

    def add_spent(self, key: tuple[str, str], amount: int, heard: Spent | None) -> Spent:
        """`key` is a team and a month. `heard` is the latest from Redis."""
        news = (json.dumps(heard.known), heard.replicas) if heard else (None, None)
        ((name, own, known, replicas),) = self._db.execute(
            "INSERT INTO spending VALUES (?1, ?2, ?3, ?4, '{}', 1) ON CONFLICT DO UPDATE"
            " SET own = own + ?4, known = coalesce(?5, known), replicas = coalesce(?6, replicas)"
            " RETURNING name, own, known, replicas",
            (*key, secrets.token_hex(6), amount, *news),
        ).fetchall()
        return Spent(name, own, json.loads(known), replicas)

    def note(self, name: str) -> int | None:
        row = self._db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return int(row[0]) if row else None

    def set_note(self, name: str, value: int | None) -> None:
        if value is None:
            self._db.execute("DELETE FROM notes WHERE name = ?", (name,))
        else:
            self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, value))

    def close(self) -> None:
        self._db.close()
