"""From a folder of policy files to policies, with their lists loaded and their tests run."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from gateway.config.document import Document
from gateway.config.files import Unreadable, policy_files, shown
from gateway.config.keys import Config
from gateway.config.lists import ListStore
from gateway.config.schema import MAX_INLINE_DOMAINS, PolicyFile
from gateway.policy.hosts import host_of
from gateway.policy.lists import RuleList
from gateway.policy.policy import Layer, Policy
from gateway.policy.rules import RuleSet

MAX_CHAIN = 16

_File = Document[PolicyFile]


@dataclass
class Policies:
    default_name: str
    by_name: dict[str, Policy] = field(default_factory=dict)
    names: Collection[str] = ()
    """Every policy file, the faulty ones too."""
    lists: dict[str, RuleList] = field(default_factory=dict)

    def lookup(self, config: Config, key: str, name: str) -> Policy | None:
        if name not in self.names and not config.has_fault("policy_dir"):
            config.fault(key, _no_such_policy(name, self.names))
        return self.by_name.get(name)


def load_policies(config: Config, store: ListStore) -> Policies:
    folder = config.beside(config.value.policy_dir)
    config.files.watch(folder)
    try:
        paths = [path for path in policy_files(folder) if shown(path) != shown(config.path)]
    except OSError as error:
        config.fault("policy_dir", f"must be a folder of policy files: {error.strerror}")
        return Policies(config.value.default_policy)

    files: dict[str, _File] = {}
    for path in paths:
        name = shown(Path(path.stem))
        config.files.include(name.encode())
        file = Document(config.files, path, PolicyFile)
        if files.setdefault(name, file) is not file:
            file.fault("", "has the same name as another policy; remove one")
    policies = Policies(config.value.default_policy, names=tuple(files))
    layers = {name: _layer(name, file, store, policies) for name, file in files.items()}
    chains = {name: _chain(name, files) for name in files}
    for name, chain in chains.items():
        if chain and not any(files[link].faulty for link in chain):
            policies.by_name[name] = Policy([layers[link] for link in chain])
    for name, policy in policies.by_name.items():
        _run_tests(files[name], policy)
    return policies


def _no_such_policy(name: str, names: Collection[str]) -> str:
    found = f"the policies there are: {', '.join(names)}" if names else "there is none"
    # Anything that does not look like a name may be a pasted secret.
    missing = (
        f"{name}.toml" if re.fullmatch(r"[a-zA-Z][a-zA-Z_. -]{0,40}\d{0,4}", name) else "such file"
    )
    return f"there is no {missing} in policy_dir; {found}"


def _layer(name: str, file: _File, store: ListStore, policies: Policies) -> Layer:
    table = file.value
    allow, deny = (_rule_sets(file, side, store, policies) for side in ("include", "exclude"))
    ruled = bool(allow or deny or table.extends)
    if table.allow_all and ruled:
        file.fault("allow_all", "contradicts this policy's rules or extends; remove one or other")
    elif not (ruled or table.allow_all or file.faulty):
        file.fault("", "has no rule; add one, or write allow_all = true for no restrictions")
    return Layer(
        name=name,
        allow=allow,
        deny=deny,
        include_domains=tuple(dict.fromkeys(table.include_domains)),
        exclude_domains=tuple(dict.fromkeys(table.exclude_domains)),
        enforced=table.mode == "enforce",
        endpoints=frozenset(table.endpoints),
        exempt_endpoints=frozenset(table.exempt_endpoints),
        max_results=table.max_results,
        query_operators=table.query_operators,
        trust_displayed_link=table.trust_displayed_link,
        max_query_shards=table.max_query_shards,
    )


def _rule_sets(file: _File, side: str, store: ListStore, policies: Policies) -> tuple[RuleSet, ...]:
    domains = getattr(file.value, f"{side}_domains")
    if len(distinct := list(dict.fromkeys(domains))) > MAX_INLINE_DOMAINS:
        file.fault(
            f"{side}_domains[{domains.index(distinct[MAX_INLINE_DOMAINS])}]",
            f"at most {MAX_INLINE_DOMAINS} domains fit here; move them to a file in {side}_lists",
        )
    rule_sets = [_inline(file, f"{side}_domains"), _inline(file, f"{side}_tlds")]
    for index, entry in enumerate(getattr(file.value, f"{side}_lists")):
        try:
            use = RuleList.to_allow if side == "include" else RuleList.to_deny
            parsed, rules = store.get(file.files, file.beside(entry), os.path.normpath(entry), use)
        except Unreadable as error:
            file.fault(f"{side}_lists[{index}]", f"the file that it names {error}")
        else:
            policies.lists[parsed.rules.file] = parsed
            rule_sets.append(rules)
    return tuple(filter(None, rule_sets))


def _inline(file: _File, key: str) -> RuleSet:
    rules = RuleSet(shown(Path(file.path.name)))
    # tomllib keeps no positions, so each entry is looked for from its key onward.
    code = re.sub(r"#.*", "", file.text)
    position = max(code.find(key), 0)
    for domain, written in zip(getattr(file.value, key), file.raw.get(key, ()), strict=True):
        position = max(code.find(written, position), position)
        if domain not in rules.domains:
            rules.domains.add(domain, code.count("\n", 0, position) + 1)
    return rules


def _chain(name: str, files: dict[str, _File]) -> list[str]:
    """The policy's ancestors from the root down, then itself. Empty if `extends` is faulty."""
    chain = [name]
    while (parent := files[chain[0]].value.extends) is not None:
        if parent not in files:
            files[chain[0]].fault("extends", _no_such_policy(parent, files))
        elif parent in chain:
            loop = " -> ".join([*reversed(chain), parent])
            files[name].fault("extends", f"is a cycle ({loop}); remove one link")
        elif len(chain) == MAX_CHAIN:
            files[name].fault("extends", f"is a chain of more than {MAX_CHAIN} policies")
        else:
            chain.insert(0, parent)
            continue
        return []
    return chain


def _run_tests(file: _File, policy: Policy) -> None:
    for expected, urls in (("allow", file.value.tests.allow), ("deny", file.value.tests.deny)):
        for index, url in enumerate(urls):
            key, verdict = f"tests.{expected}[{index}]", policy.judge.link(url)
            if host_of(url) is None:
                file.fault(key, "must be a whole URL, like https://example.org/")
            elif verdict.allowed != (expected == "allow"):
                rule = verdict.rule
                why = f"by the rule at {rule.file}:{rule.line}" if rule else f"({verdict.reason})"
                outcome = "allowed" if verdict.allowed else "refused"
                file.fault(key, f"test failed: the URL is {outcome} {why}; fix the rules or test")
