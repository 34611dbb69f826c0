"""Load `[clients]` and `[teams]`, and decide whether callers without a key are let in."""

from copy import replace
from datetime import UTC, date, datetime
from pathlib import Path

from gateway import providers
from gateway.config.document import Document
from gateway.config.files import Files
from gateway.config.keys import Config, read_digest
from gateway.config.policies import Policies
from gateway.config.schema import ClientTable, GatewayFile, ServerTable, TeamTable, any_public
from gateway.config.snapshot import Client, Snapshot
from gateway.core.money import from_dollars
from gateway.limits.quota import TEAM, Quota, Team

ANONYMOUS = "anonymous"
_NO_TEAM = TeamTable()


def load_teams(config: Config, policies: Policies) -> dict[str, Team]:
    teams = {}
    for name, table in config.value.teams.items():
        if table.policy is not None:
            policies.lookup(config, f"teams.{name}.policy", table.policy)
        budget = None if table.budget_per_month is None else from_dollars(table.budget_per_month)
        if budget is not None and not _has_prices(config.value):
            problem = "would never be spent, since nothing has a price; set cost_per_credit"
            config.fault(f"teams.{name}.budget_per_month", f"{problem} under each upstream")
        teams[name] = Team(name, Quota(TEAM + name, None, table.requests_per_day), budget)
    return teams


def _has_prices(file: GatewayFile) -> bool:
    upstreams = file.upstreams.values()
    priced = any("cost_per_credit" in each.model_fields_set for each in upstreams)
    priced |= bool(file.answer.cost_per_million_in or file.answer.cost_per_million_out)
    return priced or any(providers.provider(each.provider).cost_field for each in upstreams)


def load_clients(config: Config, policies: Policies, teams: dict[str, Team]) -> dict[bytes, Client]:
    clients: dict[bytes, Client] = {}
    for name, table in (config.value.clients or {}).items():
        client = _client(config, name, table, policies, teams)
        for digest in _digests(config, name, table):
            if digest in clients:
                problem = f"has the same key as clients.{clients[digest].name}; give each its own"
                config.fault(f"clients.{name}", problem)
            elif client:
                clients[digest] = client
    return clients


def _client(
    config: Config, name: str, table: ClientTable, policies: Policies, teams: dict[str, Team]
) -> Client | None:
    """Build a client. Its own settings win over its team's, and those over the gateway's."""
    file = config.value
    if table.team is not None and table.team not in teams:
        known = f"one of: {', '.join(teams)}" if teams else "a team; add [teams.NAME]"
        config.fault(f"clients.{name}.team", f"must be {known}")
    team = file.teams.get(table.team or "") or _NO_TEAM
    if table.policy is not None:
        policy = policies.lookup(config, f"clients.{name}.policy", table.policy)
    elif team.policy is not None:
        policy = policies.by_name.get(team.policy)
    else:
        policy = policies.lookup(config, "default_policy", file.default_policy)
    settings = (table.log_queries, team.log_queries, file.server.log_queries)
    log_queries = next(each for each in settings if each is not None)
    quota = Quota(name, table.requests_per_minute, table.requests_per_day)
    if policy is None:
        return None
    return Client(
        name, policy, quota, log_queries, teams.get(table.team or ""), table.expires, table
    )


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
    return Client(ANONYMOUS, policy, Quota(ANONYMOUS), file.server.log_queries) if policy else None


def unrevoked_clients(
    path: Path, files: Files, good: Snapshot, live: Snapshot
) -> dict[bytes, Client]:
    """Return the last good clients whose keys are still in the files, whatever else is broken."""
    config = Document(files, path, GatewayFile)
    tables = config.value.clients or {}
    # A broken, emptied or deleted config says nothing new about who was removed.
    if not config.raw or config.has_fault("clients"):
        tables = {client.name: client.table for client in live.clients.values() if client.table}
        config.faulty.clear()
    standing = {
        key: table for name, table in tables.items() for key in _digests(config, name, table)
    }
    # An edit of `expires` locks a client out at once too.
    return {
        key: replace(client, expires=standing[key].expires, table=standing[key])
        for key, client in good.clients.items()
        if key in standing
    }


def has_expired(last_day: date) -> bool:
    return last_day < datetime.now(UTC).date()


def _digests(config: Config, name: str, table: ClientTable) -> list[bytes]:
    others = table.pick("key_env", "key_file")
    digests = (
        read_digest(config, f"clients.{name}", {"key_sha256": each, **others})
        for each in (dict.fromkeys(table.key_sha256) if table.key_sha256 else [None])
    )
    return list(filter(None, digests))
