"""Configured upstreams and routes, and what a request carries to them and back."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import httpx

from gateway.endpoints import RESOLVE, SCRAPE, Endpoint, Json
from gateway.observe.record import Record
from gateway.providers.base import Provider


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
    resolve_budget_seconds: float = 5
    bench_seconds: float = 30
    max_concurrency: int | None = None
    requests_per_second: float | None = None

    @cached_property
    def identity(self) -> str:
        """Equal across reloads and replicas for as long as it is the same account."""
        parts = (self.name, self.provider.name, self.base_url, self.scrape_base_url, self.key)
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def serves(self, endpoint: Endpoint) -> bool:
        if endpoint is SCRAPE and self.scrape_base_url is None:
            return False
        return self.provider.serves(endpoint)


def origin_of(url: str) -> str:
    """All of an endpoint that may be shown."""
    parsed = httpx.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}"


@dataclass(frozen=True, slots=True)
class Route:
    upstreams: tuple[Upstream, ...]
    deadline_seconds: float
    fuse: bool = False


@dataclass(slots=True)
class Errand:
    """What sending needs to know of the request that it is for."""

    record: Record
    via: str
    caller_key: str | None = field(default=None, repr=False)
    fresh: bool = False
    """The caller asked to bypass the cache."""
    deadline: float = 0


@dataclass(slots=True)
class Received:
    """An upstream's successful answer to one exchange."""

    body: bytes
    replies: list[Json]
    worth_keeping: bool


def credits_of(reply: Json, endpoint: Endpoint) -> float:
    """What a reply says it cost. Older replies do not say, and cost one."""
    credits = reply.get("credits")
    if isinstance(credits, (int, float)) and 0 <= credits < 1e6:
        return credits
    return 0 if endpoint is RESOLVE else 1


@dataclass(slots=True)
class Page:
    """One upstream's unfiltered reply to one search, in Serper's shape."""

    reply: Json
    upstream: Upstream
    stored_as: str | None = None
    """Its key, if it came from the cache with no wait."""
    num: int | None = None
    """The most rows to deliver, where the upstream may give more."""
    ignored: tuple[str, ...] = ()


Pages = list[list[Page]]
"""For each search of a request, its pages: one, unless it was fused or sharded."""
