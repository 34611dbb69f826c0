"""The two ways that things go wrong: a request fails, or the operator's files do."""

from collections.abc import Awaitable, Iterable, Mapping
from typing import Self

from msgspec import Struct


class GatewayError(Exception):
    """A failed request. The message goes to the caller, so it never holds a key."""

    headers: Mapping[str, str] = {}
    retryable = False
    hint: float | None = None
    """The seconds that the other end asked us to wait before a retry."""
    shared = False
    """Anyone else who waited for the same call fails with it too."""

    def __init__(
        self, status: int, code: str, message: str, *, retry_after: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.retry_after = retry_after

    def copy(self) -> Self:
        """Copy it without its traceback, whose frames may hold a reply of 10 MB."""
        copy = type(self).__new__(type(self), self.message)
        copy.__dict__.update(self.__dict__)
        return copy


class NoMemory(GatewayError):
    def __init__(self) -> None:
        message = "the gateway's memory for requests in flight is full"
        super().__init__(503, "gateway_busy", message, retry_after="1")


async def outcome_of[T](work: Awaitable[T]) -> T | GatewayError:
    """Return a job's result or its error, so that its failure does not end other jobs."""
    try:
        return await work
    except GatewayError as error:
        return error.copy()


def bad_request(message: str) -> GatewayError:
    return GatewayError(400, "bad_request", message)


def denied(message: str) -> GatewayError:
    return GatewayError(403, "policy_denied", message)


def busy(message: str) -> GatewayError:
    return GatewayError(503, "gateway_busy", message, retry_after="1")


def caller_gone() -> GatewayError:
    return GatewayError(499, "caller_gone", "the caller hung up")


class Fault(Struct, frozen=True):
    """One thing to fix. It holds no configured value, since a value may be a pasted secret."""

    file: str
    key: str
    problem: str

    def __str__(self) -> str:
        return ": ".join(part for part in (self.file, self.key, self.problem) if part)


class ConfigError(Exception):
    """Every fault that one load found."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(faults)
        super().__init__("\n".join(map(str, self.faults)))
