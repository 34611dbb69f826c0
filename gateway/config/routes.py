"""The configured upstreams, and the routes that list them."""

import hashlib
import math
from functools import cached_property

import httpx
from msgspec import Struct

from gateway.core.endpoints import SCRAPE, Endpoint
from gateway.core.values import Confidential
from gateway.providers.base import Provider

SHORT_RESOLVE_SECONDS = 1
LONG_RESOLVE_SECONDS = 5


class Upstream(Confidential, Struct, frozen=True, dict=True):
    """An endpoint and its key. They live in one immutable object so that they stay paired."""

    name: str
    provider: Provider
    base_url: str
    scrape_base_url: str | None = None
    key: str | None = None
    key_label: str = ""
    """Where the operator should look when the key is refused."""
    key_source: str | None = None
    """The key's variable or file, if it has one. That can change apart from the config."""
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
        """A hash that stays the same, across reloads and replicas, while the account does."""
        parts = (self.name, self.provider.name, self.base_url, self.scrape_base_url, self.key)
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def base_url_for(self, endpoint: Endpoint) -> str | None:
        return self.scrape_base_url if endpoint is SCRAPE else self.base_url

    def serves(self, endpoint: Endpoint) -> bool:
        return self.base_url_for(endpoint) is not None and self.provider.serves(endpoint)


def origin_of(url: str) -> str:
    """Return a URL's scheme and host, which are all of it that may be shown."""
    parsed = httpx.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}"


class Route(Struct, frozen=True, dict=True):
    upstreams: tuple[Upstream, ...]
    deadline_seconds: float
    fuse: bool = False
    reader_at: int | None = None
    """Where among the upstreams the gateway's own reader comes, if it does."""
    named: bool = False
    """The operator wrote this endpoint's route, so it is not the default one."""

    @cached_property
    def longest_seconds(self) -> float:
        """The deadline plus the wait for opaque links."""
        waits = (u.resolve_budget_seconds or LONG_RESOLVE_SECONDS for u in self.upstreams)
        return self.deadline_seconds + max(waits, default=0)
