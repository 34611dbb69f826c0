"""Find stored requests by time, id, client, host or outcome."""

import heapq
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import orjson
from msgspec import Struct

from gateway.core.endpoints import Json
from gateway.history.batch import Batch, host_term, packed
from gateway.history.database import Database
from gateway.history.entry import from_line, hosts_in, outcomes_of
from gateway.history.period import Period
from gateway.policy.explain import as_link
from gateway.policy.hosts import host_of, within

_BATCHES_AT_ONCE = 8
# What a stored line contains if it has this outcome. Any other outcome is an error code.
_OUTCOME_CLUES = {
    "ok": b'"code":null',
    "failed": b'"code":"',
    "filtered": b'"refused":[{',
    "reported": b'"would_refuse":',
}
_TIME = slice(len(b'[{"time":"'), len(b'[{"time":"2027-01-01T00:00:00.000Z'))


class Search(Struct, frozen=True):
    period: Period
    id: str | None = None
    client: str | None = None
    host: str | None = None
    """It matches its subdomains too."""
    outcome: str | None = None

    @classmethod
    def of(cls, period: Period, given: Mapping[str, Any]) -> Search:
        """Build a search from an operator's input, or raise ValueError. A host may be a URL."""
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
        """The byte strings that a line must contain to be worth parsing."""
        clues = [each.encode() for each in (self.id, self.host) if each]
        if self.outcome:
            clues.append(_OUTCOME_CLUES.get(self.outcome) or self.outcome.encode())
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
    """Yield the matching requests, newest first."""
    waiting: list[tuple[bytes, int, bytes]] = []

    def take(newer_than: bytes) -> Iterator[Json]:
        while waiting and waiting[0][0] > newer_than:
            if search.fits(entry := from_line(heapq.heappop_max(waiting)[2])):
                yield entry

    tie_breaker = itertools.count(step=-1)
    for batch in batches(database, search):
        # Batches overlap in time, so a line waits until no later batch can hold a newer one.
        yield from take(Period.stamp(batch.last))
        for line in reversed(lines(batch, search)):
            heapq.heappush_max(waiting, (line[_TIME], next(tie_breaker), line))
    yield from take(b"")


def batches(database: Database, search: Search) -> Iterator[Batch]:
    """Yield the batches that may hold a match, starting with the one that ends latest."""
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
    """Return the batch's lines that are in the search's period and contain its clues."""
    found, period = batch.lines.split(b"\n")[:-1], search.period
    for clue in search.clues:
        found = [line for line in found if clue in line]
    if batch.first < period.since or batch.last >= period.until:
        since, until = period.stamp(period.since), period.stamp(period.until)
        found = [line for line in found if since <= line[_TIME] < until]
    return found


def size_of(database: Database, search: Search) -> int:
    """Count the requests in the batches that `batches` will yield."""
    where, values = _where(search)
    ((count,),) = database.run(f"SELECT sum(requests) FROM serpgate_batches WHERE {where}", *values)
    return int(count or 0)


def find_one(database: Database, search: Search) -> list[Json]:
    """Find the request with the search's id, if any, and add its policy's files as they were."""
    # `find` would go on to look through all the other batches for a newer one.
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
