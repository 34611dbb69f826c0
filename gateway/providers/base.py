"""The interface between the shared code and a provider. Providers are pure: they never send."""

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
from gateway.query import Feature, PageQuery, Query


class Unsupported(GatewayError):
    """This upstream cannot serve the request. Another on the route may."""

    def __init__(self, message: str, code: str = "unsupported") -> None:
        super().__init__(400, code, message)


class WrongShape(Exception):
    """A reply has the wrong shape. The message completes the sentence "the reply ..."."""


class Problem(Enum):
    AUTH = auto()
    CREDITS = auto()
    RATE = auto()
    QUERY = auto()
    OPERATORS = auto()
    """The account may not use `site:` operators at all."""
    STEERING = auto()
    COUNTRY = auto()
    """The provider refuses this query's steering or country. Without it, the query may succeed."""
    FAILED = auto()
    NO_HITS = auto()
    """The provider reports an error, but it only means that there are no results."""


class Diagnosis(Struct, frozen=True):
    problem: Problem
    note: str = ""
    """A note that follows the upstream's name in messages. It never quotes the upstream."""


class Auth(Struct, frozen=True):
    """The one field in which a provider takes its key."""

    name: str
    prefix: str = ""
    in_query: bool = False


BEARER = Auth("authorization", "Bearer ")
X_API_KEY = Auth("x-api-key")


class Exchange(Struct):
    """One HTTP call without its host and key, and the function that reads its reply."""

    endpoint: Endpoint
    items: Sequence[int]
    """The indexes of the step's searches or pages that this call answers."""
    read: Callable[[Any], list[Json]]
    path: str
    body: bytes | None = None
    """The JSON to POST. Without it, the call is a GET with `query` as its parameters."""
    query: dict[str, str] | None = None
    limit: int | None = None
    """The most rows to deliver, where the upstream may give more."""
    ignored: tuple[Feature | str, ...] = ()


def json_body(value: Any) -> bytes:
    """Encode JSON with sorted keys, so that field order cannot change a search's cache key."""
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
    """The default URL, or None if there is no hosted service."""
    base_url_env: str | None = None
    scrape_base_url: str | None = None
    key_env: str | None
    """The environment variable that holds the key, or None if no key is needed."""
    auth: Auth = BEARER
    headers: Mapping[str, str] = {}
    default_model: str | None = None
    timeout_seconds: float = 30
    statuses: Mapping[int, Diagnosis | Problem] = {}
    """The error statuses that have a meaning of their own here, whatever the body."""
    quirks: Callable[[int, Json], Diagnosis | Problem | None] = _nothing
    """A function that diagnoses a status and body that do not mean what they usually do."""
    reset_in: Callable[[httpx.Headers, float], float | None] = _nothing
    """A function from the headers and the Unix time to the seconds until the rate limit resets."""
    transport: httpx.AsyncBaseTransport | None = None
    """The transport of a provider that is a library and does its own HTTP."""
    safe_search: Mapping[str, Any] = {}
    """The parameters that force safe search. Empty if it cannot be forced."""
    cost_field: str = ""
    """The dotted path at which a reply states its cost in US dollars."""
    extra: str | None = None
    """The package extra that must be installed to use the provider."""

    @abstractmethod
    def serves(self, endpoint: Endpoint) -> bool: ...

    @abstractmethod
    def plan_search(
        self, queries: Sequence[Query], steerings: Sequence[Steering], model: str | None
    ) -> list[Exchange]:
        """Return the calls that would answer these queries. Raise GatewayError if none can."""

    def stated_cost(self, data: Any) -> float | None:
        return None

    def plan_read(self, request: PageQuery) -> Exchange:
        """Return the call that would read this page."""
        raise Unsupported(f"{self.name} does not read pages")

    def diagnose(self, status: int, data: Any) -> Diagnosis | None:
        """Return what went wrong with a call, or None if it succeeded."""
        if 200 <= status < 300 and not isinstance(data, dict):
            # Only an object can flag a failure. Whether this shape is right is for `read` to say.
            return None
        body = data if isinstance(data, dict) else {}
        found = self.statuses.get(status) or self.quirks(status, body)
        if found is None and not 200 <= status < 300:
            found = _BY_STATUS.get(status, Problem.FAILED)
        return Diagnosis(found) if isinstance(found, Problem) else found
