"""From `[clients]` to keys that are let in, and who may be let in without one."""

from pathlib import Path

from gateway.config.document import Document
from gateway.config.files import Files
from gateway.config.keys import Config, read_digest
from gateway.config.policies import Policies
from gateway.config.schema import ClientTable, GatewayFile, ServerTable, any_public
from gateway.config.snapshot import Client, Snapshot
from gateway.state.quota import Quota

ANONYMOUS = "anonymous"


def load_clients(config: Config, policies: Policies) -> dict[bytes, Client]:
    clients: dict[bytes, Client] = {}
    for name, table in (config.value.clients or {}).items():
        if table.policy is None:
            policy = policies.lookup(config, "default_policy", config.value.default_policy)
        else:
            policy = policies.lookup(config, f"clients.{name}.policy", table.policy)
        digest = _digest(config, name, table)
        if digest in clients:
            problem = f"has the same key as clients.{clients[digest].name}; give each its own"
            config.fault(f"clients.{name}", problem)
        elif digest and policy:
            quota = Quota(name, table.requests_per_minute, table.requests_per_day)
            clients[digest] = Client(name, policy, quota, table)
    return clients


def load_anonymous(
    config: Config, policies: Policies, running: ServerTable, previous: Snapshot | None
) -> Client | None:
    file = config.value
    if file.clients is not None or config.has_fault("clients"):
        if file.server.allow_anonymous:
            problem = "would let a revoked key back in beside [clients]; remove it"
            config.fault("server.allow_anonymous", problem)
        if "default_policy" in file.model_fields_set:
            policies.lookup(config, "default_policy", file.default_policy)
        return None

    forwards = any(table.forward_caller_key for table in file.upstreams.values())
    if not (file.server.allow_anonymous or forwards):
        if previous and previous.anonymous is None:
            config.fault(
                "clients",
                "removing the last client would let anyone in; keep an empty [clients] table, "
                "or set server.allow_anonymous = true",
            )
        for key in ("listen", "tls_listen"):
            if any_public(getattr(running, key), getattr(file.server, key)):
                config.fault(
                    f"server.{key}",
                    "is open beyond this machine, but there are no [clients]; add one with "
                    "`serpgate key new NAME`, or set server.allow_anonymous = true",
                )
    policy = policies.lookup(config, "default_policy", file.default_policy)
    return Client(ANONYMOUS, policy, Quota(ANONYMOUS)) if policy else None


def unrevoked(path: Path, files: Files, good: Snapshot, live: Snapshot) -> dict[bytes, Client]:
    """The last good clients whose keys still stand, whatever else is broken."""
    config = Document(files, path, GatewayFile)
    tables = config.value.clients or {}
    # A broken, emptied or deleted config says nothing new about who was removed.
    if not config.raw or config.has_fault("clients"):
        tables = {client.name: client.table for client in live.clients.values() if client.table}
        config.faulty.clear()
    standing = {_digest(config, name, table) for name, table in tables.items()}
    return {digest: client for digest, client in good.clients.items() if digest in standing}


def _digest(config: Config, name: str, table: ClientTable) -> bytes | None:
    sources = {"key_sha256": table.key_sha256, "key_env": table.key_env, "key_file": table.key_file}
    return read_digest(config, f"clients.{name}", sources)
