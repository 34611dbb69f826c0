"""Steering a provider toward allowed sources, by its own domain lists or else by operators."""

from contextlib import suppress
from copy import replace

from msgspec import Struct

from gateway.core.errors import GatewayError
from gateway.policy.query import MAX_QUERY, SHORT_QUERY, Steering, compose
from gateway.providers.translate.search import Supports
from gateway.providers.translate.sites import Sites


class Steered(Struct, frozen=True):
    query: str
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


def steer(query: str, sites: Sites, steering: Steering, supports: Supports) -> list[Steered]:
    """Return one entry for each call. There are several only if a wide allow set is sharded."""
    allow, deny, lists = steering.allow, steering.deny, supports.domains
    if steering.unwanted and _fits(wider := (*deny, *steering.unwanted), lists.exclude):
        deny = wider
    if not supports.operators:
        query, deny = sites.words, (*deny, *sites.exclude)
        allow = steering.allow_within(sites.include)

    exclude = deny if _fits(deny, lists.exclude) else ()
    if _fits(allow, lists.include):
        groups = [allow]
    elif supports.operators and (allow or not exclude):
        return [Steered(text) for text in _with_operators(query, steering, supports)]
    elif lists.include and _fits(allow, lists.include * steering.max_shards):
        groups = [allow[i : i + lists.include] for i in range(0, len(allow), lists.include)]
    elif _fits(steering.required, lists.include):
        groups = [steering.required]
    else:
        return [Steered(query, (), exclude)]

    if not lists.together:
        exclude = ()
    if supports.operators and not exclude:
        (query,) = _with_operators(query, replace(steering, allow=(), required=()), supports)
    return [Steered(query, group, exclude) for group in groups]


def too_long_to_steer(
    query: str, steered: list[Steered], steering: Steering, supports: Supports
) -> bool:
    """Say whether a shorter query would have been given operators that this one was not."""
    if not supports.operators or len(query) < SHORT_QUERY:
        return False
    brief = steer("q", Sites("q"), steering, supports)
    return (
        steered[0].query.count("site:") - query.count("site:") < brief[0].query.count("site:")
        and len(steered) == 1
    )


def _fits(domains: tuple[str, ...], limit: int) -> bool:
    # No provider documents what a bare TLD means in its lists.
    return 0 < len(domains) <= limit and all("." in domain for domain in domains)


def _with_operators(query: str, steering: Steering, supports: Supports) -> list[str]:
    with suppress(GatewayError):
        queries = compose(query, steering, min(supports.max_query, MAX_QUERY))
        if all(map(supports.takes_words, queries)):
            return queries
    return [query]
