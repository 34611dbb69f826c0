"""From `redis_url` to redis-py's client for one server, a Cluster or Sentinel.

redis-py is an extra, so it is imported where it is used.
"""

from typing import Any
from urllib.parse import urlsplit

_SENTINEL = "+sentinel"


def check_url(url: str) -> None:
    """Raise ValueError or TypeError for a bad URL, without connecting."""
    from redis.asyncio import ConnectionPool

    server_url, _, _ = _parts(url)
    pool: Any = ConnectionPool.from_url(server_url)
    pool.make_connection()


async def connect(url: str) -> Any:
    from redis.asyncio import Redis, RedisCluster
    from redis.asyncio.connection import parse_url
    from redis.asyncio.retry import Retry
    from redis.backoff import NoBackoff

    # A command that may have been run is never sent again.
    once: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "protocol": 2}
    server_url, sentinels, service = _parts(url)
    if sentinels:
        given: dict[str, Any] = {
            k: v for k, v in parse_url(server_url).items() if k not in ("host", "port")
        }
        secure = {"ssl": True} if given.pop("connection_class", None) else {}
        host, port = await _master(sentinels, service, given, secure | once)
        given |= secure | once
        return Redis(host=host, port=port, **given)

    client = Redis.from_url(url, **once)
    try:
        clustered = (await client.info("cluster")).get("cluster_enabled")
    finally:
        await client.aclose()
    return RedisCluster.from_url(url, **once) if clustered else Redis.from_url(url, **once)


async def _master(
    sentinels: list[tuple[str, int]], service: str, given: dict[str, Any], options: dict[str, Any]
) -> tuple[str, int]:
    """Ask the Sentinels for the master's address. They may need its password, or none."""
    from redis.asyncio.sentinel import MasterNotFoundError, Sentinel

    login = {name: given[name] for name in ("username", "password") if name in given}
    for credentials in ({}, login):
        settings = options | credentials | {"socket_timeout": 1, "socket_connect_timeout": 1}
        sentinel: Any = Sentinel(sentinels, sentinel_kwargs=settings)
        try:
            host, port = await sentinel.discover_master(service)
            return host, port
        except MasterNotFoundError:
            pass
        finally:
            for each in sentinel.sentinels:
                await each.aclose()
    raise MasterNotFoundError


def fault_of(error: Exception) -> str | None:
    """Say what is misconfigured, if that is why it failed. It completes "Redis ..."."""
    from redis import exceptions

    for cause in (error, error.__cause__):
        if isinstance(cause, exceptions.AuthenticationError):
            return "refuses the user name or password"
        if isinstance(cause, exceptions.ReadOnlyError):
            return "is a read-only replica"
        if isinstance(cause, exceptions.NoPermissionError):
            return "does not let this user run a command that is needed"
    if isinstance(error, exceptions.ResponseError) and "unknown command" in str(error):
        return "lacks a command that is needed, as a Sentinel does; use redis+sentinel://"
    return None


def _parts(url: str) -> tuple[str, list[tuple[str, int]], str]:
    """Split a Sentinel URL into a server's URL, the Sentinels' addresses and the service."""
    parts = urlsplit(url)
    if not parts.scheme.endswith(_SENTINEL):
        return url, [], ""
    login, at, hosts = parts.netloc.rpartition("@")
    service, _, database = parts.path.strip("/").partition("/")
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    if not service or not all(address.hostname for address in addresses):
        raise ValueError(url)
    server_url = (
        f"{parts.scheme.removesuffix(_SENTINEL)}://{login}{at}master/{database}?{parts.query}"
    )
    return server_url, [(str(each.hostname), each.port or 26379) for each in addresses], service
