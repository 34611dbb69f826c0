"""The counters on disk, in a SQLite file that the processes of one `state_dir` share."""

import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import orjson

from gateway.limits.counter import Totals

FILE_NAME = "usage.sqlite3"
SCHEMA_VERSION = 2

_SCHEMA = (
    "CREATE TABLE counters (key TEXT PRIMARY KEY, totals TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE replica (name TEXT NOT NULL)",
)
# By the table of schema 1 that each reads. 0.1.0 had only the first.
_MIGRATIONS = {
    "usage": """INSERT INTO counters
        SELECT 'usage:{' || client || '}:' || day || ':totals', json_object('base', reserved)
        FROM usage""",
    "spending": """INSERT INTO counters
        SELECT 'spent:' || team || ':' || month, json_patch(known, json_object(
            name, max(own, coalesce(json_extract(known, '$."' || name || '"'), 0))))
        FROM spending""",
    "notes": "",
}
# One statement, since this thread waits for the GIL after each. A counter that is only read is
# given no row.
_MERGE = """
    INSERT INTO counters SELECT key, value FROM json_each(?) AS given
    WHERE value != '{}' OR EXISTS (SELECT 1 FROM counters WHERE counters.key = given.key)
    ON CONFLICT DO UPDATE SET totals = (
        SELECT json_group_object(key, highest) FROM (
            SELECT key, max(value) AS highest FROM (
                SELECT key, value FROM json_each(counters.totals)
                UNION ALL SELECT key, value FROM json_each(excluded.totals)
            ) GROUP BY key))
    RETURNING key, totals
"""


class Ledger:
    """Its methods raise sqlite3.Error or OSError."""

    def __init__(self, folder: Path, name: str) -> None:
        """Open the file. A new one is given this name, by which Redis will know its replica."""
        folder.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(folder / FILE_NAME, timeout=1, isolation_level=None)
        try:
            # When several workers start at once, one wins this switch and the rest are refused.
            with suppress(sqlite3.OperationalError):
                self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._migrate(name)
            self.name: str = self._db.execute("SELECT name FROM replica").fetchone()[0]
        except sqlite3.Error:
            self._db.close()
            raise

    def merge(self, counters: Mapping[str, Totals]) -> dict[str, Totals]:
        """Merge these totals into the file's, and return the results by key."""
        rows = self._db.execute(_MERGE, [orjson.dumps(counters).decode()]).fetchall()
        return {key: orjson.loads(totals) for key, totals in rows}

    def delete(self, first: str, end: str) -> None:
        """Delete the counters in a range of keys."""
        self._db.execute("DELETE FROM counters WHERE key >= ? AND key < ?", (first, end))

    def close(self) -> None:
        self._db.close()

    def _migrate(self, name: str) -> None:
        run = self._db.execute
        run("BEGIN IMMEDIATE")
        (version,) = run("PRAGMA user_version").fetchone()
        if version > SCHEMA_VERSION:
            raise sqlite3.DatabaseError(f"{FILE_NAME} was written by a newer serpgate")
        if version < SCHEMA_VERSION:
            tables = {table for (table,) in run("SELECT name FROM sqlite_master")}
            for statement in _SCHEMA:
                run(statement)
            run("INSERT INTO replica VALUES (?)", [name])
            for table in tables & _MIGRATIONS.keys():
                run(_MIGRATIONS[table])
                run(f"DROP TABLE {table}")
            run(f"PRAGMA user_version = {SCHEMA_VERSION}")
        run("COMMIT")
