"""Load `[upstreams]`, each an endpoint with its key, and the `[routes]` that put them in order."""

import math
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from copy import replace
from importlib.util import find_spec

import ada_url
import httpx

from gateway import providers
from gateway.config.keys import Config, Key, read_key
from gateway.config.routes import Route, Upstream
from gateway.config.schema import RouteTable, UpstreamTable
from gateway.core.endpoints import ENDPOINTS, SCRAPE, SEARCH, Endpoint
from gateway.core.money import from_dollars
from gateway.policy.policy import Policy
from gateway.providers.base import Provider

READER = "reader"
_BASE_URL = re.compile(r"https?://[^/\\\s]*[^/\\\s:](?:/[^\\\s]*)?", re.IGNORECASE)


def load_upstreams(config: Config, *, with_keys: bool = True) -> dict[str, Upstream]:
    tables = config.value.upstreams
    if not tables and not any(key.startswith("upstreams") for key in config.faulty):
        config.fault("upstreams", 'none is defined; add [upstreams.main] with provider = "serper"')
    forwarding = [name for name, table in tables.items() if table.forward_caller_key]
    if forwarding and (len(forwarding) < len(tables) or config.value.clients is not None):
        config.fault(
            f"upstreams.{forwarding[0]}.forward_caller_key",
            "cannot be combined with [clients] or with upstreams that have their own key; "
            "run a second gateway for those",
        )
    return {name: _upstream(config, name, table, with_keys) for name, table in tables.items()}


def require_extra(config: Config, key: str, extra: str, module: str = "") -> None:
    if find_spec(module or extra) is None:
        config.fault(key, f'needs the {extra} extra; install with pip install ".[{extra}]"')


def _upstream(config: Config, name: str, table: UpstreamTable, with_key: bool) -> Upstream:
    place, provider = f"upstreams.{name}", providers.provider(table.provider)
    if config.has_fault(f"{place}.provider"):
        return Upstream(name, provider, "")
    if provider.extra:
        require_extra(config, f"{place}.provider", provider.extra)
    if table.model is not None and provider.default_model is None:
        config.fault(f"{place}.model", f"{provider.name} takes no model; remove it")
    base_url = _base_url(config, place, table, provider)
    key = _key(config, place, table, provider) if with_key else None
    return Upstream(
        name=name,
        provider=provider,
        base_url=base_url,
        scrape_base_url=_scrape_base_url(config, place, table, provider, base_url),
        key=key.value if key else None,
        key_label=key.label if key else f"{place}.base_url",
        key_source=key.source if key else None,
        forwards_key=table.forward_caller_key,
        model=table.model or provider.default_model,
        max_retries=table.max_retries,
        retry_budget_seconds=table.retry_budget_seconds,
        timeout_seconds=table.timeout_seconds or provider.timeout_seconds,
        resolve_budget_seconds=table.resolve_budget_seconds,
        cache_seconds=math.inf if table.cache_seconds is None else table.cache_seconds,
        cost_per_credit=from_dollars(table.cost_per_credit),
        bench_seconds=table.bench_seconds,
        max_concurrency=table.max_concurrency,
        requests_per_second=table.requests_per_second,
    )


def _base_url(config: Config, place: str, table: UpstreamTable, provider: Provider) -> str:
    key, variable = f"{place}.base_url", provider.base_url_env
    if table.base_url.strip() and provider.transport:
        config.fault(key, f"{provider.name} chooses its own hosts; remove it")
    if table.base_url.strip():
        return checked_url(config, key, table.base_url)
    if variable and os.environ.get(variable, "").strip():
        return checked_url(config, key, os.environ[variable], f"is unset, and {variable} ")
    if provider.base_url is None:
        config.fault(key, f"{provider.name} has no default host; set this or {variable}")
    return provider.base_url or ""


def _scrape_base_url(
    config: Config, place: str, table: UpstreamTable, provider: Provider, base_url: str
) -> str | None:
    key = f"{place}.scrape_base_url"
    if not table.scrape_base_url.strip():
        if provider.scrape_base_url is None and provider.serves(SCRAPE):
            return base_url
        # A key for some other endpoint must not travel to Serper's scraper.
        return provider.scrape_base_url if base_url == provider.base_url else None
    if provider.scrape_base_url is None:
        config.fault(key, f"{provider.name} has no separate scraper; remove it")
    return checked_url(config, key, table.scrape_base_url)


def checked_url(config: Config, key: str, text: str, subject: str = "") -> str:
    text = text.strip()
    if "?" in text or "#" in text:
        config.fault(key, f"{subject}must not hold ? or #; give a scheme, host and path only")
        return ""
    with suppress(ValueError, httpx.InvalidURL):
        url = ada_url.URL(text)
        if _BASE_URL.fullmatch(text) and url.port != "0" and httpx.URL(url.href):
            return url.href.rstrip("/")
    config.fault(key, f"{subject}must be an http(s) URL with a host and a valid port")
    return ""


def _key(config: Config, place: str, table: UpstreamTable, provider: Provider) -> Key | None:
    sources = table.pick("api_key_env", "api_key_file", "api_key")
    named = [setting for setting, value in sources.items() if value is not None]
    if table.forward_caller_key:
        if named or provider.name != "serper":
            problem = "works only for Serper, and in place of a key; remove one of the two"
            config.fault(f"{place}.forward_caller_key", problem)
        return None
    if config.has_fault(f"{place}.forward_caller_key") or not (named or provider.key_env):
        return None
    return read_key(config, place, sources, provider.key_env)


def routes_by_policy(
    config: Config, upstreams: dict[str, Upstream], policies: Iterable[Policy]
) -> dict[str, dict[Endpoint, Route]]:
    tables = config.value.routes
    for name, table in tables.items():
        _check_route(config, name, table, upstreams)
    if "default" not in tables and len(upstreams) > 1:
        config.fault("routes.default", "is needed with several upstreams; list them in order")
    usual = _routes(config, upstreams, tables.get("default", RouteTable(in_order=list(upstreams))))
    found = {}
    for policy in policies:
        routes = usual
        if policy.route:
            routes = _routes(config, upstreams, RouteTable(in_order=list(policy.route)))
        if policy.safe_search:
            routes = routes | {e: _safe_only(route) for e, route in routes.items() if e.rows}
            if not routes[SEARCH].upstreams:
                problem = "sets safe_search, which no upstream on its route can force; add one"
                config.fault("routes", f"the policy {policy.name} {problem}")
        found[policy.name] = routes
    return found


def _safe_only(route: Route) -> Route:
    return replace(route, upstreams=tuple(u for u in route.upstreams if u.provider.safe_search))


def _routes(
    config: Config, upstreams: dict[str, Upstream], default: RouteTable
) -> dict[Endpoint, Route]:
    tables, routes = config.value.routes, {}
    for endpoint in ENDPOINTS.values():
        table = tables.get(endpoint.name, default)
        named = (upstreams[name] for name in table.fuse or table.in_order if name in upstreams)
        members = tuple(upstream for upstream in named if upstream.serves(endpoint))
        fuse = bool(table.fuse) and endpoint.rows is not None
        # By default there is time for the slowest member, or for one to hang and another to answer.
        waits = (u.timeout_seconds + (0 if fuse else u.retry_budget_seconds) for u in members)
        deadline = table.deadline_seconds or config.value.server.deadline_seconds
        seconds, reader_at = max(waits, default=0), None
        if endpoint is SCRAPE and (reader_at := _reader_position(config, members)) is not None:
            seconds += config.value.reader.timeout_seconds
        routes[endpoint] = Route(
            members, deadline or seconds, fuse, reader_at, endpoint.name in tables
        )
    return routes


def _reader_position(config: Config, members: tuple[Upstream, ...]) -> int | None:
    """Count the scrapers that come before the built-in reader. Return None if it is not used."""
    table = config.value.routes.get(SCRAPE.name)
    if table is None:
        return 0 if config.value.reader.enabled else None
    if READER not in table.in_order or READER in config.value.upstreams:
        return None
    return sum(each.name in table.in_order[: table.in_order.index(READER)] for each in members)


def _check_route(
    config: Config, name: str, table: RouteTable, upstreams: dict[str, Upstream]
) -> None:
    place = f"routes.{name}.fuse" if table.fuse else f"routes.{name}"
    members, endpoint = table.fuse or table.in_order, ENDPOINTS.get(name)
    if bool(table.fuse) == bool(table.in_order) and not config.has_fault(f"routes.{name}.fuse"):
        config.fault(place, 'must list its upstreams, like ["main"] or { fuse = ["a", "b"] }')
    if table.fuse and endpoint and endpoint.rows is None:
        config.fault(place, f"/{name} has no rows to fuse; list its upstreams in order")
    for index, member in enumerate(members):
        if member == READER and endpoint is SCRAPE and member not in upstreams:
            if not config.value.reader.enabled:
                config.fault(f"{place}[{index}]", "is turned off by reader.enabled; remove one")
        elif member not in upstreams:
            config.fault(f"{place}[{index}]", f"must be one of: {', '.join(upstreams)}")
        elif member in members[:index]:
            config.fault(f"{place}[{index}]", "is listed twice; use max_retries to try again")
        elif endpoint and not upstreams[member].serves(endpoint):
            config.fault(f"{place}[{index}]", f"does not serve /{name}; remove it")
