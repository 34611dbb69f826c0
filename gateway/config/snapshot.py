"""A snapshot holds everything that a request needs from the operator's files, as of one moment."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from ssl import SSLContext

from msgspec import Struct

from gateway.config.keys import Key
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


class Model(Confidential, Struct, frozen=True):
    base_url: str
    name: str
    key: Key | None
    planner_prompt: str | None
    answer_prompt: str | None
    prices: tuple[int, int]
    """The prices of a million input tokens and of a million output tokens."""

    def cost(self, tokens_in: int, tokens_out: int) -> int:
        return (tokens_in * self.prices[0] + tokens_out * self.prices[1]) // 10**6


class Storage(Confidential, Struct, frozen=True):
    """Where the history is kept, and how much of it."""

    folder: Path
    url: str | None
    """PostgreSQL's URL. Without one, the history is a SQLite file in the folder."""
    keep_days: float
    max_bytes: int

    @property
    def file(self) -> Path:
        return self.folder / "history.sqlite3"

    @property
    def queue(self) -> Path:
        return self.folder / "history-queue"


class Snapshot(Confidential, Struct, frozen=True, eq=False):
    version: str
    server: ServerTable
    """The settings in force. Those that need a restart keep their values from start-up."""
    restart_needed: tuple[str, ...]
    state_dir: Path
    cache: CacheTable
    reader: ReaderTable
    answer: AnswerTable
    model: Model | None
    upstreams: Mapping[str, Upstream]
    routes_of: Mapping[str, Mapping[Endpoint, Route]]
    """Each policy's routes, by the policy's name."""
    own_keys: tuple[str, ...]
    """The keys of the upstreams and the model."""
    policies: Policies
    clients: Mapping[bytes, Client]
    """The clients, by the SHA-256 of their keys."""
    by_name: Mapping[str, Client]
    """The same clients by name, or else the anonymous client."""
    teams: Mapping[str, Team]
    history: Storage | None
    anonymous: Client | None
    """The client that stands for every caller when there is no `[clients]` table."""
    forwards_keys: bool
    serper_only: bool
    admin_digest: bytes | None
    tls: SSLContext | None
