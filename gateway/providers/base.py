"""What the shared code needs from a provider. Providers are pure: they never send."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any

import httpx
import orjson
from msgspec import Struct

from gateway.core.documents import trimmed
from gateway.core.endpoints import Endpoint, Json
from gateway.core.errors import GatewayError
from gateway.policy.query import Steering
from gateway.query import Feature, PageRequest, Query


class Unsupported(GatewayError):
    """This upstream cannot serve the request. Another on the route may."""

    def __init__(self, message: str, code: str = "unsupported") -> None:
        super().__init__(400, code, message)


class WrongShape(Exception):
    """The message completes the sentence "the reply ..."."""


class Problem(Enum):
    AUTH = auto()
    CREDITS = auto()
    RATE = auto()
    QUERY = auto()
    OPERATORS = auto()
    """The account takes no `site:` at all."""
    STEERING = auto()
    COUNTRY = auto()
    """This provider refuses one hint of this query. Without it, or elsewhere, it may succeed."""
    FAILED = auto()
    NO_HITS = auto()
    """Reported as an error by the provider, but an empty success to us."""


class Diagnosis(Struct, frozen=True):
    problem: Problem
    note: str = ""
    """Our own words, never the upstream's. They follow the upstream's name."""


class Auth(Struct, frozen=True):
    """The one field in which a provider takes its key."""

    name: str
    prefix: str = ""
    in_query: bool = False


BEARER = Auth("authorization", "Bearer ")
X_API_KEY = Auth("x-api-key")


class Exchange(Struct):
    """One HTTP call, less its host and key, and how to read the answer."""

    endpoint: Endpoint
    items: Sequence[int]
    """Which of the step's searches or pages it answers."""
    read: Callable[[Any], list[Json]]
    path: str
    body: bytes | None = None
    """JSON to POST. Without it, the call is a GET of `query`."""
    query: dict[str, str] | None = None
    limit: int | None = None
    """The most rows to deliver, where the upstream may give more."""
    ignored: tuple[Feature | str, ...] = ()


def json_body(value: Any) -> bytes:
    """Sorted, so that a search has one cache entry however a client orders its fields."""
    return trimmed(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))


_BY_STATUS = {
    400: Problem.QUERY,
    401: Problem.AUTH,
    402: Problem.CREDITS,
    403: Problem.AUTH,
    413: Problem.QUERY,
    414: Problem.QUERY,
    422: Problem.QUERY,
    429: Problem.RATE,
}


def _nothing(*_: object) -> None:
    return None


class Provider(Struct, frozen=True, kw_only=True, eq=False):
    name: str
    base_url: str | None
    """None if there is no hosted service to default to."""
    base_url_env: str | None = None
    scrape_base_url: str | None = None
    key_env: str | None
    """None if it needs no key."""
    auth: Auth = BEARER
    headers: Mapping[str, str] = {}
    default_model: str | None = None
    timeout_seconds: float = 30
    quirks: Callable[[int, Json], Diagnosis | Problem | None] = _nothing
    """Reads a status and body that do not mean what they usually do."""
    reset_in: Callable[[httpx.Headers, float], float | None] = _nothing
    """Seconds until its own rate-limit header says to try again, given the Unix time."""
    transport: httpx.AsyncBaseTransport | None = None
    """For a provider that is a library and does its own HTTP."""
    safe_search: Mapping[str, Any] = {}
    """The parameters that force it. Empty if it cannot be forced."""
    cost_field: str = ""
    """Where a reply states its cost in US dollars."""
    extra: str | None = None
    """The optional dependency that it needs."""

    @abstractmethod
    def serves(self, endpoint: Endpoint) -> bool: ...

    @abstractmethod
    def plan_search(
        self, queries: Sequence[Query], steerings: Sequence[Steering], model: str | None
    ) -> list[Exchange]:
        """The calls that would answer these queries. Raises GatewayError if none can."""

    def stated_cost(self, data: Any) -> float | None:
        return None

    def plan_read(self, request: PageRequest) -> Exchange:
        """The call that would read this page."""
        raise Unsupported(f"{self.name} does not read pages")

    def diagnose(self, status: int, data: Any) -> Diagnosis | None:
        """None for a success."""
        if 200 <= status < 300 and not isinstance(data, dict):
            # Only an object can flag a failure. Whether this shape is right is for `read` to say.
            return None
        found = self.quirks(status, data if isinstance(data, dict) else {})
        if found is None and not 200 <= status < 300:
            found = _BY_STATUS.get(status, Problem.FAILED)
        return Diagnosis(found) if isinstance(found, Problem) else found
