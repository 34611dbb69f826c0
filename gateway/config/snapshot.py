"""Everything that a request needs from the operator's files, as of one moment."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from ssl import SSLContext

from msgspec import Struct

from gateway.config.answer import Model
from gateway.config.history import Storage
from gateway.config.policies import Policies
from gateway.config.routes import Route, Upstream
from gateway.config.schema import AnswerTable, CacheTable, ClientTable, ReaderTable, ServerTable
from gateway.core.endpoints import Endpoint
from gateway.core.values import Confidential
from gateway.limits.quota import Quota, Team
from gateway.policy.policy import Policy


class Client(Confidential, Struct, frozen=True, eq=False):
    name: str
    policy: Policy
    quota: Quota
    log_queries: bool = False
    team: Team | None = None
    expires: date | None = None
    """The last UTC day on which its keys work."""
    table: ClientTable | None = None


class Snapshot(Confidential, Struct, frozen=True, eq=False):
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
    own_keys: tuple[str, ...]
    """The upstreams' and the model's."""
    policies: Policies
    clients: Mapping[bytes, Client]
    """By the SHA-256 of their keys."""
    by_name: Mapping[str, Client]
    """The same clients, or else the anonymous one."""
    teams: Mapping[str, Team]
    history: Storage | None
    anonymous: Client | None
    """Who every caller is when there is no `[clients]` table."""
    forwards_keys: bool
    serper_only: bool
    admin_digest: bytes | None
    tls: SSLContext | None
