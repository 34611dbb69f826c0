import asyncio
from argparse import Namespace

from gateway.cli import options, printable
from gateway.config.files import Files, shown
from gateway.errors import ConfigError, Fault
from gateway.policy.lint import list_warnings, warnings
from gateway.policy.lists import RuleList
from gateway.state.redis_link import RedisLink
from gateway.upstream.model import origin_of


def run(arguments: Namespace) -> int:
    loader = options.loader(arguments)
    snapshot = loader.load(Files())
    for upstream in snapshot.upstreams.values():
        print(
            f"upstream {upstream.name}: {upstream.provider.name} at {origin_of(upstream.base_url)}"
        )
    for name, parsed in snapshot.policies.lists.items():
        print(f"list {name}: {_summary(parsed)}")
        for warning in list_warnings(parsed):
            print(f"  {warning}")
    for name, policy in snapshot.policies.by_name.items():
        own = policy.layers[-1]
        allow, deny = (sum(map(len, rule_sets)) for rule_sets in (own.allow, own.deny))
        parent = f", extends {policy.layers[-2].name}" if policy.layers[1:] else ""
        print(f"policy {name}: {allow:,} allow and {deny:,} deny rules{parent}")
        for warning in warnings(policy):
            print(f"  warning: {warning}")
    if snapshot.anonymous is None:
        print(f"clients: {len(snapshot.clients):,}")
    if url := snapshot.server.redis_url:
        link = asyncio.run(_tried(url))
        if link.fault:
            raise ConfigError(
                [Fault(shown(loader.path), "server.redis_url", f"Redis {link.fault}")]
            )
        print("redis: ok" if link.up else "redis: warning: it cannot be reached from here")
    print(f"{shown(loader.path)} is ok (version {snapshot.version})")
    return 0


async def _tried(url: str) -> RedisLink:
    link = RedisLink(url)
    # Not yet up, so that it is given time to connect.
    link.up = False
    await link.probe()
    await link.close()
    return link


def _summary(parsed: RuleList) -> str:
    rules = parsed.rules
    text = f"{len(rules) + len(parsed.boosted or ()):,} rules read"
    if parsed.column:
        text += f" from column {printable(parsed.column)}"
    if paths := sum(bool(p.path) for patterns in rules.patterns.values() for p in patterns):
        text += f" ({paths:,} with a path)"
    if rules.exceptions:
        text += f", {len(rules.exceptions):,} exceptions"
    text += f", {parsed.skipped.total():,} lines skipped"
    kinds = ", ".join(f"{kind}: {count:,}" for kind, count in parsed.skipped.most_common())
    return f"{text} ({kinds})" if kinds else text
