"""Retrying a call, with backoff, under one budget of time."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

from gateway.core.errors import GatewayError

log = logging.getLogger(__name__)

BACKOFF_SECONDS = (0.5, 1.0, 2.0)


class Retries(Protocol):
    """The settings of whatever is being retried."""

    name: str
    max_retries: int
    retry_budget_seconds: float


async def with_retries[T](
    attempt: Callable[[], Awaitable[T]],
    upstream: Retries,
    deadline: float,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
) -> T:
    """Retry while the errors allow it. The budget never cuts an attempt short."""
    expiry = min(clock() + upstream.retry_budget_seconds, deadline)
    for backoff in BACKOFF_SECONDS[: upstream.max_retries]:
        try:
            return await attempt()
        except GatewayError as error:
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


def _give_up(upstream: Retries, stage: str, error: GatewayError) -> None:
    log.warning(
        "upstream %s: retry budget spent %s; returning its last error (%s)",
        upstream.name,
        stage,
        error.code,
    )
