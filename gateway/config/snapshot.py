"""Everything that a request needs from the operator's files, as of one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from ssl import SSLContext

from gateway.config.answer import Model
from gateway.config.policies import Policies
from gateway.config.routes import Route, Upstream
from gateway.config.schema import AnswerTable, CacheTable, ClientTable, ReaderTable, ServerTable
from gateway.core.endpoints import Endpoint
from gateway.history.storage import Storage
from gateway.limits.quota import Quota, Team
from gateway.policy.policy import Policy


@dataclass(frozen=True, slots=True)
class Client:
    name: str
    policy: Policy
    quota: Quota
    log_queries: bool = False
    team: Team | None = None
    expires: date | None = None
    """The last UTC day on which its keys work."""
    table: ClientTable | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True, eq=False)
class Snapshot:
    version: str
    server: ServerTable
    """What is running. Settings that need a restart keep the values that it started with."""
    restart_needed: tuple[str, ...]
    state_dir: Path
    cache: CacheTable
    reader: ReaderTable
    answer: AnswerTable
    model: Model | None
    upstreams: Mapping[str, Upstream]
    routes_of: Mapping[str, Mapping[Endpoint, Route]]
    """By policy."""
    own_keys: tuple[str, ...] = field(repr=False)
    """The upstreams' and the model's."""
    policies: Policies
    clients: Mapping[bytes, Client] = field(repr=False)
    """By the SHA-256 of their keys."""
    by_name: Mapping[str, Client]
    """The same clients, or else the anonymous one."""
    teams: Mapping[str, Team]
    history: Storage | None
    anonymous: Client | None
    """Who every caller is when there is no `[clients]` table."""
    forwards_keys: bool
    serper_only: bool
    admin_digest: bytes | None = field(repr=False)
    tls: SSLContext | None
