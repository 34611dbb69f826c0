"""The running gateway: its long-lived parts, wired together, started and stopped as one."""

import asyncio
import logging
import os
import secrets
import sqlite3
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

import httpx

from gateway.answers.answerer import Answerer
from gateway.config.files import shown
from gateway.config.live import LiveConfig
from gateway.config.loader import Loader
from gateway.config.snapshot import Snapshot
from gateway.core.errors import ConfigError, Fault
from gateway.core.pool import Pool
from gateway.core.redis_link import RedisLink
from gateway.history.recorder import Recorder
from gateway.limits.limits import Limits
from gateway.limits.quota import Quota
from gateway.outbound.cache import Cache
from gateway.reader.reader import Reader
from gateway.reader.sources import PageSources
from gateway.reader.walk import PageWalker
from gateway.records.audit import audit_line
from gateway.records.logs import configure_logging
from gateway.records.output import LineWriter
from gateway.records.record import Record
from gateway.records.stats import Stats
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
        """Raises ConfigError. The transport is closed when the gateway stops."""
        self.config = LiveConfig(loader)
        snapshot = self.config.snapshot
        self.redis = RedisLink(url) if (url := snapshot.server.redis_url) else None
        self.cache, self.page_cache = Cache(self.redis), Cache(self.redis)
        """Apart, so that neither searches nor pages can evict the other."""
        self.limits = Limits(snapshot.state_dir, self.redis)
        self.board = HealthBoard()
        self.slots, self.memory = Pool(), Pool()
        """What the requests in flight hold."""

        self._transport = transport
        client, router = UpstreamClient(transport, self.board), Router(self.board)
        lookup = ReplyLookup(client, self.cache)
        self._resolver = Resolver(client, self.cache, self.board, self.memory)
        self.walker = PageWalker(self.page_cache)
        sources = PageSources(self.walker, router, ReplyLookup(client, self.page_cache))
        self.reader = Reader(sources, self._resolver)
        upstreams = SteeredSearch(lookup, self.board)
        self.searcher = Searcher(router, upstreams, self._resolver, self.reader)
        self.answerer = Answerer(self.searcher, self.reader, self.cache)

        self.stats = Stats()
        self.history = Recorder()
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

    def record(self, record: Record) -> None:
        self.stats.add(record)
        line = audit_line(record)
        self.history.add(record, line)
        if self.audit:
            self.audit.write(line)
        if self._traces:
            self._traces.add(record)

    @asynccontextmanager
    async def running(self, *, audit: bool = True, history: bool = True) -> AsyncIterator[None]:
        """A command's own requests are in neither."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._transport.aclose)
            if history:
                await stack.enter_async_context(self.history.running())
                if traces := _open_traces():
                    self._traces = traces
                    stack.push_async_callback(asyncio.to_thread, traces.close)
            stack.push_async_callback(self._close_limits)
            stack.push_async_callback(self._resolver.aclose)
            stack.push_async_callback(self.walker.workers.aclose)
            stack.push_async_callback(self.answerer.aclose)
            self._apply(self.config.snapshot)
            if audit:
                self.audit = LineWriter(STDOUT)
                stack.callback(_close_audit, self.audit)
            stack.push_async_callback(_stop, self._tasks)
            self.keep_running(self.config.run(self._apply))
            if self.redis:
                self.keep_running(self.redis.run())
                self.keep_running(self.limits.run())
                self.keep_running(
                    self.limits.spending.run(lambda: self.config.snapshot.teams.values())
                )
            yield

    async def _close_limits(self) -> None:
        await self.limits.close({quota.client for quota in self._quotas()})

    def _quotas(self) -> list[Quota]:
        snapshot = self.config.snapshot
        return [c.quota for c in snapshot.clients.values()] + [
            t.quota for t in snapshot.teams.values()
        ]

    def _apply(self, snapshot: Snapshot) -> None:
        configure_logging(snapshot.server.log_level, snapshot.own_keys)
        cache, reader = snapshot.cache, snapshot.reader
        self.cache.configure(cache.ttl_seconds, half := int(cache.max_megabytes * 1e6 / 2))
        # Turning the cache off turns it off for pages too, unless they have a time of their own.
        keeps_pages = cache.ttl_seconds or "ttl_seconds" in reader.model_fields_set
        self.page_cache.configure(reader.ttl_seconds if keeps_pages else 0, half)
        self.history.configure(snapshot.history)
        self.walker.workers.configure(reader.workers)
        self.board.configure(snapshot.upstreams.values())
        self.slots.limit = snapshot.server.max_in_flight
        self.memory.limit = snapshot.server.in_flight_bytes

    async def open_ledger(self) -> None:
        """Better to refuse to start than to refuse every request."""
        budgets = any(team.budget is not None for team in self.config.snapshot.teams.values())
        if budgets or any(quota.per_day for quota in self._quotas()):
            try:
                await self.limits.open()
            except (sqlite3.Error, OSError) as error:
                why = error.strerror if isinstance(error, OSError) else error
                problem = f"cannot hold the daily counts ({why}); name a writable folder"
                raise ConfigError(
                    [Fault(shown(self.config.path), "server.state_dir", problem)]
                ) from None


def _open_traces() -> Traces | None:
    """Only where the standard variables name somewhere to send them."""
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
