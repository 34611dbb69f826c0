"""Searching one upstream with the policy's steering, and again without a hint that it refuses."""

from collections.abc import Sequence
from copy import replace
from functools import partial

from gateway.config.routes import Upstream
from gateway.core.turns import SMALL_BYTES, in_turns
from gateway.outbound.caller import Caller
from gateway.policy.query import NO_STEERING, Steering
from gateway.providers.base import Exchange, Problem
from gateway.query import Feature, Query
from gateway.steps import Step
from gateway.upstream.failures import HintRefused
from gateway.upstream.health import HealthBoard
from gateway.upstream.lookup import ReplyLookup
from gateway.upstream.replies import Replies


class SteeredSearch:
    def __init__(self, lookup: ReplyLookup, board: HealthBoard) -> None:
        self._lookup = lookup
        self._board = board

    async def ask(
        self,
        upstream: Upstream,
        queries: Sequence[Query],
        steerings: Sequence[Steering],
        caller: Caller,
        step: Step,
    ) -> Replies:
        health, key = self._board.of(upstream), caller.upstream_key
        # Only a batch is long work.
        size = (len(queries) - 1) * SMALL_BYTES // 10
        plan = partial(_plan, upstream, queries, steerings)
        # Planned even if it will not be sent, so a query is too long on every day or on none.
        exchanges = await in_turns(partial(plan, ()), size)
        refused: list[Problem] = []
        if not health.takes_operators(key):
            exchanges = await in_turns(partial(plan, refused := [Problem.OPERATORS]), size)
        while True:
            try:
                replies = await self._lookup.get(upstream, exchanges, caller, step)
                break
            except HintRefused as refusal:
                refused.append(refusal.problem)
                before, exchanges = exchanges, await in_turns(partial(plan, refused), size)
                if _sent(exchanges) == _sent(before):
                    raise
        # Remembered only now: if the caller's own operators were the trouble, this failed too.
        if Problem.OPERATORS in refused and health.takes_operators(key):
            health.refused_operators(upstream, key)
        return replies


def _plan(
    upstream: Upstream,
    queries: Sequence[Query],
    steerings: Sequence[Steering],
    refused: Sequence[Problem],
) -> list[Exchange]:
    if Problem.OPERATORS in refused or Problem.STEERING in refused:
        steerings = [NO_STEERING] * len(queries)
    if not (Problem.COUNTRY in refused and any(query.country for query in queries)):
        return upstream.provider.plan_search(queries, steerings, upstream.model)
    queries = [replace(query, country=None) for query in queries]
    exchanges = upstream.provider.plan_search(queries, steerings, upstream.model)
    return [replace(each, ignored=(*each.ignored, Feature.COUNTRY)) for each in exchanges]


def _sent(exchanges: list[Exchange]) -> list[object]:
    return [exchange.body or exchange.query for exchange in exchanges]
