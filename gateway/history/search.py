"""Finding stored requests."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from gateway.core.endpoints import Json
from gateway.history.batch import Batch, host_term, packed
from gateway.history.database import Database
from gateway.history.entry import from_line, hosts_in
from gateway.history.outcomes import CLUES, outcomes_of
from gateway.history.period import Period
from gateway.policy.explain import as_link
from gateway.policy.hosts import host_of, within

_BATCHES_AT_ONCE = 8
_TIME = slice(len(b'[{"time":"'), len(b'[{"time":"2027-01-01T00:00:00.000Z'))


@dataclass(frozen=True, slots=True)
class Search:
    period: Period
    id: str | None = None
    client: str | None = None
    host: str | None = None
    """With its subdomains."""
    outcome: str | None = None

    @classmethod
    def of(cls, period: Period, given: Mapping[str, Any]) -> Search:
        """From what an operator typed, such as a whole URL for a host. Raises ValueError."""
        names = ("id", "client", "host", "outcome")
        id, client, text, outcome = ((given.get(name) or "").strip() or None for name in names)
        if (host := text and host_of(as_link(text))) is None and text:
            raise ValueError("host must be a domain, like example.org")
        return cls(period, id and id.lower(), client, host, outcome and outcome.lower())

    @property
    def terms(self) -> list[str]:
        host = self.host and host_term(self.host)
        return list(filter(None, (self.id, self.client, host, self.outcome)))

    @property
    def clues(self) -> list[bytes]:
        """What a line must hold, to be worth parsing."""
        clues = [each.encode() for each in (self.id, self.host) if each]
        if self.outcome:
            clues.append(CLUES.get(self.outcome) or self.outcome.encode())
        if self.client:
            clues.append(b'"client":' + orjson.dumps(self.client))
        return clues

    def fits(self, entry: Json) -> bool:
        outcomes = outcomes_of(entry["code"], bool(entry["refused"]), "would_refuse" in entry)
        return (
            self.id in (None, entry["request_id"])
            and self.client in (None, entry["client"])
            and self.outcome in (None, *outcomes)
            and (not self.host or any(within(host, self.host) for host in hosts_in(entry)))
        )


def find(database: Database, search: Search) -> Iterator[Json]:
    """Newest first."""
    waiting: list[tuple[int, int, bytes]] = []

    def take(newer_than: int) -> Iterator[Json]:
        while waiting and -waiting[0][0] > newer_than:
            if search.fits(entry := from_line(heapq.heappop(waiting)[2])):
                yield entry

    seen = 0
    for batch in batches(database, search):
        # Batches overlap in time, so a line waits until no later batch can hold a newer one.
        yield from take(_order(Period.stamp(batch.last)))
        for line in reversed(lines(batch, search)):
            heapq.heappush(waiting, (-_order(line[_TIME]), seen := seen + 1, line))
    yield from take(-1)


def batches(database: Database, search: Search) -> Iterator[Batch]:
    """Those that may hold a match, by their newest request."""
    where, values = _where(search)
    after: tuple[int, str] = (2**62, "")
    while rows := database.run(
        "SELECT id, first, last, requests, terms, body FROM serpgate_batches"
        f" WHERE {where} AND (last, id) < (?, ?) ORDER BY last DESC, id DESC LIMIT ?",
        *(*values, *after, 1 if search.id else _BATCHES_AT_ONCE),
    ):
        yield from (Batch(*row) for row in rows)
        after = rows[-1][2], rows[-1][0]


def lines(batch: Batch, search: Search) -> list[bytes]:
    found, period = batch.lines.split(b"\n")[:-1], search.period
    for clue in search.clues:
        found = [line for line in found if clue in line]
    if batch.first < period.since or batch.last >= period.until:
        since, until = period.stamp(period.since), period.stamp(period.until)
        found = [line for line in found if since <= line[_TIME] < until]
    return found


def size_of(database: Database, search: Search) -> int:
    """How many requests `batches` will give."""
    where, values = _where(search)
    ((count,),) = database.run(f"SELECT sum(requests) FROM serpgate_batches WHERE {where}", *values)
    return int(count or 0)


def find_one(database: Database, search: Search) -> list[Json]:
    """The request with the search's id, if there is one, with its policy's files as they were."""
    # Not by way of `find`, which would look through all the rest for a newer one.
    found = (
        from_line(line) for batch in batches(database, search) for line in lines(batch, search)
    )
    if (entry := next(filter(search.fits, found), None)) is None:
        return []
    query = "SELECT texts FROM serpgate_policies WHERE version = ? AND name = ?"
    rows = database.run(query, entry["config_version"], entry["policy"] or "")
    return [entry | {"policy_text": orjson.loads(rows[0][0]) if rows else {}}]


def _where(search: Search) -> tuple[str, list[Any]]:
    terms = [packed([term]) for term in search.terms]
    conditions = ["last >= ?", "first < ?", *["{has_term}"] * len(terms)]
    return " AND ".join(conditions), [search.period.since, search.period.until, *terms]


def _order(stamp: bytes) -> int:
    return int(stamp.translate(None, b"-T:.Z"))
