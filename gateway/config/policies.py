"""Load a folder of policy files, with their lists, and run their tests."""

import os
import re
from collections.abc import Collection
from copy import replace
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct

from gateway.config.document import Document
from gateway.config.files import Unreadable, policy_files, shown
from gateway.config.guard import load_guard
from gateway.config.keys import Config
from gateway.config.lists import ListStore, Side
from gateway.config.schema import MAX_INLINE_DOMAINS, PolicyFile
from gateway.config.subscriptions import Subscription, without_secrets
from gateway.core.errors import Fault
from gateway.policy.hosts import host_of
from gateway.policy.lists import RuleList
from gateway.policy.policy import Layer, Policy
from gateway.policy.rules import Pattern, RuleSet

MAX_CHAIN = 16

_File = Document[PolicyFile]
_URL = re.compile(r"""(?<=")https?://[^"\n]*|(?<=')https?://[^'\n]*|https?://\S*""", re.IGNORECASE)
_SIDES: dict[str, Side] = {
    "include": RuleList.to_allow,
    "exclude": RuleList.to_deny,
    "prefer": RuleList.to_allow,
    "demote": RuleList.to_demote,
}


class Policies(Struct):
    default_name: str
    by_name: dict[str, Policy] = {}
    names: Collection[str] = ()
    """The name of every policy file, including the faulty ones."""
    lists: dict[str, RuleList] = {}
    subscriptions: dict[str, Subscription] = {}

    def lookup(self, config: Config, key: str, name: str) -> Policy | None:
        if name not in self.names and not config.has_fault("policy_dir"):
            config.fault(key, _no_such_policy(name, self.names))
        return self.by_name.get(name)


class Draft(Struct, frozen=True):
    """A policy that is only being tried. Loading it downloads nothing."""

    name: str
    path: Path
    confined: bool
    """Whether it was pasted. It may then name only lists in use, or in the policies' folder."""


class _Lists(Struct):
    store: ListStore
    policies: Policies
    downloads: Path
    draft: Draft | None

    def get(self, file: _File, entry: str, side: Side) -> RuleSet:
        """Load the list that a policy names by its path or URL, or raise Unreadable."""
        path, name = file.resolve(entry), os.path.normpath(entry)
        if re.match(r"https?://", entry, re.IGNORECASE):
            subscription = self._subscribe(file, entry, side)
            path, name = subscription.path, subscription.name
        elif self.draft and self.draft.confined and file.path == self.draft.path:
            inside = path.resolve().is_relative_to(file.path.parent.resolve())
            if not (inside or name in self.policies.lists):
                raise Unreadable("is outside policy_dir; run `serpgate replay` to try it")
        parsed, rules = self.store.get(file.files, path, name, side)
        self.policies.lists[parsed.rules.file] = parsed
        return rules

    def _subscribe(self, file: _File, url: str, side: Side) -> Subscription:
        known, hours = self.policies.subscriptions.get(url), file.value.list_refresh_hours
        hours = min(hours, known.hours if known else hours)
        subscription = Subscription(url, self.downloads, hours, side)
        self.policies.subscriptions[url] = subscription
        file.files.watch(subscription.status_path)
        problem = subscription.status().problem
        if not self.store.has(subscription.path):
            if self.draft:
                raise Unreadable("has not been downloaded; save a copy, and name that file")
            file.files.missing[file.path, url] = subscription
            raise Unreadable(f"{problem or 'is being downloaded'}, and there is no earlier copy")
        if problem and not known:
            held = Fault(subscription.name, "", f"{problem}; its last good copy is in force")
            file.files.held.append(held)
        return subscription


def load_policies(config: Config, store: ListStore, draft: Draft | None = None) -> Policies:
    folder = config.resolve(config.value.policy_dir)
    config.files.watch(folder)
    try:
        others = {shown(config.path), *map(shown, config.files.left_out)}
        paths = [path for path in policy_files(folder) if shown(path) not in others]
    except OSError as error:
        config.fault("policy_dir", f"must be a folder of policy files: {error.strerror}")
        return Policies(config.value.default_policy)

    files: dict[str, _File] = {}
    for path in paths:
        name = shown(Path(path.stem))
        config.files.add_to_version(name.encode())
        file = Document(config.files, path, PolicyFile)
        if files.setdefault(name, file) is not file:
            file.fault("", "has the same name as another policy; remove one")
    if draft:
        files.pop(draft.name, None)
        files[draft.name] = Document(config.files, draft.path, PolicyFile)
    policies = Policies(config.value.default_policy, names=tuple(files))
    lists = _Lists(store, policies, config.resolve(config.value.server.state_dir) / "lists", draft)
    layers = {name: _layer(name, file, lists) for name, file in files.items()}
    chains = {name: _chain(name, files) for name in files}
    for name, chain in chains.items():
        if chain and not any(files[link].faulty for link in chain):
            guard = load_guard([files[link] for link in chain])
            policies.by_name[name] = Policy([layers[link] for link in chain], guard)
            _check_route(config, files[name], policies.by_name[name])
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


def _layer(name: str, file: _File, lists: _Lists) -> Layer:
    table = file.value
    allow, deny, prefer, demote = (_rule_sets(file, side, lists) for side in _SIDES)
    if table.except_domains and not (table.exclude_lists or table.exclude_tlds or file.faulty):
        file.fault(
            "except_domains",
            "lifts only this file's own exclude_lists and exclude_tlds; move it there",
        )
    ruled = bool(allow or deny or table.extends)
    if table.allow_all and ruled:
        file.fault("allow_all", "contradicts this policy's rules or extends; remove one or other")
    elif not (ruled or table.allow_all or file.faulty):
        file.fault("", "has no rule; add one, or write allow_all = true for no restrictions")
    return Layer(
        name=name,
        # The history keeps it, and the console shows it.
        text=_URL.sub(lambda url: without_secrets(url[0]), file.text),
        allow=allow,
        deny=deny,
        prefer=prefer,
        demote=demote,
        include_paths=tuple(table.include_paths),
        route=tuple(table.route or ()),
        safe_search=table.safe_search,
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


def _rule_sets(file: _File, side: str, lists: _Lists) -> tuple[RuleSet, ...]:
    domains, steers = getattr(file.value, f"{side}_domains"), side in ("include", "exclude")
    if steers and len(distinct := list(dict.fromkeys(domains))) > MAX_INLINE_DOMAINS:
        file.fault(
            f"{side}_domains[{domains.index(distinct[MAX_INLINE_DOMAINS])}]",
            f"at most {MAX_INLINE_DOMAINS} domains fit here; move them to a file in {side}_lists",
        )
    broad = [_inline(file, f"{side}_tlds")]
    for index, entry in enumerate(getattr(file.value, f"{side}_lists")):
        try:
            broad.append(lists.get(file, entry, _SIDES[side]))
        except Unreadable as error:
            file.fault(f"{side}_lists[{index}]", f"the file that it names {error}")
    if side == "exclude" and (lifted := _inline(file, "except_domains")):
        broad = [replace(rules, lifted=lifted) for rules in broad]
    written = (_inline(file, f"{side}_{kind}") for kind in ("domains", "paths"))
    return tuple(filter(None, (*written, *broad)))


def _inline(file: _File, key: str) -> RuleSet:
    rules = RuleSet(shown(Path(file.path.name)))
    # tomllib keeps no positions, so each entry is looked for from its key onward.
    code = re.sub(r"#.*", "", file.text)
    position = max(code.find(key), 0)
    for entry, written in zip(getattr(file.value, key, ()), file.raw.get(key, ()), strict=True):
        position = max(code.find(written, position), position)
        domain, slash, path = entry.partition("/")
        if domain not in rules.domains:
            line = code.count("\n", 0, position) + 1
            rules.add(Pattern(domain, line, path=unquote(slash + path).casefold()))
    return rules


def _chain(name: str, files: dict[str, _File]) -> list[str]:
    """List the policy's ancestors from the root, then itself; or nothing if `extends` is faulty."""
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


def _check_route(config: Config, file: _File, policy: Policy) -> None:
    inherited = [layer.route for layer in policy.layers[:-1] if layer.enforced and layer.route]
    allowed = inherited[-1] if inherited else list(config.value.upstreams)
    for index, name in enumerate(route := policy.layers[-1].route):
        if name not in allowed or name in route[:index]:
            whose = "its parent's route" if inherited else "the upstreams"
            file.fault(f"route[{index}]", f"must be one of {whose}, once: {', '.join(allowed)}")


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
