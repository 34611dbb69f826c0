"""Who is calling, and whether they may."""

import re
from functools import lru_cache

from starlette.requests import Request

from gateway.api.messages import header, query_string
from gateway.config.clients import has_expired
from gateway.config.keys import digest, is_sendable
from gateway.config.schema import is_loopback
from gateway.config.snapshot import Client, Snapshot
from gateway.core.endpoints import HOSTS
from gateway.core.errors import ExpiredKey, GatewayError

_GATEWAY_HOP = re.compile(r"1\.1 serpgate-[0-9a-f]{12}")
_MAX_HOPS = 8
_VENDORS_HOSTS = frozenset(host for hosts in HOSTS.values() for host in hosts)
_is_loopback = lru_cache(maxsize=256)(is_loopback)


def presented_key(request: Request) -> str:
    if key := header(request.scope, b"x-api-key").strip():
        return key
    scheme, _, token = header(request.scope, b"authorization").partition(" ")
    if scheme.lower() == "bearer" and token.strip():
        return token.strip()
    query = query_string(request)
    return (query.get("apiKey") or query.get("api_key") or "").strip()


def identify(request: Request, key: str, snapshot: Snapshot) -> tuple[Client, str | None]:
    """The client and, where callers bring their own, the key to send upstream."""
    if snapshot.anonymous is None:
        client = snapshot.clients.get(digest(key))
        if client is None:
            raise _unauthorized("the gateway key is missing or wrong; send it in X-API-KEY")
        if client.expires and has_expired(client.expires):
            raise ExpiredKey(client.name, client.expires)
        return client, None
    if snapshot.forwards_keys:
        if not is_sendable(key):
            raise _unauthorized("send your Serper key in X-API-KEY")
        return snapshot.anonymous, key
    if not snapshot.server.allow_anonymous:
        # Under another ASGI server the config cannot know what address is being listened on.
        if not arrived_on_loopback(request):
            raise _unauthorized("this gateway has no [clients], so it serves its own machine only")
        check_host(request, snapshot)
    check_origin(request)
    return snapshot.anonymous, None


def arrived_on_loopback(request: Request) -> bool:
    ends = (request.scope.get("client"), request.scope.get("server"))
    # A Unix socket has no peer address, and is as local as loopback.
    return not (ends[0] and ends[0][0]) or all(end and _is_loopback(end[0]) for end in ends)


def check_host(request: Request, snapshot: Snapshot) -> None:
    """Refuse a name that a web page could have pointed at this machine."""
    host = (
        re.sub(r":\d*\Z", "", header(request.scope, b"host").lower()).strip("[]").removesuffix(".")
    )
    own_address = (request.scope.get("server") or ("",))[0]
    named = host in _VENDORS_HOSTS or host in snapshot.server.allowed_hosts
    if not (_is_loopback(host) or named or host == own_address):
        message = "this Host is not known here; add it to server.allowed_hosts"
        raise GatewayError(403, "foreign_host", message)


def check_origin(request: Request) -> None:
    origin = request.headers.get("origin")
    foreign = origin is not None and origin.partition("://")[2] != request.headers.get("host")
    if foreign or request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        raise GatewayError(403, "cross_site", "requests from other web pages are refused")


def next_via(request: Request, own: str) -> str:
    """The Via to send on. Other gateways' marks are kept, so a loop through replicas ends too."""
    if not header(request.scope, b"via"):
        return own
    hops = _GATEWAY_HOP.findall(",".join(request.headers.getlist("via")))
    if own in hops or len(hops) >= _MAX_HOPS:
        message = "this request has looped back; point base_url or SERPER_BASE_URL at the provider"
        raise GatewayError(508, "loop_detected", message)
    return ", ".join([*hops, own])


def _unauthorized(message: str) -> GatewayError:
    return GatewayError(403, "unauthorized", message)
