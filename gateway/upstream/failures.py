"""What an upstream's failure means: for the caller, for a retry and for its health."""

import math
import re
import time
from enum import Enum, auto
from typing import Any

import httpx

from gateway.config.routes import Upstream
from gateway.core.errors import GatewayError
from gateway.outbound.incoming import Incoming
from gateway.providers.base import Diagnosis, Problem
from gateway.providers.retry_after import parse_retry_after

_MAX_QUOTE = 200
_ADDRESS = re.compile(r"\S*(?://|\w\.\w)\S*")

_Hint = tuple[float | None, str | None]
"""Seconds to wait, and the Retry-After for the caller."""


class Blame(Enum):
    CALLER = auto()
    """Any upstream would refuse it, so none is tried and none is benched."""
    PROVIDER = auto()
    """Only this one refuses it, so the next is tried and none is benched."""
    UPSTREAM = auto()
    ACCOUNT = auto()
    """The key or its credit. It will not mend by itself, so it benches at once."""


class UpstreamError(GatewayError):
    shared = True

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        blame: Blame = Blame.UPSTREAM,
        *,
        retryable: bool = False,
        hint: float | None = None,
        retry_after: str | None = None,
    ) -> None:
        super().__init__(status, code, message, retry_after=retry_after)
        self.blame = blame
        self.retryable = retryable
        self.hint = hint


class HintRefused(UpstreamError):
    def __init__(self, message: str, problem: Problem) -> None:
        super().__init__(400, "upstream_rejected", message, Blame.PROVIDER)
        self.problem = problem


def timed_out(upstream: Upstream) -> UpstreamError:
    return UpstreamError(504, "upstream_timeout", f"upstream {upstream.name} took too long")


def bad_reply(upstream: Upstream, why: str) -> UpstreamError:
    return UpstreamError(502, "upstream_bad_reply", f"upstream {upstream.name}: {why}")


def from_transport(upstream: Upstream, error: httpx.RequestError) -> GatewayError:
    if isinstance(error, httpx.PoolTimeout):
        return GatewayError(504, "upstream_timeout", "the request's deadline has passed")
    if isinstance(error, httpx.DecodingError):
        return bad_reply(upstream, f"the reply {error}")
    if isinstance(error, httpx.TimeoutException):
        return timed_out(upstream)
    if isinstance(error, httpx.ConnectError):
        message = f"upstream {upstream.name} cannot be reached: {error}"
        return UpstreamError(502, "upstream_unreachable", message, retryable=True)
    # The request may have been billed, so it is not sent again.
    return UpstreamError(502, "upstream_error", f"upstream {upstream.name}: {error}")


def from_reply(
    upstream: Upstream, response: Incoming, data: Any, diagnosis: Diagnosis, key: str | None
) -> UpstreamError:
    name, status = f"upstream {upstream.name}", response.status
    match diagnosis.problem:
        case Problem.AUTH if upstream.forwards_key:
            return UpstreamError(403, "unauthorized", "Serper refused this key", Blame.CALLER)
        case Problem.CREDITS if upstream.forwards_key:
            return UpstreamError(400, "upstream_credits", "Not enough credits", Blame.CALLER)
        case Problem.AUTH:
            why = diagnosis.note or f"refused the gateway's key; check {upstream.key_label}"
            return UpstreamError(502, "upstream_auth", f"{name} {why}", Blame.ACCOUNT)
        case Problem.CREDITS:
            message = f"{name} has no credit left on the key from {upstream.key_label}"
            return UpstreamError(502, "upstream_credits", message, Blame.ACCOUNT)
        case Problem.QUERY:
            message = f"{name} refused the request{_quote(data, key)}"
            return UpstreamError(400, "upstream_rejected", message, Blame.CALLER)
        case Problem.OPERATORS | Problem.STEERING | Problem.COUNTRY:
            return HintRefused(f"{name} refused the request{_quote(data, key)}", diagnosis.problem)
        case Problem.RATE:
            hint, retry_after = _rate_hint(upstream, response)
            return UpstreamError(
                429,
                "upstream_rate_limited",
                f"{name} {diagnosis.note or 'is limiting the rate of requests'}",
                Blame.CALLER if upstream.forwards_key else Blame.UPSTREAM,
                retryable=hint is not None,
                hint=hint,
                retry_after=retry_after,
            )
    if status == 508:
        message = f"{name} leads back to this gateway; check base_url and SERPER_BASE_URL"
        return UpstreamError(508, "loop_detected", message)
    message = f"{name} {diagnosis.note or f'answered with status {status}'}"
    if 300 <= status < 400:
        message += "; redirects are never followed"
    if status not in (502, 503, 504):
        return UpstreamError(502, "upstream_error", message)
    hint, retry_after = _retry_after(response)
    return UpstreamError(
        status, "upstream_error", message, retryable=True, hint=hint, retry_after=retry_after
    )


def _retry_after(response: Incoming) -> _Hint:
    value = response.headers.get("retry-after")
    return parse_retry_after(value or "", time.time()), value


def _rate_hint(upstream: Upstream, response: Incoming) -> _Hint:
    if "retry-after" in response.headers:
        return _retry_after(response)
    seconds = upstream.provider.reset_in(response.headers, time.time())
    if seconds is None or not math.isfinite(seconds):
        return None, None
    return seconds, str(math.ceil(seconds))


def _quote(data: Any, key: str | None) -> str:
    """Quote the upstream's own words, less the key and anything that looks like an address."""
    text = data
    for name in ("errors", "error", "detail", "error", "message"):
        text = text.get(name, text) if isinstance(text, dict) else text
        text = text[0] if text and isinstance(text, list) else text
    if not isinstance(text, str) or not text:
        return ""
    text = text.replace(key, "[key]") if key else text
    return ": " + _ADDRESS.sub("[address]", text[:_MAX_QUOTE])
