"""The requests of the last moment, on their way to becoming a parcel."""

import heapq
import math
import secrets
from copy import replace

import orjson

from gateway.config.snapshot import Client
from gateway.core.endpoints import GOVERNED
from gateway.history import batch
from gateway.history.batch import Batch, Parcel
from gateway.history.entry import MAX_ROWS, stored_steps, to_line
from gateway.history.outcomes import outcomes_of
from gateway.history.totals import SLOT_SECONDS, Kind, Total
from gateway.limits.quota import DAY
from gateway.request import Request
from gateway.steps import Attempt

MAX_HOSTS = 200
"""Whose totals one parcel holds. Under an allow set, nearly every refused host is a new one."""


class Pending:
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
        return self.requests >= batch.FULL_REQUESTS or self.bytes >= batch.FULL_BYTES

    def keep(self, request: Request, audit_line: bytes) -> None:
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
        own = self._caller(day, request.client)
        own.requests += 1
        own.failed += failed
        own.counted += request.counted
        own.hits += totals.cache == "hit"
        own.credits_saved += totals.credits_saved
        own.delivered += totals.delivered
        own.removed += totals.filtered + totals.unresolved
        own.would_remove += totals.would_remove
        slot = self._total(Kind.SLOT, int((request.time + request.seconds) // SLOT_SECONDS), "")
        slot.requests += 1
        slot.failed += failed
        slot.seconds += request.seconds
        slot.slowest = max(slot.slowest, request.seconds)
        for host in {host for host, _ in totals.refused if host}:
            self._total(Kind.HOST, day, host).requests += 1
        for step in request.steps:
            for attempt in step.attempts:
                self._count_call(day, own, attempt)
            for verdict in step.would_remove[:MAX_ROWS]:
                self._total(Kind.HOST, day, verdict.host or "").would_remove += 1

    def count_late_call(self, day: int, client: Client, attempt: Attempt) -> None:
        self._count_call(day, self._caller(day, client), attempt)

    def seal(self, writer: str) -> Parcel:
        terms = batch.domain_terms(self._hosts).union(filter(None, self._terms))
        times = self._times or [0]
        span = math.floor(min(times) * 1000) - 1, math.ceil(max(times) * 1000)
        packed, body = batch.packed(terms), batch.compressed(self._lines)
        stored = Batch(secrets.token_hex(8), *span, self.requests, packed, body)
        hosts = (each for each in self._totals.values() if each.kind is Kind.HOST)
        totals = heapq.nlargest(
            MAX_HOSTS, hosts, key=lambda each: each.requests + each.would_remove
        )
        totals += (each for each in self._totals.values() if each.kind is not Kind.HOST)
        for (_, client, team), own in self._callers.items():
            totals.append(replace(own, name=client))
            totals.append(replace(own, kind=Kind.TEAM, name=team))
        return Parcel(writer, stored, totals, self.policies)

    def _count_call(self, day: int, own: Total, attempt: Attempt) -> None:
        upstream = self._total(Kind.UPSTREAM, day, attempt.upstream)
        upstream.requests += 1
        upstream.counted += 1
        upstream.failed += attempt.outcome != "ok"
        for total in (own, upstream):
            total.credits += attempt.credits
            total.cost += attempt.cost

    def _caller(self, day: int, client: Client) -> Total:
        key = day, client.name, client.team.name if client.team else ""
        return self._callers.get(key) or self._callers.setdefault(key, Total(Kind.CLIENT, day, ""))

    def _total(self, kind: Kind, period: int, name: str) -> Total:
        key = kind, period, name
        return self._totals.get(key) or self._totals.setdefault(key, Total(*key))
