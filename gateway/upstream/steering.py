"""Searching one upstream with the policy's steering, or without where its account refuses it."""

from collections.abc import Sequence
from functools import partial

from gateway.bounds.turns import SMALL_BYTES, in_turns
from gateway.model.query import Query
from gateway.model.step import Step
from gateway.policy.query import NO_STEERING, Steering
from gateway.upstream.failures import OperatorsRefused
from gateway.upstream.health import HealthBoard
from gateway.upstream.lookup import ReplyLookup
from gateway.upstream.model import Replies, Upstream


class SteeredSearch:
    def __init__(self, lookup: ReplyLookup, board: HealthBoard) -> None:
        self._lookup = lookup
        self._board = board

    async def ask(
        self,
        queries: Sequence[Query],
        steerings: Sequence[Steering],
        step: Step,
        upstream: Upstream,
    ) -> Replies:
        health, key = self._board.of(upstream), step.caller.key
        plan = partial(upstream.provider.plan_search, queries, model=upstream.model)
        # Only a batch is long work.
        size = (len(queries) - 1) * SMALL_BYTES // 10
        # Planned even if it will not be sent, so a query is too long on every day or on none.
        exchanges = await in_turns(partial(plan, steerings), size)
        if health.takes_operators(key) or not _rewrites(steerings):
            try:
                return await self._lookup.get(upstream, exchanges, step)
            except OperatorsRefused:
                if not _rewrites(steerings):
                    raise
        exchanges = await in_turns(partial(plan, [NO_STEERING] * len(queries)), size)
        replies = await self._lookup.get(upstream, exchanges, step)
        # Remembered only now: if the caller's own operators were the trouble, this failed too.
        if health.takes_operators(key):
            health.refused_operators(upstream, key)
        return replies


def _rewrites(steerings: Sequence[Steering]) -> bool:
    return any(steering.allow or steering.deny or steering.unwanted for steering in steerings)
