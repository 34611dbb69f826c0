"""The running gateway: its long-lived parts, wired together, started and stopped as one."""

import asyncio
import logging
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

import httpx

from gateway.answers.answerer import Answerer
from gateway.config.files import shown
from gateway.config.live import LiveConfig
from gateway.config.loader import Loader
from gateway.config.snapshot import Snapshot
from gateway.core.errors import ConfigError, Fault
from gateway.core.pool import Memory, Pool
from gateway.core.redis_link import RedisLink
from gateway.history.recorder import Recorder
from gateway.limits.limits import Limits
from gateway.limits.quota import Quota, Team
from gateway.outbound.cache import Cache
from gateway.reader.reader import Reader
from gateway.reader.sources import PageSources
from gateway.reader.walk import PageWalker
from gateway.reader.workers import Workers
from gateway.records.audit import audit_line
from gateway.records.logs import configure_logging
from gateway.records.output import LineWriter
from gateway.records.stats import Stats
from gateway.request import Request, new_id
from gateway.search.searcher import Searcher
from gateway.search.steering import SteeredSearch
from gateway.upstream.client import UpstreamClient
from gateway.upstream.health import HealthBoard
from gateway.upstream.lookup import ReplyLookup
from gateway.upstream.resolver import Resolver
from gateway.upstream.router import Router

if TYPE_CHECKING:
    from gateway.records.traces import Traces

log = logging.getLogger(__name__)

STDOUT = 1


class Gateway:
    def __init__(self, loader: Loader, transport: httpx.AsyncBaseTransport) -> None:
        """Load the config, or raise ConfigError. The transport is closed when the gateway stops."""
        self.config = LiveConfig(loader)
        snapshot = self.config.snapshot
        self.redis = RedisLink(url) if (url := snapshot.server.redis_url) else None
        self.cache, self.page_cache = Cache(self.redis), Cache(self.redis)
        """Two caches, so that neither searches nor pages can evict the other."""
        self.limits = Limits(snapshot.state_dir, self.redis)
        self.board = HealthBoard()
        self.slots, self.memory = Pool(), Pool()
        """What the requests in flight hold."""

        self.history, self.workers = Recorder(), Workers()
        self._transport = transport
        client, router = UpstreamClient(transport, self.board), Router(self.board)
        lookup = ReplyLookup(client, self.cache)
        self._resolver = Resolver(
            client, self.cache, self.board, self.memory, self.history.add_call
        )
        sources = PageSources(
            PageWalker(self.page_cache, self.workers), router, ReplyLookup(client, self.page_cache)
        )
        self.reader = Reader(sources, self._resolver, self.workers, self.redis)
        upstreams = SteeredSearch(lookup, self.board)
        self.searcher = Searcher(router, upstreams, self._resolver, self.reader)
        self.answerer = Answerer(self.searcher, self.reader, self.cache, transport)

        self.stats = Stats()
        self._traces: Traces | None = None
        self.audit: LineWriter | None = None
        self.via = f"1.1 serpgate-{secrets.token_hex(6)}"
        self.on_import: Callable[[], None] = lambda: None
        """Called when a large library has been imported late."""
        self.draining = False
        self._tasks: list[asyncio.Task[None]] = []

    def keep_running(self, work: Coroutine[Any, Any, None]) -> None:
        """Run something in the background until the gateway stops."""
        self._tasks.append(asyncio.create_task(work))
        self._tasks[-1].add_done_callback(_report_crash)

    def new_request(self, endpoint: str) -> Request:
        """Begin a request from a caller who is not yet known."""
        return Request(
            id=new_id(),
            time=time.time(),
            endpoint=endpoint,
            snapshot=self.config.snapshot,
            memory=Memory(self.memory),
            via=self.via,
        )

    def record(self, request: Request) -> None:
        """Put an ended request in the metrics, the history, the audit log and the traces."""
        self.stats.add(request)
        line = audit_line(request)
        self.history.add(request, line)
        if self.audit:
            self.audit.write(line)
        if self._traces:
            self._traces.add(request)

    @asynccontextmanager
    async def running(self, *, audit: bool = True, serving: bool = True) -> AsyncIterator[None]:
        """Start the parts, and stop them after the block.

        A command that is not `serving` has no history or traces, and takes no share of any limit.
        """
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._transport.aclose)
            if serving:
                await stack.enter_async_context(self.history.running())
                if traces := _open_traces():
                    self._traces = traces
                    stack.push_async_callback(asyncio.to_thread, traces.close)
            if self.redis:
                stack.push_async_callback(_stop, [asyncio.create_task(self.redis.run())])
            stack.push_async_callback(self.limits.close)
            stack.push_async_callback(self._resolver.aclose)
            stack.push_async_callback(self.workers.aclose)
            self._apply(self.config.snapshot)
            if audit:
                self.audit = LineWriter(STDOUT)
                stack.callback(_close_audit, self.audit)
            stack.push_async_callback(_stop, self._tasks)
            self.keep_running(self.config.run(self._transport, self._apply))
            if serving:
                self.keep_running(self.limits.run(self._quotas, self._teams))
                if self.redis:
                    self.keep_running(self.limits.store.follow_changes())
            yield

    def _teams(self) -> Iterable[Team]:
        return self.config.snapshot.teams.values()

    def _quotas(self) -> list[Quota]:
        clients = self.config.snapshot.by_name.values()
        return [each.quota for each in clients] + [each.quota for each in self._teams()]

    def _apply(self, snapshot: Snapshot) -> None:
        configure_logging(snapshot.server.log_level, snapshot.own_keys)
        cache, reader = snapshot.cache, snapshot.reader
        self.cache.configure(cache.ttl_seconds, half := int(cache.max_megabytes * 1e6 / 2))
        # Turning the cache off turns it off for pages too, unless they have a time of their own.
        keeps_pages = cache.ttl_seconds or "ttl_seconds" in reader.model_fields_set
        self.page_cache.configure(reader.ttl_seconds if keeps_pages else 0, half)
        self.history.configure(snapshot.history)
        self.workers.configure(reader.workers)
        self.board.configure(snapshot.upstreams.values())
        self.slots.limit = snapshot.server.max_in_flight
        self.memory.limit = snapshot.server.in_flight_bytes

    async def open_ledger(self) -> None:
        """Refuse to start, with ConfigError, if the ledger is needed and cannot be used."""
        budgets = any(team.budget is not None for team in self._teams())
        if budgets or any(quota.per_day for quota in self._quotas()):
            await self.limits.store.sync()
            if why := self.limits.store.fault:
                problem = f"cannot hold the daily counts ({why}); name a writable folder"
                raise ConfigError([Fault(shown(self.config.path), "server.state_dir", problem)])


def _open_traces() -> Traces | None:
    """Start tracing, if the standard variables name somewhere to send traces."""
    named = ("TRACES_EXPORTER", "EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT")
    given = [value for name in named if (value := os.environ.get(f"OTEL_{name}"))]
    if not given or "none" in given:
        return None
    try:
        from gateway.records.traces import Traces

        return Traces()
    except ImportError, LookupError:
        log.warning("OTEL_* asks for traces, but the otel extra or that exporter is not installed")
        return None


def _report_crash(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.critical("a background task has died; restart the gateway", exc_info=error)


async def _stop(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _close_audit(audit: LineWriter) -> None:
    if lost := audit.close():
        log.warning("%d audit lines were dropped because stdout was not being read", lost)
