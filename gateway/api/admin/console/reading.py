"""Reading the history for a view, off the event loop."""

import asyncio
import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

import anyio
from starlette.requests import Request

from gateway.api.messages import parameters, whole_number
from gateway.core.errors import GatewayError, bad_request
from gateway.history.database import Database, HistoryError
from gateway.limits.quota import DAY
from gateway.runtime import Gateway

READ_SECONDS = 10
_THREADS = 4
_limiters: WeakKeyDictionary[Gateway, anyio.CapacityLimiter] = WeakKeyDictionary()


async def read[T](gateway: Gateway, work: Callable[[Database], T]) -> T:
    """Raises GatewayError."""
    if (storage := gateway.config.snapshot.history) is None:
        raise _unavailable("the history is turned off")

    def connected() -> T:
        with Database.reading(storage) as database:
            return work(database)

    # Not cancelled, so that a frozen database can take no more threads than the limit.
    limiter = _limiters.setdefault(gateway, anyio.CapacityLimiter(_THREADS))
    task = asyncio.create_task(anyio.to_thread.run_sync(connected, limiter=limiter))
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        return await asyncio.wait_for(asyncio.shield(task), READ_SECONDS)
    except TimeoutError:
        if limiter.statistics().tasks_waiting:
            task.cancel()
        raise _unavailable(f"the history did not answer within {READ_SECONDS} seconds") from None
    except HistoryError as error:
        raise _unavailable(str(error)) from None


def days_of(request: Request) -> tuple[int, int]:
    """The UTC days that `days` asks for, up to today."""
    today = int(time.time() // DAY)
    try:
        return today + 1 - whole_number(
            parameters(request.scope["query_string"]).get("days", 1)
        ), today
    except ValueError as error:
        raise bad_request(f"days {error}") from None


def _unavailable(why: str) -> GatewayError:
    return GatewayError(503, "history_unavailable", why)
