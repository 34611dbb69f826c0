"""Retries under one budget."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable

from gateway.config.routes import Upstream
from gateway.upstream.failures import UpstreamError

log = logging.getLogger(__name__)

BACKOFF_SECONDS = (0.5, 1.0, 2.0)


async def with_retries[T](
    attempt: Callable[[], Awaitable[T]],
    upstream: Upstream,
    deadline: float,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
) -> T:
    """The budget decides whether another attempt starts. It never cuts one short."""
    expiry = min(clock() + upstream.retry_budget_seconds, deadline)
    for backoff in BACKOFF_SECONDS[: upstream.max_retries]:
        try:
            return await attempt()
        except UpstreamError as error:
            if not error.retryable:
                raise
            wait = max(backoff * random.uniform(0.5, 1), error.hint or 0)
            if clock() + wait >= expiry:
                _give_up(upstream, "before the wait", error)
                raise
            log.debug("upstream %s: %s; retrying in %.2f s", upstream.name, error.code, wait)
            await sleep(wait)
            if clock() >= expiry:
                _give_up(upstream, "after the wait", error)
                raise
    return await attempt()


def _give_up(upstream: Upstream, stage: str, error: UpstreamError) -> None:
    log.warning(
        "upstream %s: retry budget spent %s; returning its last error (%s)",
        upstream.name,
        stage,
        error.code,
    )
