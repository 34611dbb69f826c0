"""Running totals and recent history, for metrics and the console. All of it is bounded."""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from gateway.observe.record import Record

LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
SLOT_SECONDS = 10
SLOTS = 360
_RECENT = 50
_SHOWN_QUERY = 2000
_TRACKED_HOSTS = 2000


@dataclass(slots=True)
class Latencies:
    counts: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS) + 1))
    total: float = 0

    def quantile(self, share: float) -> float | None:
        """Estimated as Prometheus does: by interpolating within the bucket."""
        rank = share * sum(self.counts)
        bounds = (0, *LATENCY_BOUNDS, LATENCY_BOUNDS[-1])
        for index, count in enumerate(self.counts):
            if count and rank <= count:
                return bounds[index] + (bounds[index + 1] - bounds[index]) * rank / count
            rank -= count
        return None


@dataclass(slots=True)
class Slot:
    start: int
    failed: int = 0
    latencies: Latencies = field(default_factory=Latencies)


class Stats:
    def __init__(self) -> None:
        self.requests: defaultdict[tuple[str, int], int] = defaultdict(int)
        self.latencies: defaultdict[str, Latencies] = defaultdict(Latencies)
        self.cache = {"hit": 0, "miss": 0}
        self.delivered = self.filtered = self.unresolved = self.by_breadcrumb = 0
        self.credits = self.credits_saved = 0.0
        self.pages: Counter[tuple[str, str]] = Counter()
        self.refused_hosts: Counter[str] = Counter()
        self.slots: deque[Slot] = deque(maxlen=SLOTS)
        self.recent: deque[Record] = deque(maxlen=_RECENT)

    def add(self, record: Record) -> None:
        totals = record.totals
        self.requests[record.endpoint, record.status] += 1
        if totals.cache:
            self.cache[totals.cache] += 1
        self.delivered += totals.delivered
        self.filtered += totals.filtered
        self.unresolved += totals.unresolved
        self.by_breadcrumb += totals.by_breadcrumb
        self.credits += totals.credits
        self.credits_saved += totals.credits_saved
        if record.query and len(record.query) > _SHOWN_QUERY:
            record = record._replace(query=f"{record.query[:_SHOWN_QUERY]}… (see the audit log)")
        self.recent.append(record)

        bucket = bisect_left(LATENCY_BOUNDS, record.seconds)
        overall = self.latencies[record.endpoint]
        overall.counts[bucket] += 1
        overall.total += record.seconds
        slot = self._slot(record.time + record.seconds)
        slot.latencies.counts[bucket] += 1
        slot.failed += record.status >= 400

        for page in totals.pages:
            self.pages[page.by or "", page.outcome] += 1
        for host, _ in totals.refused:
            if host:
                self.refused_hosts[host] += 1
        if len(self.refused_hosts) > _TRACKED_HOSTS:
            self.refused_hosts = Counter(dict(self.refused_hosts.most_common(_TRACKED_HOSTS // 2)))

    def _slot(self, now: float) -> Slot:
        if not self.slots or now >= self.slots[-1].start + SLOT_SECONDS:
            self.slots.append(Slot(int(now // SLOT_SECONDS) * SLOT_SECONDS))
        return self.slots[-1]
