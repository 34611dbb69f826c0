"""Choosing upstreams: one after another until one answers, or all at once."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from gateway.config.routes import Route, Upstream
from gateway.core.errors import GatewayError, NoMemory, outcome_of
from gateway.outbound.caller import Caller
from gateway.providers.base import Unsupported
from gateway.steps import Step
from gateway.upstream.failures import Blame, UpstreamError
from gateway.upstream.health import HealthBoard
from gateway.upstream.replies import Replies

Ask = Callable[[Upstream], Awaitable[Replies]]
Failed = dict[str, str]
"""The members of a fusion that gave nothing, with their error codes."""


class Router:
    def __init__(self, board: HealthBoard) -> None:
        self._board = board

    def ask(
        self, route: Route, caller: Caller, step: Step, ask: Ask
    ) -> Awaitable[tuple[Replies, Failed]]:
        if not route.upstreams:
            raise Unsupported(f"no upstream on this route serves /{step.endpoint.name}")
        return (
            self._all_at_once(route, step, ask)
            if route.fuse
            else self._in_order(route, caller, step, ask)
        )

    async def _in_order(
        self, route: Route, caller: Caller, step: Step, ask: Ask
    ) -> tuple[Replies, Failed]:
        upstreams = list(route.upstreams)
        if len(upstreams) > 1:
            # Benched ones go last rather than away: trying beats a certain failure.
            upstreams.sort(key=lambda upstream: not self._board.of(upstream).available)
        errors: list[GatewayError] = []
        for upstream in upstreams:
            step.upstream = upstream.name
            try:
                return await ask(upstream), {}
            except NoMemory:
                raise
            except GatewayError as error:
                errors.append(error.copy())
                if isinstance(error, UpstreamError) and error.blame is Blame.CALLER:
                    break
            caller.check_present()
            if time.monotonic() >= step.deadline:
                break
        raise _most_telling(errors)

    async def _all_at_once(self, route: Route, step: Step, ask: Ask) -> tuple[Replies, Failed]:
        async def answer_of(upstream: Upstream) -> Replies | GatewayError:
            health = self._board.of(upstream)
            if health.benched_for and not health.available and anyone_available:
                return health.benched_for
            return await outcome_of(ask(upstream))

        # Every wait below is bounded by the step's deadline, which is what ends stragglers.
        anyone_available = any(self._board.of(upstream).available for upstream in route.upstreams)
        answers = await asyncio.gather(*map(answer_of, route.upstreams))
        replies: Replies = [[] for _ in step.asked]
        errors = {}
        for upstream, answer in zip(route.upstreams, answers, strict=True):
            if isinstance(answer, GatewayError):
                errors[upstream.name] = answer
            else:
                replies = [ours + theirs for ours, theirs in zip(replies, answer, strict=True)]
        if not replies[0]:
            raise _most_telling(list(errors.values()))
        step.upstream = ",".join(u.name for u in route.upstreams if u.name not in errors)
        return replies, {name: error.code for name, error in errors.items()}


def _most_telling(errors: list[GatewayError]) -> GatewayError:
    """Prefer the last real failure to an upstream that could not take the request at all."""
    return next((e for e in reversed(errors) if isinstance(e, UpstreamError)), errors[-1]).copy()
