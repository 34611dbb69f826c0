"""The `check` and `lists` commands, which report on the operator's files."""

import asyncio
from argparse import Namespace
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from copy import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from gateway.cli import options
from gateway.cli.output import printable
from gateway.config.clients import has_expired
from gateway.config.files import Files, shown
from gateway.config.routes import Upstream, origin_of
from gateway.config.snapshot import Snapshot, Storage
from gateway.core.endpoints import SCRAPE, SEARCH
from gateway.core.errors import ConfigError, Fault, GatewayError
from gateway.core.redis_link import RedisLink
from gateway.history.database import UNREACHABLE, Database, HistoryError
from gateway.policy.lint import list_warnings, warnings
from gateway.policy.lists import RuleList
from gateway.policy.policy import Policy
from gateway.query import Query
from gateway.reader.sources import may_scrape
from gateway.records.output import timestamp

EXPIRY_WARNING_DAYS = 30


def check(arguments: Namespace) -> None:
    loader = options.loader(arguments)
    snapshot = loader.load(files := Files(with_secrets=not arguments.no_secrets))
    for name, upstream in snapshot.upstreams.items():
        print(f"upstream {name}: {upstream.provider.name} at {origin_of(upstream.base_url)}")
    for name, parsed in snapshot.policies.lists.items():
        print(f"list {name}: {_list_summary(parsed)}")
        for warning in list_warnings(parsed):
            print(f"  {warning}")
    for fault in files.held:
        print(f"warning: {printable(fault)}")
    for name, policy in snapshot.policies.by_name.items():
        _print_policy(name, policy, snapshot)
    _print_clients(snapshot)
    if not arguments.no_secrets:
        _check_stores(snapshot, shown(loader.path))
    print(f"{shown(loader.path)} is ok (version {snapshot.version})")


def lists(arguments: Namespace) -> int:
    loader, held = options.loader(arguments), False
    subscriptions = loader.load_rules()[0].subscriptions.values()
    if arguments.update or arguments.accept:
        loader.refresh_now(subscriptions, accept=arguments.accept)
    for subscription in subscriptions:
        status = subscription.status()
        when = timestamp(status.checked) if status.checked else "never"
        print(printable(f"{subscription.name}: {status.rules:,} rules, checked {when}"))
        if status.problem:
            held = True
            print(printable(f"  held back: it {status.problem}"))
    if not subscriptions:
        print("No policy has a list at a URL.")
    return int(held)


def _print_policy(name: str, policy: Policy, snapshot: Snapshot) -> None:
    layer = policy.layers[-1]
    allow, deny = (sum(map(len, rule_sets)) for rule_sets in (layer.allow, layer.deny))
    parent = f", extends {policy.layers[-2].name}" if policy.layers[1:] else ""
    print(f"policy {name}: {allow:,} allow and {deny:,} deny rules{parent}")
    steering = _steerable(policy, snapshot.upstreams.values())
    if steering is not None:
        print(f"  its allow set can be sent whole to: {', '.join(steering) or 'no upstream'}")
    reads, applied = snapshot.routes_of[name][SCRAPE], policy.enforced[SCRAPE]
    if reads.reader_at is None and reads.upstreams and not may_scrape(reads, applied):
        print("  warning: it can read no page; turn the reader on, or set routes.scrape")
    for warning in warnings(policy):
        # "Too wide" is about search operators. A provider's domain lists may hold more.
        routed = snapshot.routes_of[name][SEARCH].upstreams
        if "too wide" not in warning or any(u.name not in (steering or ()) for u in routed):
            print(f"  warning: {warning}")


def _print_clients(snapshot: Snapshot) -> None:
    if snapshot.anonymous is None:
        print(f"clients: {len(snapshot.by_name):,}")
    soon = datetime.now(UTC).date() + timedelta(EXPIRY_WARNING_DAYS)
    for client in snapshot.by_name.values():
        if client.expires and client.expires <= soon:
            verb = "expired" if has_expired(client.expires) else "expires"
            print(f"  warning: the key of {client.name} {verb} at the end of {client.expires} UTC")
    if any(team.budget is not None for team in snapshot.teams.values()):
        for each in snapshot.upstreams.values():
            if not (each.cost_per_credit or each.provider.cost_field):
                print(f"  warning: upstream {each.name} has no price, so budgets take it as free")


def _check_stores(snapshot: Snapshot, file: str) -> None:
    """Connect to the history and Redis. Being out of reach is a warning; all else is a fault."""
    if snapshot.history:
        try:
            _open_history(snapshot.history)
            print("history: ok")
        except HistoryError as error:
            # Like Redis, a database may be reachable only from where the gateway runs.
            if UNREACHABLE not in str(error):
                raise ConfigError([Fault(file, "history", str(error))]) from None
            print(f"history: warning: {error}")
    if url := snapshot.server.redis_url:
        link = asyncio.run(_probe_redis(url))
        if link.fault:
            raise ConfigError([Fault(file, "server.redis_url", f"Redis {link.fault}")])
        print("redis: ok" if link.up else "redis: warning: it cannot be reached from here")


def _steerable(policy: Policy, upstreams: Iterable[Upstream]) -> list[str] | None:
    """Name the upstreams that can be sent the policy's whole allow set. None if it has none."""
    applied, names = policy.enforced[SEARCH], []
    for upstream in upstreams if applied.steering.allow else ():
        with suppress(GatewayError):
            calls = upstream.provider.plan_search(
                [Query(SEARCH, "x" * 40)], [applied.steering], upstream.model
            )
            sent = "".join(f"{call.body!r}{call.query}" for call in calls)
            if all(host in sent for host in applied.steering.allow):
                names.append(upstream.name)
    return names if applied.needs_source else None


def _open_history(storage: Storage) -> None:
    """Open the history for writing, as `serve` does. Raises HistoryError."""
    with ExitStack() as stack:
        if not (storage.url or storage.file.exists()):
            # A file left by whoever runs this might be closed to the gateway's own user.
            folder = storage.folder.resolve()
            nearest = next(each for each in (folder, *folder.parents) if each.exists())
            try:
                trial = stack.enter_context(TemporaryDirectory(dir=nearest))
            except OSError as error:
                raise HistoryError(
                    f"server.state_dir cannot be written: {error.strerror}"
                ) from None
            storage = replace(storage, folder=Path(trial))
        with closing(Database(storage, create=True)) as database, database.writing():
            database.run("SELECT 1 FROM serpgate_batches LIMIT 1")


async def _probe_redis(url: str) -> RedisLink:
    link = RedisLink(url)
    # A link that is marked as down is given time to connect.
    link.up = False
    await link.probe()
    await link.close()
    return link


def _list_summary(parsed: RuleList) -> str:
    rules = parsed.rules
    text = f"{len(parsed) - len(rules.exceptions or ()):,} rules read"
    if parsed.column:
        text += f" from column {printable(parsed.column)}"
    if paths := sum(bool(p.path) for patterns in rules.patterns.values() for p in patterns):
        text += f" ({paths:,} with a path)"
    if rules.exceptions:
        text += f", {len(rules.exceptions):,} exceptions"
    text += f", {parsed.skipped.total():,} lines skipped"
    kinds = ", ".join(f"{kind}: {count:,}" for kind, count in parsed.skipped.most_common())
    return f"{text} ({kinds})" if kinds else text
