"""Prometheus metrics, read from the gateway's own totals when they are scraped.

Labels come from the config or from a fixed set, never from a caller or an upstream.
"""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from starlette.responses import Response

from gateway.core.money import to_dollars
from gateway.records.stats import LATENCY_BOUNDS
from gateway.runtime import Gateway

_Samples = Iterable[tuple[Sequence[object], float]]


def render_metrics(gateway: Gateway) -> Response:
    return Response(generate_latest(_Collector(gateway)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Collector(Collector):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def collect(self) -> Iterator[Metric]:
        yield from ProcessCollector(registry=None).collect()
        for group in (_traffic, _upstreams, _state):
            yield from group(self._gateway)


def _traffic(gateway: Gateway) -> Iterator[Metric]:
    stats = gateway.stats
    yield _counter("requests", "Requests", stats.requests.items(), "endpoint", "status")
    durations = HistogramMetricFamily(
        "serpgate_request_duration_seconds", "Time to answer", labels=["endpoint"]
    )
    bounds = [*map(str, LATENCY_BOUNDS), "+Inf"]
    for endpoint, latencies in stats.latencies.items():
        buckets = list(zip(bounds, accumulate(latencies.counts), strict=True))
        durations.add_metric([endpoint], buckets, latencies.total)
    yield durations
    rows = [([name], getattr(stats, name)) for name in ("delivered", "filtered", "unresolved")]
    yield _counter("results", "Rows of the main list", rows, "outcome")
    yield _counter("results_by_breadcrumb", "Rows with opaque links", stats.by_breadcrumb)
    reported = [([policy], count) for policy, count in stats.would_remove.items()]
    yield _counter("results_would_remove", "Rows that report mode flagged", reported, "policy")
    yield _counter("cost_dollars", "What requests have cost", to_dollars(stats.cost))
    yield _counter("pages", "Reads", stats.pages.items(), "by", "outcome")
    lookups = [([result], stats.cache[result]) for result in ("hit", "miss")]
    yield _counter("cache_requests", "Requests by cache result", lookups, "result")
    yield _counter("credits_saved", "Credits that the cache saved", stats.credits_saved)
    yield _gauge("in_flight", "Requests being answered", gateway.slots.used)
    yield _gauge("in_flight_bytes", "Memory set aside for them", gateway.memory.used)


def _upstreams(gateway: Gateway) -> Iterator[Metric]:
    upstreams = gateway.config.snapshot.upstreams
    board = [([name], gateway.board.of(upstream)) for name, upstream in upstreams.items()]
    attempts = [([*name, code], n) for name, h in board for code, n in h.attempts.items()]
    yield _counter("upstream_attempts", "Calls made", attempts, "upstream", "outcome")
    credits = [(name, health.credits) for name, health in board]
    yield _counter("credits_spent", "Credits that upstreams charged", credits, "upstream")
    benched = [(name, bool(health.benched_for)) for name, health in board]
    yield _gauge("upstream_benched", "1 while benched", benched, "upstream")
    waiting = [(name, health.queue.waiting) for name, health in board]
    yield _gauge("upstream_waiting", "Calls in the pacing queue", waiting, "upstream")


def _state(gateway: Gateway) -> Iterator[Metric]:
    config = gateway.config
    yield _gauge("config_stale", "1 while the files on disk are refused", bool(config.faults))
    yield _gauge("config_info", "The live config", [([config.snapshot.version], 1)], "version")
    reloads = [([result], config.reloads[result]) for result in ("applied", "refused")]
    yield _counter("config_reloads", "Reloads", reloads, "result")
    yield _gauge("cache_bytes", "Size of this process's cache", gateway.cache.bytes)
    yield _gauge("page_cache_bytes", "Size of its cache of pages", gateway.page_cache.bytes)
    yield _gauge("reader_workers", "Worker processes", gateway.workers.running)
    dropped = gateway.audit.dropped if gateway.audit else 0
    yield _counter("audit_dropped", "Audit lines that stdout did not take", dropped)
    history = gateway.history
    yield _gauge("history_failing", "1 while it cannot be written", bool(history.fault))
    yield _gauge("history_waiting_bytes", "Records on their way to it", history.waiting_bytes)
    yield _counter("history_dropped", "Records that found no room to wait", history.dropped)
    yield _gauge("tasks", "asyncio tasks alive", len(asyncio.all_tasks()))
    if gateway.redis:
        yield _gauge("redis_up", "1 while Redis answers", gateway.redis.up)


def _counter(name: str, text: str, samples: _Samples | float, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"serpgate_{name}", text, labels=labels), samples)


def _gauge(name: str, text: str, samples: _Samples | float, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"serpgate_{name}", text, labels=labels), samples)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, samples: _Samples | float) -> Metric:
    for labels, value in samples if isinstance(samples, Iterable) else [((), samples)]:
        family.add_metric([str(label) for label in labels], float(value))
    return family
