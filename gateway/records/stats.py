"""This process's running totals, for its metrics."""

from bisect import bisect_left
from collections import Counter, defaultdict

from msgspec import Struct, field

from gateway.request import Request

LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Latencies(Struct):
    counts: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS) + 1))
    total: float = 0


class Stats:
    def __init__(self) -> None:
        self.requests: defaultdict[tuple[str, int], int] = defaultdict(int)
        self.latencies: defaultdict[str, Latencies] = defaultdict(Latencies)
        self.cache = {"hit": 0, "miss": 0}
        self.delivered = self.filtered = self.unresolved = self.by_breadcrumb = 0
        self.credits_saved = 0.0
        self.cost = 0
        self.would_remove: Counter[str | None] = Counter()
        """The rows that report mode flagged, by policy."""
        self.pages: Counter[tuple[str | None, str | None]] = Counter()

    def add(self, request: Request) -> None:
        totals = request.summary
        self.requests[request.endpoint, request.status] += 1
        if totals.cache:
            self.cache[totals.cache] += 1
        self.delivered += totals.delivered
        self.filtered += totals.filtered
        self.unresolved += totals.unresolved
        self.by_breadcrumb += totals.by_breadcrumb
        self.credits_saved += totals.credits_saved
        self.cost += totals.cost
        if totals.would_remove:
            self.would_remove[request.client.policy.name] += totals.would_remove
        latencies = self.latencies[request.endpoint]
        latencies.counts[bisect_left(LATENCY_BOUNDS, request.seconds)] += 1
        latencies.total += request.seconds
        for page in totals.pages:
            self.pages[page.by or "", page.outcome] += 1
