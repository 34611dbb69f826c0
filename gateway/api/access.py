"""Identifying a caller, and refusing requests from web pages or from a loop of gateways."""

import re
from base64 import b64decode
from contextlib import suppress
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.types import Scope

from gateway.api.messages import header, parameters
from gateway.config.keys import digest, is_sendable
from gateway.config.schema import is_loopback
from gateway.config.snapshot import Client, Snapshot
from gateway.core.endpoints import HOSTS
from gateway.core.errors import GatewayError

_GATEWAY_HOP = re.compile(r"1\.1 serpgate-[0-9a-f]{12}")
_MAX_HOPS = 8
_VENDORS_HOSTS = frozenset(host for hosts in HOSTS.values() for host in hosts)
_is_loopback = lru_cache(maxsize=256)(is_loopback)


def presented_key(scope: Scope) -> str:
    if key := header(scope, b"x-api-key").strip():
        return key
    scheme, _, token = header(scope, b"authorization").partition(" ")
    if scheme.lower() == "bearer" and token.strip():
        return token.strip()
    query = parameters(scope["query_string"])
    return (query.get("apiKey") or query.get("api_key") or "").strip()


def basic_password(scope: Scope) -> str:
    """Return the password of Basic authentication, whatever the user name, or else any key."""
    scheme, _, pair = header(scope, b"authorization").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(pair).decode().partition(":")[2]
    return presented_key(scope)


def identify(scope: Scope, key: str, snapshot: Snapshot) -> Client:
    """Return the client that a request is from. Raises GatewayError."""
    if snapshot.anonymous is None:
        client = snapshot.clients.get(digest(key))
        if client is None:
            raise unauthorized("the gateway key is missing or wrong; send it in X-API-KEY")
        return client
    if snapshot.forwards_keys:
        if not is_sendable(key):
            raise unauthorized("send your Serper key in X-API-KEY")
        return snapshot.anonymous
    if not snapshot.server.allow_anonymous:
        # Under another ASGI server the config cannot know what address is being listened on.
        if not arrived_on_loopback(scope):
            raise unauthorized("this gateway has no [clients], so it serves its own machine only")
        check_host(scope, snapshot)
    check_origin(scope)
    return snapshot.anonymous


def arrived_on_loopback(scope: Scope) -> bool:
    ends = (scope.get("client"), scope.get("server"))
    # A Unix socket has no peer address, and is as local as loopback.
    return not (ends[0] and ends[0][0]) or all(end and _is_loopback(end[0]) for end in ends)


def check_host(scope: Scope, snapshot: Snapshot) -> None:
    """Refuse an unknown Host, which a web page could have pointed here by DNS rebinding."""
    host = re.sub(r":\d*\Z", "", header(scope, b"host").lower()).strip("[]").removesuffix(".")
    own_address = (scope.get("server") or ("",))[0]
    named = host in _VENDORS_HOSTS or host in snapshot.server.allowed_hosts
    if not (_is_loopback(host) or named or host == own_address):
        message = "this Host is not known here; add it to server.allowed_hosts"
        raise GatewayError(403, "foreign_host", message)


def check_origin(scope: Scope) -> None:
    """Refuse a request that a browser sent for a page of another origin."""
    origin = header(scope, b"origin")
    foreign = origin and origin.partition("://")[2] != header(scope, b"host")
    if foreign or header(scope, b"sec-fetch-site") in ("cross-site", "same-site"):
        raise GatewayError(403, "cross_site", "requests from other web pages are refused")


def next_via(scope: Scope, own: str) -> str:
    """Return the Via to send on. It keeps other gateways' marks, to end a loop through replicas."""
    if not header(scope, b"via"):
        return own
    hops = _GATEWAY_HOP.findall(",".join(Headers(scope=scope).getlist("via")))
    if own in hops or len(hops) >= _MAX_HOPS:
        message = "this request has looped back; point base_url or SERPER_BASE_URL at the provider"
        raise GatewayError(508, "loop_detected", message)
    return ", ".join([*hops, own])


def unauthorized(message: str) -> GatewayError:
    return GatewayError(403, "unauthorized", message)
