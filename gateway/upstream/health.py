"""What the gateway has learnt about each upstream. It outlives reloads."""

import logging
import time
from collections import Counter
from collections.abc import Iterable

from gateway.config.routes import Upstream
from gateway.core.endpoints import Endpoint
from gateway.outbound.queue import FairQueue
from gateway.upstream.failures import Blame, UpstreamError

log = logging.getLogger(__name__)

FAILURES_TO_BENCH = 3
UNSTEERED_SECONDS = 600
_MAX_UNSTEERED_KEYS = 10_000


class Health:
    def __init__(self) -> None:
        self.queue = FairQueue()
        self.benched_for: UpstreamError | None = None
        self.attempts: Counter[str] = Counter()
        self.credits = 0.0
        self.stated_costs: dict[Endpoint, int] = {}
        """What it last said that a call cost, to stand for a call whose reply is lost."""
        self.resolve_misses: set[object] = set()
        self.resolve_skipped_until = 0.0
        self._failures = 0
        self._probe_at = 0.0
        self._unsteered_until: dict[str | None, float] = {}

    @property
    def available(self) -> bool:
        """Whether it is in service, or due for the one request that probes it."""
        return self.benched_for is None or time.monotonic() >= self._probe_at

    def trying(self, upstream: Upstream) -> None:
        if self.benched_for:
            self._probe_at = time.monotonic() + upstream.bench_seconds

    def succeeded(self, upstream: Upstream) -> None:
        if self.benched_for:
            log.info("upstream %s is back in service", upstream.name)
        self.benched_for, self._failures = None, 0

    def failed(self, upstream: Upstream, error: UpstreamError) -> None:
        if error.blame in (Blame.CALLER, Blame.PROVIDER):
            return
        self._failures += 1
        if error.blame is Blame.ACCOUNT or self._failures >= FAILURES_TO_BENCH:
            if not self.benched_for:
                log.warning("upstream %s is benched: %s", upstream.name, error.message)
            self.benched_for = UpstreamError(error.status, error.code, error.message)
            self._probe_at = time.monotonic() + upstream.bench_seconds

    def takes_operators(self, caller_key: str | None) -> bool:
        return not self._unsteered_until or time.monotonic() >= self._unsteered_until.get(
            caller_key, 0
        )

    def refused_operators(self, upstream: Upstream, caller_key: str | None) -> None:
        if not self._unsteered_until:
            log.warning(
                "upstream %s is a free account that refuses site: operators, so queries go "
                "as the caller wrote them. Results are still filtered, but fewer will pass. "
                "Use a paid account, or set query_operators = false",
                upstream.name,
            )
        if len(self._unsteered_until) >= _MAX_UNSTEERED_KEYS:
            self._unsteered_until.clear()
        self._unsteered_until[caller_key] = time.monotonic() + UNSTEERED_SECONDS


class HealthBoard:
    def __init__(self) -> None:
        self._health: dict[str, Health] = {}

    def configure(self, upstreams: Iterable[Upstream]) -> None:
        """Keep the health of these upstreams. One with a new endpoint or key starts afresh."""
        current = {}
        for upstream in upstreams:
            current[upstream.identity] = health = self.of(upstream)
            health.queue.configure(upstream.max_concurrency, upstream.requests_per_second)
        self._health = current

    def of(self, upstream: Upstream) -> Health:
        # A request can outlive the snapshot that named its upstream.
        return self._health.get(upstream.identity) or Health()
