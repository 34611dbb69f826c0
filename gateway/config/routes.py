"""Configured upstreams and routes, and the replies that come from them."""

import hashlib
import math
from dataclasses import dataclass, field
from functools import cached_property

import httpx
from msgspec import Struct

from gateway.core.endpoints import SCRAPE, Endpoint, Json
from gateway.providers.base import Exchange, Provider

SHORT_RESOLVE_SECONDS = 1
LONG_RESOLVE_SECONDS = 5


@dataclass(frozen=True)
class Upstream:
    """An endpoint and its key. They live in one immutable object so that they stay paired."""

    name: str
    provider: Provider
    base_url: str = field(repr=False)
    scrape_base_url: str | None = field(default=None, repr=False)
    key: str | None = field(default=None, repr=False)
    key_label: str = ""
    """Where the operator should look when the key is refused."""
    key_source: str | None = field(default=None, repr=False)
    """The variable or file, which changes apart from the config. None for any other source."""
    forwards_key: bool = False
    model: str | None = None
    max_retries: int = 0
    retry_budget_seconds: float = 30
    timeout_seconds: float = 30
    resolve_budget_seconds: float | None = None
    cache_seconds: float = math.inf
    """The longest that its replies are kept, where that is less than the cache's own time."""
    cost_per_credit: int = 0
    bench_seconds: float = 30
    max_concurrency: int | None = None
    requests_per_second: float | None = None

    @cached_property
    def identity(self) -> str:
        """Equal across reloads and replicas for as long as it is the same account."""
        parts = (self.name, self.provider.name, self.base_url, self.scrape_base_url, self.key)
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def base_url_for(self, endpoint: Endpoint) -> str | None:
        return self.scrape_base_url if endpoint is SCRAPE else self.base_url

    def serves(self, endpoint: Endpoint) -> bool:
        return self.base_url_for(endpoint) is not None and self.provider.serves(endpoint)


def origin_of(url: str) -> str:
    """All of an endpoint that may be shown."""
    parsed = httpx.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}"


@dataclass(frozen=True)
class Route:
    upstreams: tuple[Upstream, ...]
    deadline_seconds: float
    fuse: bool = False
    reader_at: int | None = None
    """Where among the upstreams the gateway's own reader comes, if it does."""
    named: bool = False
    """The operator wrote this endpoint's route, so it is not the default one."""

    @cached_property
    def longest_seconds(self) -> float:
        """The deadline, and then the wait for opaque links."""
        waits = (u.resolve_budget_seconds or LONG_RESOLVE_SECONDS for u in self.upstreams)
        return self.deadline_seconds + max(waits, default=0)


class Received(Struct, frozen=True):
    """An upstream's successful answer to one exchange."""

    body: bytes
    replies: list[Json]
    stated_cost: float | None = None


class Reply(Struct, frozen=True):
    """One upstream's unfiltered reply to one search or read."""

    blocks: Json
    """Under Serper's names."""
    upstream: Upstream
    exchange: Exchange
    size: int
    """In bytes, as it came."""
    stored: bool
    """It came from the cache, with no wait."""


Replies = list[list[Reply]]
"""For each search or page of a step: one reply, unless it was fused or sharded."""


def size_of(replies: Replies) -> int:
    return sum([reply.size for own in replies for reply in own])


def credits_of(reply: Json, endpoint: Endpoint) -> float:
    """What a reply says it cost. Older replies do not say."""
    credits = reply.get("credits")
    return credits if isinstance(credits, (int, float)) and 0 <= credits < 1e6 else endpoint.credits
