"""Every key of gateway.toml and of a policy file, with its type, range and default."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import httpx
from msgspec import Struct
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from gateway import __version__, providers
from gateway.core.endpoints import ENDPOINTS, GOVERNED
from gateway.policy.hosts import normalize_domain, normalize_suffix
from gateway.policy.query import MAX_SHARDS

MAX_INLINE_DOMAINS = 10
NAME_PATTERN = r"\w[\w.@-]{0,63}"
NAME_RULE = "must be named with up to 64 of A-Z a-z 0-9 _ . @ -"


class Address(Struct, frozen=True):
    host: str
    port: int

    @classmethod
    def parse(cls, text: object) -> Address:
        match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+)):(\d{1,5})", str(text), re.ASCII)
        if not match or int(match[3]) > 65535:
            raise ValueError('must be HOST:PORT, like "127.0.0.1:8080"')
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    return host == "localhost"


def any_public(*addresses: Address | None) -> bool:
    return any(address and not is_loopback(address.host) for address in addresses)


def _matching(pattern: str, problem: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(problem)
        return text

    return AfterValidator(check)


def _one_of(*names: str) -> AfterValidator:
    return _matching("|".join(names), f"must be one of: {', '.join(names)}")


def _parsed_by(parse: Callable[[str], object], problem: str) -> PlainValidator:
    def check(entry: object) -> object:
        with suppress(KeyError, ValueError, OSError):
            return parse(str(entry))
        raise ValueError(problem)

    return PlainValidator(check)


def _tld(entry: str) -> str:
    return normalize_suffix(entry.removeprefix("."))


def _page_prefix(entry: str) -> str:
    if not (match := re.fullmatch(r"([^/:]+)(/[^\s()*?#\"]*[^\s()*?#\"/])/?", entry)):
        raise ValueError('must be a domain and a path, like "acme.example/docs"')
    return normalize_domain(match[1]) + match[2]


def _proxy(entry: object) -> str:
    with suppress(httpx.InvalidURL):
        if (url := httpx.URL(str(entry))).scheme in ("http", "https") and url.host:
            return str(entry)
    raise ValueError('must be like "http://proxy.example:3128"')


def _day(value: object) -> date:
    if isinstance(value, datetime) or not isinstance(value, date):
        raise ValueError("must be a date without quotes, like 2027-06-30")
    return value


def _route(value: Any) -> Any:
    if not isinstance(value, list | dict):
        raise ValueError('must be a list of upstreams, like ["main"], or { fuse = ["a", "b"] }')
    return {"in_order": value} if isinstance(value, list) else value


one_or_more = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Listen = Annotated[Address, PlainValidator(Address.parse)]
Name = Annotated[str, _matching(NAME_PATTERN, NAME_RULE)]
FileName = Annotated[str, _matching(r"[^\0\n]+", "must be a path")]
Variable = Annotated[str, _matching(r"[A-Za-z_]\w*", "must be an environment variable's name")]
Sha256 = Annotated[
    str, _matching(r"[0-9a-fA-F]{64}", "must be 64 hex digits; `serpgate key new` prints them")
]
RedisUrl = Annotated[
    str, _matching(r"(rediss?(\+sentinel)?|unix)://\S+", "must be like redis://host:6379/0")
]
Seconds = Annotated[float, Field(gt=0, le=300)]
Count = Annotated[int, Field(gt=0, le=10**12)]
Price = Annotated[float, Field(ge=0, le=1000)]
EndpointName = Annotated[str, _one_of(*ENDPOINTS)]
Domain = Annotated[str, AfterValidator(normalize_domain)]
Tld = Annotated[str, AfterValidator(_tld)]
PagePrefix = Annotated[str, AfterValidator(_page_prefix)]
Network = Annotated[
    IPv4Network | IPv6Network, _parsed_by(ip_network, 'must be a network, like "10.20.0.0/16"')
]
_IP_RULE = 'must be an IP address, with the name in quotes: { "a.example" = "10.0.0.5" }'
IpAddress = Annotated[IPv4Address | IPv6Address, _parsed_by(ip_address, _IP_RULE)]
TimeZone = Annotated[tzinfo, _parsed_by(ZoneInfo, 'must be a time zone, like "Europe/Copenhagen"')]
KeyHashes = Annotated[list[Sha256], Field(min_length=1, max_length=10), one_or_more]


class Table(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False)

    def pick(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


class ServerTable(Table):
    listen: Listen = Address("127.0.0.1", 8080)
    admin_listen: Listen | None = None
    admin_key_env: Variable | None = None
    admin_key_file: FileName | None = None
    admin_key_sha256: Sha256 | None = None
    tls_listen: Listen | None = None
    tls_cert_file: FileName | None = None
    tls_key_file: FileName | None = None
    allow_anonymous: bool = False
    allowed_hosts: list[Annotated[str, AfterValidator(normalize_suffix)]] = []
    max_in_flight: Count = 2048
    max_in_flight_megabytes: Annotated[float, Field(ge=1, le=1e6)] | None = None
    deadline_seconds: Annotated[float, Field(gt=0, le=600)] | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_queries: bool = False
    state_dir: FileName = "state"
    redis_url: RedisUrl | None = Field(default=None, repr=False)

    @property
    def in_flight_bytes(self) -> int:
        return int((self.max_in_flight_megabytes or max(200, self.max_in_flight / 10)) * 1e6)


NEEDS_RESTART = ("listen", "admin_listen", "tls_listen", "state_dir", "redis_url")


class UpstreamTable(Table):
    provider: Annotated[str, _one_of(*providers.NAMES)] = "serper"
    base_url: str = Field(default="", repr=False)
    scrape_base_url: str = Field(default="", repr=False)
    api_key: str | None = Field(default=None, repr=False)
    api_key_env: Variable | None = None
    api_key_file: FileName | None = None
    forward_caller_key: bool = False
    model: str | None = None
    max_retries: Annotated[int, Field(ge=0, le=3)] = 0
    retry_budget_seconds: Seconds = 30
    timeout_seconds: Seconds | None = None
    resolve_budget_seconds: Seconds | None = None
    cache_seconds: Annotated[float, Field(ge=0)] | None = None
    cost_per_credit: Price = 0
    bench_seconds: Seconds = 30
    max_concurrency: Count | None = None
    requests_per_second: Annotated[float, Field(gt=0)] | None = None


class RouteTable(Table):
    in_order: list[str] = []
    fuse: list[str] = []
    deadline_seconds: Seconds | None = None


class CacheTable(Table):
    ttl_seconds: Annotated[float, Field(ge=0, le=30 * 86_400)] = 300
    max_megabytes: Annotated[float, Field(gt=0, le=1e6)] = 64


class ReaderTable(Table):
    enabled: bool = True
    timeout_seconds: Seconds = 10
    max_megabytes: Annotated[float, Field(gt=0, le=20)] = 10
    ttl_seconds: Annotated[float, Field(ge=0, le=30 * 86_400)] = 3600
    obey_robots: bool = True
    ports: list[Annotated[int, Field(ge=1, le=65_535)]] = [80, 443, 8080, 8443]
    allow_networks: list[Network] = []
    hosts: dict[Tld, IpAddress] = {}
    proxy_url: Annotated[str, PlainValidator(_proxy)] | None = Field(default=None, repr=False)
    user_agent: Annotated[
        str, _matching(r"[!-~][ -~]{0,299}(?<! )", "must be plain ASCII text")
    ] = f"serpgate/{__version__}"
    workers: Annotated[int, Field(ge=1, le=64)] = min(max(os.cpu_count() or 2, 2), 4)

    @cached_property
    def fingerprint(self) -> str:
        """The settings that affect what a fetch returns, as text for use in cache keys."""
        deciding = (self.max_megabytes, self.ports, self.allow_networks, self.hosts)
        return repr((*deciding, self.proxy_url, self.user_agent))


class AnswerTable(Table):
    base_url: str = Field(default="", repr=False)
    model: str = ""
    api_key_env: Variable | None = None
    api_key_file: FileName | None = None
    deadline_seconds: Seconds = 90
    max_queries: Annotated[int, Field(ge=1, le=10)] = 3
    max_results: Annotated[int, Field(ge=1, le=50)] = 15
    read_pages: Annotated[int, Field(ge=0, le=20)] = 5
    max_prompt_characters: Annotated[int, Field(ge=1000, le=400_000)] = 8000
    timezone: TimeZone = UTC
    planner_prompt_file: FileName | None = None
    answer_prompt_file: FileName | None = None
    cost_per_million_in: Price = 0
    cost_per_million_out: Price = 0


class HistoryTable(Table):
    enabled: bool = True
    keep_days: Annotated[float, Field(gt=0, le=3650)] = 30
    max_megabytes: Annotated[float, Field(ge=1, le=1e7)] = 1024
    url: str | None = Field(default=None, repr=False)
    url_env: Variable | None = None


class TeamTable(Table):
    policy: str | None = None
    requests_per_day: Count | None = None
    budget_per_month: Annotated[float, Field(ge=0, le=1e6)] | None = None
    log_queries: bool | None = None


class ClientTable(Table):
    key_sha256: KeyHashes | None = None
    key_env: Variable | None = None
    key_file: FileName | None = None
    policy: str | None = None
    requests_per_minute: Count | None = None
    requests_per_day: Count | None = None
    team: str | None = None
    expires: Annotated[date, PlainValidator(_day)] | None = None
    log_queries: bool | None = None


class GatewayFile(Table):
    policy_dir: FileName = "../policies"
    default_policy: str = "default"
    server: ServerTable = ServerTable()
    upstreams: dict[Name, UpstreamTable] = {}
    routes: dict[
        Annotated[str, _one_of("default", *ENDPOINTS)],
        Annotated[RouteTable, BeforeValidator(_route)],
    ] = {}
    cache: CacheTable = CacheTable()
    reader: ReaderTable = ReaderTable()
    answer: AnswerTable = AnswerTable()
    history: HistoryTable = HistoryTable()
    teams: dict[Name, TeamTable] = {}
    clients: dict[Name, ClientTable] | None = None


class TestsTable(Table):
    allow: list[str] = []
    deny: list[str] = []


class GuardTable(Table):
    secrets: Literal["off", "report", "redact", "block"] | None = None
    personal: Literal["off", "report", "redact", "block"] | None = None
    patterns: Annotated[dict[Name, str], Field(max_length=100)] = {}


class PolicyFile(Table):
    allow_all: bool = False
    include_domains: list[Domain] = []
    exclude_domains: list[Domain] = []
    include_tlds: list[Tld] = []
    exclude_tlds: list[Tld] = []
    include_lists: list[FileName] = []
    exclude_lists: list[FileName] = []
    include_paths: list[PagePrefix] = []
    exclude_paths: list[PagePrefix] = []
    except_domains: list[Domain] = []
    prefer_domains: list[Domain] = []
    demote_domains: list[Domain] = []
    prefer_lists: list[FileName] = []
    demote_lists: list[FileName] = []
    list_refresh_hours: Annotated[float, Field(ge=0.05, le=24 * 365)] = 24
    route: Annotated[list[str], Field(min_length=1)] | None = None
    safe_search: bool = False
    guard: GuardTable = GuardTable()
    extends: str | None = None
    mode: Literal["enforce", "report"] = "enforce"
    endpoints: list[Annotated[str, _one_of(*GOVERNED)]] = list(GOVERNED)
    exempt_endpoints: list[EndpointName] = []
    max_results: Count | None = None
    query_operators: bool | None = None
    trust_displayed_link: bool | None = None
    max_query_shards: Annotated[int, Field(ge=1, le=MAX_SHARDS)] | None = None
    tests: TestsTable = TestsTable()
