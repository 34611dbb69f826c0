"""Steering a query toward allowed sources. It is only a hint: the filter always runs."""

from collections.abc import Mapping, Sequence
from copy import replace

from msgspec import Struct

from gateway.core.errors import GatewayError
from gateway.policy.hosts import suffixes
from gateway.policy.narrowing import Narrowing

MAX_QUERY = 500
MAX_SHARDS = 10
SHORT_QUERY = 20
GOOGLE_READS_WORDS = 32


class Steering(Struct, frozen=True):
    allow: tuple[str, ...] = ()
    """The narrowest allow set that can be listed. It is sent whole or not at all."""
    required: tuple[str, ...] = ()
    """The domains that `include_domains` alone allows. They are sent if `allow` does not fit."""
    deny: tuple[str, ...] = ()
    max_shards: int = 1
    unwanted: tuple[str, ...] = ()
    """The domains that the caller excludes. They are sent if they fit."""
    paths: Mapping[str, Sequence[str]] = {}
    """The paths to send as operators in place of a host that is allowed only in part."""

    def narrowed(self, narrowing: Narrowing) -> Steering:
        if self is NO_STEERING:
            return self
        allow = self.allow_within(tuple(narrowing.include.hosts()))
        unwanted = tuple(domain for _, domain in sorted(narrowing.exclude.domains))
        return replace(self, allow=allow, unwanted=unwanted)

    def allow_within(self, wanted: tuple[str, ...]) -> tuple[str, ...]:
        """Narrow the allow set to a caller's. If the two do not overlap, the policy's is sent."""
        return (intersect(wanted, self.allow) or self.allow) if self.allow else wanted


NO_STEERING = Steering()


def with_operators(query: str, allow: Sequence[str], deny: Sequence[str]) -> str:
    if not allow and not deny:
        return query
    # The caller's words come first, because Google reads only so many.
    text = f"({query})"
    if allow:
        text += f" (site:{' OR site:'.join(allow)})"
    if deny:
        text += f" -site:{' -site:'.join(deny)}"
    return text


def room(allow: Sequence[str], deny: Sequence[str], limit: int = MAX_QUERY) -> int:
    """Return how many characters these operators leave for a query."""
    return limit - len(with_operators("", allow, deny))


def compose(query: str, steering: Steering, limit: int = MAX_QUERY) -> list[str]:
    """Return the queries to send: one, unless a wide allow set is split into shards."""
    if steering.paths:
        allow = (each for host in steering.allow for each in steering.paths.get(host, [host]))
        steering = replace(steering, allow=tuple(allow))
    deny = steering.deny
    for excluded in ((*deny, *steering.unwanted), deny):
        if len(whole := with_operators(query, steering.allow, excluded)) <= limit:
            return [whole]
    # Try small shards first, since Google then reads every word of each.
    readable = (GOOGLE_READS_WORDS + 1 - len(query.split())) // 2
    for most in (readable, limit):
        if shards := _shards(query, steering, limit, most):
            return [with_operators(query, shard, deny) for shard in shards]
    space = room(steering.required, deny, limit)
    if len(query) > space and (steering.required or deny):
        raise GatewayError(
            400,
            "query_too_long",
            f"q has {len(query)} characters, and the policy's restrictions leave room "
            f"for {max(space, 0)}; shorten it",
        )
    return [with_operators(query, steering.required, deny)]


def crowds_out_allow_set(query: str, steering: Steering) -> bool:
    """Say whether `compose` leaves out an allow set that would fit with a shorter query."""
    if steering.allow == steering.required or len(query) < SHORT_QUERY:
        return False

    def leaves_it_out(text: str) -> bool:
        return compose(text, steering) == [with_operators(text, steering.required, steering.deny)]

    return leaves_it_out(query) and not leaves_it_out("q")


def _shards(query: str, steering: Steering, limit: int, most: int) -> list[list[str]]:
    """Split the allow set into groups that each fit. Return none if that takes too many."""

    def fits(group: list[str]) -> bool:
        return len(group) <= most and len(query) <= room(group, steering.deny, limit)

    shards: list[list[str]] = []
    for domain in steering.allow if steering.max_shards > 1 else ():
        if shards and fits([*shards[-1], domain]):
            shards[-1].append(domain)
        elif len(shards) < steering.max_shards and fits([domain]):
            shards.append([domain])
        else:
            return []
    return shards


def intersect(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    """Return the domains that lie within both sets."""

    def inside(domains: Sequence[str], others: set[str]) -> list[str]:
        return [domain for domain in domains if not others.isdisjoint(suffixes(domain))]

    return tuple(dict.fromkeys(inside(first, set(second)) + inside(second, set(first))))
