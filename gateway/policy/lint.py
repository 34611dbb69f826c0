"""Warnings about policies that load, but may not do what their author meant."""

from collections.abc import Iterator, Sequence
from copy import replace

from gateway.core.endpoints import ENDPOINTS, SEARCH
from gateway.core.errors import GatewayError
from gateway.policy.hosts import suffixes, within
from gateway.policy.lists import RuleList
from gateway.policy.policy import Layer, Policy
from gateway.policy.query import MAX_SHARDS, NO_STEERING, Steering, compose, room
from gateway.policy.rules import Rule, RuleSet

_TYPICAL_QUERY = "x" * 40
MAX_LINTED = 20_000
"""Longer lists are not searched for dead rules."""
_MAX_SHOWN = 3


def warnings(policy: Policy) -> Iterator[str]:
    *parents, own = policy.layers
    if not own.enforced:
        yield 'mode = "report", so its own rules are logged and not enforced'
    for name in sorted(own.exempt_endpoints):
        if governs := [parent.name for parent in parents if parent.governs(ENDPOINTS[name])]:
            yield f"exempts /{name} from its own rules only; those of {governs[0]} still apply"
    yield from _dead_rules(policy, own)
    yield from _steering_warnings(policy)


def list_warnings(parsed: RuleList) -> Iterator[str]:
    if parsed.mostly_skipped:
        yield "WARNING: most of its lines were skipped, so it does far less than it seems to"
    table = parsed.rules.domains
    if narrow := sorted(name for name in table.starting("www.") if not table.find(name[4:])):
        yield (
            f"warning: rules that cover only www. and not the rest of the site: {len(narrow):,}, "
            f"such as {narrow[0]}"
        )


def _dead_rules(policy: Policy, own: Layer) -> Iterator[str]:
    # A public deny list is expected to overlap itself and to miss the allow set.
    written = [rules for rules in own.deny if rules.file.lower().endswith(".toml")]
    groups = [_dead_allow_rules(policy, rules) for rules in own.allow if len(rules) <= MAX_LINTED]
    groups += [_dead_deny_rules(policy, rules) for rules in written]
    groups += [_useless_exceptions(rules) for rules in (*own.allow, *own.deny)]
    for group in map(list, groups):
        yield from (f"dead rule {text}" for text in group[:_MAX_SHOWN])
        if len(group) > _MAX_SHOWN:
            yield f"and {len(group) - _MAX_SHOWN:,} more dead rules like it"


def _dead_allow_rules(policy: Policy, rules: RuleSet) -> Iterator[str]:
    parents = [layer for layer in policy.layers[:-1] if layer.enforced]
    for rule in _rules(rules):
        if denial := _denied_whole([*parents, policy.layers[-1]], rule.text):
            yield f"{rule}: denied by {denial}"
        elif outside := _excluding_layer(parents, rule.text):
            yield f"{rule}: not in the allow set of {outside}"
        elif wider := _wider_rule(rules, rule.text):
            yield f"{rule}: {wider} covers it already"


def _dead_deny_rules(policy: Policy, rules: RuleSet) -> Iterator[str]:
    for rule in _rules(rules):
        if wider := _wider_rule(rules, rule.text):
            yield f"{rule}: {wider} covers it already"
        elif outside := _excluding_layer(
            [layer for layer in policy.layers if layer.enforced], rule.text
        ):
            yield f"{rule}: not in the allow set of {outside}, so it only affects media"


def _useless_exceptions(rules: RuleSet) -> Iterator[str]:
    if rules.exceptions is not None and len(rules) <= MAX_LINTED:
        hosts = set(rules.hosts())
        covered = {domain for host in hosts for domain in suffixes(host)}
        for host in rules.exceptions.hosts():
            if host not in covered and hosts.isdisjoint(suffixes(host)):
                yield f"in {rules.file}: the exception for {host} lifts no rule of that list"


def _rules(rules: RuleSet) -> list[Rule]:
    return [Rule(domain, rules.file, line) for line, domain in sorted(rules.domains)]


def _denied_whole(layers: Sequence[Layer], domain: str) -> Rule | None:
    """Return a rule that denies this domain with every page and subdomain."""
    for rules in (rules for layer in layers for rules in layer.deny):
        if rule := rules.domain_rule(domain):
            lifted = [
                host for own in (rules.exceptions, rules.lifted) if own for host in own.hosts()
            ]
            if not any(_overlap(domain, host) for host in lifted):
                return rule
    return None


def _overlap(first: str, second: str) -> bool:
    return within(first, second) or within(second, first)


def _wider_rule(rules: RuleSet, domain: str) -> Rule | None:
    return rules.match(domain.partition(".")[2], (), refusing=False) if not rules.patterns else None


def _excluding_layer(layers: Sequence[Layer], domain: str) -> str | None:
    """Name the first layer whose allow set has nothing at, above or below this domain."""
    for layer in layers:
        hosts = layer.allowed_hosts()
        if hosts and not any(_overlap(domain, host) for host in hosts):
            return layer.name
    return None


def _steering_warnings(policy: Policy) -> Iterator[str]:
    applied = policy.enforced[SEARCH]
    steering = applied.steering
    if steering is NO_STEERING:
        return
    try:
        sent = compose(_TYPICAL_QUERY, steering)
    except GatewayError:
        space = max(room(steering.required, steering.deny), 0)
        yield f"its domains leave only {space} characters for a query; move some to a list"
        return
    if applied.needs_source and not any("(site:" in query for query in sent):
        fix = ", or raise max_query_shards" if _shards_would_do(steering) else ""
        yield (
            "its allow set is too wide to steer the query, so searches may come back nearly "
            f"empty; narrow it{fix}"
        )


def _shards_would_do(steering: Steering) -> bool:
    return len(compose(_TYPICAL_QUERY, replace(steering, max_shards=MAX_SHARDS))) > 1
