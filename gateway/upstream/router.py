"""Choosing upstreams: one after another until one answers, or all at once."""

import asyncio
import time
from collections.abc import Awaitable

from gateway.endpoints import SCRAPE, SearchRequest
from gateway.errors import GatewayError
from gateway.policy.query import Steering
from gateway.providers.base import Unsupported
from gateway.upstream.failures import Blame, UpstreamError
from gateway.upstream.fetcher import Fetcher
from gateway.upstream.health import HealthBoard
from gateway.upstream.model import Errand, Pages, Route, Upstream

Failures = dict[str, GatewayError]
"""The members of a fusion that gave nothing."""


class Router:
    def __init__(self, fetcher: Fetcher, board: HealthBoard) -> None:
        self._fetcher = fetcher
        self._board = board

    def fetch(
        self, route: Route, request: SearchRequest, steering: Steering, errand: Errand
    ) -> Awaitable[tuple[Pages, Failures]]:
        if not route.upstreams:
            why = "; set scrape_base_url" if request.endpoint is SCRAPE else ""
            raise Unsupported(f"no upstream on this route serves /{request.endpoint.name}{why}")
        errand.deadline = time.monotonic() + route.deadline_seconds
        return (self._fuse if route.fuse else self._fail_over)(route, request, steering, errand)

    async def _fail_over(
        self, route: Route, request: SearchRequest, steering: Steering, errand: Errand
    ) -> tuple[Pages, Failures]:
        upstreams = list(route.upstreams)
        if len(upstreams) > 1:
            # Benched ones go last rather than away: trying beats a certain failure.
            upstreams.sort(key=lambda upstream: not self._board.of(upstream).available)
        errors: list[GatewayError] = []
        for upstream in upstreams:
            if errors and time.monotonic() >= errand.deadline:
                break
            errand.record.upstream = upstream.name
            try:
                return await self._fetcher.fetch(upstream, request, steering, errand), {}
            except GatewayError as error:
                errors.append(_without_frames(error))
                if isinstance(error, UpstreamError) and error.blame is Blame.CALLER:
                    break
        raise _most_telling(errors)

    async def _fuse(
        self, route: Route, request: SearchRequest, steering: Steering, errand: Errand
    ) -> tuple[Pages, Failures]:
        async def ask(upstream: Upstream) -> Pages | GatewayError:
            health = self._board.of(upstream)
            if health.benched_for and not health.available and anyone_available:
                return health.benched_for
            try:
                return await self._fetcher.fetch(upstream, request, steering, errand)
            except GatewayError as error:
                return _without_frames(error)

        # Every wait below is bounded by the errand's deadline, which is what ends stragglers.
        anyone_available = any(self._board.of(upstream).available for upstream in route.upstreams)
        answers = await asyncio.gather(*map(ask, route.upstreams))
        pages: Pages = [[] for _ in request.items]
        failures = {}
        for upstream, answer in zip(route.upstreams, answers, strict=True):
            if isinstance(answer, GatewayError):
                failures[upstream.name] = answer
            else:
                pages = [ours + theirs for ours, theirs in zip(pages, answer, strict=True)]
        if not pages[0]:
            raise _most_telling(list(failures.values()))
        errand.record.upstream = ",".join(u.name for u in route.upstreams if u.name not in failures)
        return pages, failures


def _without_frames(error: GatewayError) -> GatewayError:
    """Its frames hold the failed reply, of up to 10 MB, and keeping them would make a cycle."""
    error.__context__ = None
    return error.with_traceback(None)


def _most_telling(errors: list[GatewayError]) -> GatewayError:
    """The last real failure. That an upstream could not take the request says less."""
    error = next((e for e in reversed(errors) if isinstance(e, UpstreamError)), errors[-1])
    # A copy, since the same error may be shared with other requests.
    return GatewayError(error.status, error.code, error.message, retry_after=error.retry_after)
