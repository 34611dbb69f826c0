"""The one way out. `send` owns each call's queue, deadline, size, retries, record and cost."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Coroutine, Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any

import httpx

from gateway.core.errors import GatewayError
from gateway.outbound.caller import Caller
from gateway.outbound.flights import Flight
from gateway.outbound.incoming import Incoming
from gateway.outbound.queue import FairQueue
from gateway.outbound.retry import with_retries
from gateway.steps import Attempt, Step

_finishing: dict[asyncio.Task[Any] | None, bool] = {}
"""The tasks that have a call on the wire which must finish, and whether each is to stop then."""


class Call[T](ABC):
    """One kind of call: how to send it, how to read its reply, and what it costs."""

    name: str
    """What the records call the other end."""
    max_bytes: int
    """The largest reply, once inflated."""
    seconds = math.inf
    """The longest that one attempt may take, from connecting to the reply's last byte."""
    connection_bytes = 56_000
    """The memory that its connection takes."""
    queue: FairQueue | None = None
    queue_seconds = math.inf
    max_retries = 0
    retry_budget_seconds = 0.0
    paid = False
    """It may cost money, so the team's budget must allow it."""
    must_finish = False
    """Once sent it is never given up, since only its reply says what it cost."""

    @abstractmethod
    def open(self, seconds: float) -> Awaitable[httpx.Response]:
        """Send the request. Raise httpx.ConnectError only if nothing was sent.

        A call that must finish is never cancelled, so its transport must end it within `seconds`.
        """

    @abstractmethod
    async def read(self, reply: Incoming) -> T: ...

    @abstractmethod
    def explain(self, failure: httpx.RequestError) -> Exception:
        """Put a failure in this kind's own words. PoolTimeout means that time ran out unsent."""

    def price(self, result: T | None) -> tuple[float, int]:
        """Return the credits and the cost of a call. With no result, estimate them."""
        return 0, 0

    def note(self, attempt: Attempt) -> None:  # noqa: B027
        """Learn from an attempt that has ended."""


def send[T](
    call: Call[T], caller: Caller, step: Step, flight: Flight[Any] | None = None
) -> Awaitable[T]:
    """Make a call for a caller, within the step's deadline, and record each attempt in the step."""
    attempt = partial(_attempt, call, caller, step, flight)
    if call.max_retries:
        return with_retries(attempt, call, step.deadline, sleep=caller.sleep)
    return attempt()


async def all_or_none[T](jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run jobs at once. If one fails, stop the rest, but let what they have sent finish."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            if task in _finishing:
                _finishing[task] = True
            else:
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _attempt[T](call: Call[T], caller: Caller, step: Step, flight: Flight[Any] | None) -> T:
    if (now := time.monotonic()) >= step.deadline:
        raise call.explain(httpx.PoolTimeout(""))
    queue, owner = call.queue, ""
    if queue:
        give_up = min(now + call.queue_seconds, step.deadline)
        owner = await queue.acquire(
            caller, None if call.queue_seconds == math.inf else give_up, flight
        )
    task, held = asyncio.current_task(), 0
    try:
        caller.check_present()
        if call.paid and caller.allowance:
            caller.allowance.check_budget()
        caller.memory.take(call.connection_bytes)
        held = call.connection_bytes
        if call.must_finish:
            _finishing[task] = False
        return await _exchange(call, caller, step)
    finally:
        caller.memory.give_back(held)
        if queue:
            queue.release(owner)
        if _finishing.pop(task, False) and task:
            task.cancel()


async def _exchange[T](call: Call[T], caller: Caller, step: Step) -> T:
    """Send one request and read its reply. However that ends, record it and pay for it."""
    began = time.monotonic()
    seconds = max(min(call.seconds, step.deadline - began), 0)
    result, outcome, billable = None, "cancelled", call.paid
    try:
        try:
            limit = nullcontext() if call.must_finish else caller.waiting(began + seconds)
            async with limit:
                response = await call.open(seconds)
                try:
                    billable &= response.status_code < 300
                    result = await call.read(Incoming(response, call.max_bytes, caller.memory))
                finally:
                    assert isinstance(response.stream, httpx.AsyncByteStream)
                    await response.stream.aclose()
        except TimeoutError:
            raise call.explain(httpx.ReadTimeout("")) from None
        except httpx.RequestError as failure:
            billable &= not isinstance(failure, httpx.ConnectError)
            raise call.explain(failure) from None
        outcome = "ok"
        return result
    except GatewayError as error:
        outcome = error.code
        raise
    finally:
        credits, cost = call.price(result) if billable else (0, 0)
        seconds = time.monotonic() - began
        step.attempts.append(Attempt(call.name, outcome, began, seconds, billable, credits, cost))
        call.note(step.attempts[-1])
        if cost and caller.allowance:
            await caller.allowance.pay(cost)
