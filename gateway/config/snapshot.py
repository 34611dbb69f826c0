"""Everything that a request needs from the operator's files, as of one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from ssl import SSLContext

from gateway.config.answer import Model
from gateway.config.policies import Policies
from gateway.config.schema import AnswerTable, CacheTable, ClientTable, ReaderTable, ServerTable
from gateway.endpoints import Endpoint
from gateway.policy.policy import Policy
from gateway.state.quota import Quota
from gateway.upstream.model import Route, Upstream


@dataclass(frozen=True, slots=True)
class Client:
    name: str
    policy: Policy
    quota: Quota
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
    anonymous: Client | None
    """Who every caller is when there is no `[clients]` table."""
    forwards_keys: bool
    serper_only: bool
    admin_digest: bytes | None = field(repr=False)
    tls: SSLContext | None
