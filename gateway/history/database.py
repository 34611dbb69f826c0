"""A connection to SQLite or PostgreSQL. Each query is written once, for both."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import batched, chain
from typing import Any

from gateway.config.snapshot import Storage
from gateway.history.totals import SUMS
from gateway.records.logs import describe_error

SCHEMA_VERSION = 1
WAIT_SECONDS = 5
UNREACHABLE = "it cannot be reached, or its URL is malformed"
_ROWS_AT_ONCE = 1000
_NUMBER = dict.fromkeys(("credits", "credits_saved", "seconds"), "DOUBLE PRECISION")
_SCHEMA = [
    """TABLE IF NOT EXISTS serpgate_batches (
        id TEXT PRIMARY KEY, first BIGINT NOT NULL, last BIGINT NOT NULL, requests INTEGER NOT NULL,
        size INTEGER NOT NULL, terms {bytes} NOT NULL, body {bytes} NOT NULL)""",
    "INDEX IF NOT EXISTS serpgate_batches_by_time ON serpgate_batches (last, id)",
    f"""TABLE IF NOT EXISTS serpgate_totals (
        kind TEXT, period BIGINT, name TEXT,
        {", ".join(f"{name} {_NUMBER.get(name, 'BIGINT')} NOT NULL" for name in SUMS)},
        slowest DOUBLE PRECISION NOT NULL, PRIMARY KEY (kind, period, name)){{keyed}}""",
    """TABLE IF NOT EXISTS serpgate_policies (
        version TEXT, name TEXT, texts TEXT NOT NULL, used BIGINT NOT NULL,
        PRIMARY KEY (version, name))""",
    """TABLE IF NOT EXISTS serpgate_receipts (
        id TEXT PRIMARY KEY, writer TEXT NOT NULL, stored BIGINT NOT NULL){keyed}""",
    "TABLE IF NOT EXISTS serpgate_schema (version INTEGER PRIMARY KEY)",
]
# Where the two differ, a query has a {placeholder} for one of these.
_SQLITE = {
    "begin_write": "BEGIN IMMEDIATE",
    "begin_read": "BEGIN",
    "bytes": "BLOB",
    "keyed": " WITHOUT ROWID",
    "greatest": "max",
    "has_term": "instr(terms, ?) > 0",
    "find_schema": "SELECT 1 FROM sqlite_master WHERE name = 'serpgate_schema'",
}
_POSTGRES = {
    "begin_write": "BEGIN",
    "begin_read": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    "bytes": "BYTEA",
    "keyed": "",
    "greatest": "greatest",
    "has_term": "position(? IN terms) > 0",
    "find_schema": "SELECT 1 WHERE to_regclass('serpgate_schema') IS NOT NULL",
}


class HistoryError(Exception):
    """The history cannot be used. The message is a whole sentence, and never quotes the URL."""


class Database:
    """A connection whose methods raise HistoryError for any failure."""

    def __init__(self, storage: Storage, *, create: bool) -> None:
        self.storage = storage
        self._name = "PostgreSQL" if storage.url else "history.sqlite3"
        self._dialect, self._mark = (_POSTGRES, "%s") if storage.url else (_SQLITE, "?")
        self._errors: tuple[type[Exception], ...] = (sqlite3.Error, OSError)
        with self._as_history_error():
            self._connection = (
                self._open_postgres() if storage.url else _open_sqlite(storage, create)
            )
        try:
            self._check_schema(create)
        except HistoryError:
            self.close()
            raise

    @classmethod
    @contextmanager
    def reading(cls, storage: Storage) -> Iterator[Database]:
        """Open a view of the history as of one moment, whatever is written meanwhile."""
        with closing(cls(storage, create=False)) as database:
            database.run("{begin_read}")
            yield database

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Run a transaction. After a failure, the connection must be closed."""
        self.run("{begin_write}")
        yield
        self.run("COMMIT")

    def run(self, sql: str, *values: object) -> list[Any]:
        sql = sql.format_map(self._dialect).replace("?", self._mark)
        with self._as_history_error():
            cursor = self._connection.execute(sql, values)
            return list(cursor.fetchall()) if cursor.description else []

    def insert(self, table: str, rows: Sequence[Sequence[object]], then: str = "") -> None:
        """Insert rows, many in each statement, since every statement waits for the GIL."""
        for some in batched(rows, _ROWS_AT_ONCE, strict=False):
            marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
            self.run(f"INSERT INTO {table} VALUES {marks} {then}", *chain(*some))

    def close(self) -> None:
        with suppress(*self._errors):
            self._connection.close()

    def _open_postgres(self) -> Any:
        import psycopg

        self._errors = (psycopg.Error,)
        waits: Any = {"connect_timeout": WAIT_SECONDS, "tcp_user_timeout": 30_000}
        connection = psycopg.connect(
            self.storage.url or "", autocommit=True, prepare_threshold=None, **waits
        )
        # A replica that freezes while it writes must not hold up the others for ever.
        connection.execute("SET lock_timeout = '10s'")
        return connection

    def _check_schema(self, create: bool) -> None:
        query = "SELECT max(version) FROM serpgate_schema"
        versions = self.run("{find_schema}") and self.run(query)
        if versions and versions[0][0] > SCHEMA_VERSION:
            raise HistoryError(f"the history in {self._name} is from a newer serpgate")
        if not versions and (create or self.storage.url is None):
            with self.writing():
                for statement in _SCHEMA:
                    self.run(f"CREATE {statement}")
                self.insert("serpgate_schema", [[SCHEMA_VERSION]], "ON CONFLICT DO NOTHING")
        elif not versions:
            raise HistoryError("PostgreSQL holds no history yet; `serpgate serve` starts it")

    @contextmanager
    def _as_history_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            private = [self.storage.url or ""]
            why = (
                _reason(error)
                if isinstance(error, self._errors)
                else describe_error(error, private)
            )
            raise HistoryError(f"{self._name} cannot be used: {why}") from None


def _open_sqlite(storage: Storage, create: bool) -> Any:
    if create:
        storage.folder.mkdir(parents=True, exist_ok=True)
        # The file may hold queries, so only its owner may read it.
        if not storage.file.exists():
            storage.file.touch(0o600)
    path = storage.file if storage.file.exists() else ":memory:"
    connection = sqlite3.connect(path, timeout=WAIT_SECONDS, isolation_level=None)
    try:
        if create:
            connection.execute("PRAGMA auto_vacuum = FULL")
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA journal_size_limit = 16000000")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _reason(error: Exception) -> str:
    if isinstance(error, OSError | sqlite3.Error):
        return getattr(error, "strerror", None) or str(error)
    if state := getattr(error, "sqlstate", None):
        return f"it answered {type(error).__name__} ({state})"
    # libpq's own words can quote the URL.
    for clue in ("password", "does not exist", "pg_hba"):
        if clue in str(error):
            return "it refuses the user, the password or the database's name"
    return UNREACHABLE
