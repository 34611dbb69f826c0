"""A batch holds many requests, compressed, with an index of the terms that they mention.

A row and index entries for each request would cost more than the search itself.
"""

import heapq
import math
import secrets
import struct
from collections.abc import Collection, Iterable, Sequence
from compression import zstd
from copy import replace
from zlib import crc32

import orjson
from msgspec import Struct

from gateway.config.snapshot import Client
from gateway.core.endpoints import GOVERNED
from gateway.history.entry import MAX_ROWS, outcomes_of, stored_steps, to_line
from gateway.history.totals import SLOT_SECONDS, Kind, Total
from gateway.limits.quota import DAY
from gateway.request import Request
from gateway.steps import Attempt

FULL_REQUESTS = 800
FULL_BYTES = 4_000_000
MAX_HOSTS = 200
"""The most hosts with totals in one batch. Under an allow set, nearly every refused host is new."""
_COMPRESSION_LEVEL = 1


class Batch(Struct, array_like=True):
    id: str
    first: int
    last: int
    """When its earliest and latest requests began, in milliseconds."""
    requests: int
    terms: bytes
    """A four-byte hash of each id, client, outcome and domain. A match may be a false one."""
    body: bytes

    @property
    def lines(self) -> bytes:
        return zstd.decompress(self.body)


class QueuedBatch(Struct, array_like=True):
    """One file of the queue: a batch and its totals and policies, written in one transaction."""

    writer: str
    batch: Batch
    totals: list[Total]
    policies: list[tuple[str, str, str]]
    """A config's version, a policy's name, and its files' texts as JSON."""


class BatchBuilder:
    """Collects finished requests and their totals on the event loop."""

    def __init__(self) -> None:
        self.bytes = 0
        self.policies: list[tuple[str, str, str]] = []
        self._lines: list[bytes] = []
        self._times: list[float] = []
        self._terms: set[str | None] = set()
        self._hosts: set[str | None] = set()
        self._totals: dict[tuple[Kind, int, str], Total] = {}
        self._callers: dict[tuple[int, str, str], Total] = {}

    def __bool__(self) -> bool:
        return bool(self._lines or self._totals)

    @property
    def requests(self) -> int:
        return len(self._lines)

    @property
    def full(self) -> bool:
        return self.requests >= FULL_REQUESTS or self.bytes >= FULL_BYTES

    def keep(self, request: Request, audit_line: bytes) -> None:
        """Store the request's line and index its terms. `count` adds it to the totals."""
        totals, hosts = request.summary, self._hosts
        # A link can hold what the guard found.
        links = request.logged_query is not None and not request.guarded
        line = to_line(audit_line, stored_steps(request.steps, hosts, links=links))
        self._lines.append(line)
        self._times.append(request.time)
        self.bytes += len(line)
        outcomes = outcomes_of(request.code, bool(totals.refused), bool(totals.would_refuse))
        self._terms.update((request.id, request.client.name), outcomes)
        for host, _ in (*totals.refused, *totals.would_refuse):
            hosts.add(host)
        for page in totals.pages:
            hosts.add(page.host)

    def keep_policy(self, request: Request) -> None:
        texts = orjson.dumps(request.client.policy.texts).decode()
        self.policies.append((request.snapshot.version, request.client.policy.name, texts))

    def count(self, request: Request) -> None:
        if request.endpoint not in GOVERNED:
            return
        totals, day, failed = request.summary, int(request.time // DAY), request.code is not None
        caller = self._caller(day, request.client)
        caller.requests += 1
        caller.failed += failed
        caller.counted += request.counted
        caller.hits += totals.cache == "hit"
        caller.credits_saved += totals.credits_saved
        caller.delivered += totals.delivered
        caller.removed += totals.filtered + totals.unresolved
        caller.would_remove += totals.would_remove
        slot = self._total(Kind.SLOT, int((request.time + request.seconds) // SLOT_SECONDS), "")
        slot.requests += 1
        slot.failed += failed
        slot.seconds += request.seconds
        slot.slowest = max(slot.slowest, request.seconds)
        for host in {host for host, _ in totals.refused if host}:
            self._total(Kind.HOST, day, host).requests += 1
        for step in request.steps:
            for attempt in step.attempts:
                self._count_call(day, caller, attempt)
            for verdict in step.would_remove[:MAX_ROWS]:
                self._total(Kind.HOST, day, verdict.host or "").would_remove += 1

    def count_late_call(self, day: int, client: Client, attempt: Attempt) -> None:
        self._count_call(day, self._caller(day, client), attempt)

    def build(self, writer: str) -> QueuedBatch:
        terms = _domain_terms(self._hosts).union(filter(None, self._terms))
        times = self._times or [0]
        span = math.floor(min(times) * 1000) - 1, math.ceil(max(times) * 1000)
        body = zstd.compress(b"".join(self._lines), _COMPRESSION_LEVEL)
        stored = Batch(secrets.token_hex(8), *span, self.requests, packed(terms), body)
        hosts = (each for each in self._totals.values() if each.kind is Kind.HOST)
        totals = heapq.nlargest(
            MAX_HOSTS, hosts, key=lambda each: each.requests + each.would_remove
        )
        totals += (each for each in self._totals.values() if each.kind is not Kind.HOST)
        for (_, client, team), caller in self._callers.items():
            totals.append(replace(caller, name=client))
            totals.append(replace(caller, kind=Kind.TEAM, name=team))
        return QueuedBatch(writer, stored, totals, self.policies)

    def _count_call(self, day: int, caller: Total, attempt: Attempt) -> None:
        upstream = self._total(Kind.UPSTREAM, day, attempt.upstream)
        upstream.requests += 1
        upstream.counted += 1
        upstream.failed += attempt.outcome != "ok"
        for total in (caller, upstream):
            total.credits += attempt.credits
            total.cost += attempt.cost

    def _caller(self, day: int, client: Client) -> Total:
        key = day, client.name, client.team.name if client.team else ""
        return self._callers.get(key) or self._callers.setdefault(key, Total(Kind.CLIENT, day, ""))

    def _total(self, kind: Kind, period: int, name: str) -> Total:
        key = kind, period, name
        return self._totals.get(key) or self._totals.setdefault(key, Total(*key))


def packed(terms: Collection[str]) -> bytes:
    return struct.pack(f"<{len(terms)}I", *map(crc32, map(str.encode, terms)))


def host_term(host: str) -> str:
    return host.removeprefix("www.")


def _domain_terms(hosts: Iterable[str | None]) -> set[str]:
    """List each host and its parent domains, so that a search for a domain finds its subdomains."""
    terms, level = set[str](), {host_term(host) for host in hosts if host}
    while level:
        terms |= level
        level = {name.partition(".")[2] for name in level} - terms - {""}
    return terms


def merged(batches: Sequence[Batch]) -> Batch:
    terms = {each.terms[n : n + 4] for each in batches for n in range(0, len(each.terms), 4)}
    return Batch(
        batches[0].id,
        min(each.first for each in batches),
        max(each.last for each in batches),
        sum(each.requests for each in batches),
        b"".join(terms),
        zstd.compress(b"".join(each.lines for each in batches), _COMPRESSION_LEVEL),
    )
