"""Sets of rules, and finding the one that covers a page."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote

import ada_url
from msgspec import Struct, field

from gateway.core.turns import pause
from gateway.policy.hosts import suffixes, without_suffix
from gateway.policy.table import DomainTable

_MAX_NAMED = 50_000
HOME_PAGE = "/"
"""The `Pattern.path` that covers the home page and nothing below it."""
MAX_PATH = 8192
"""The longest path that rules are tried on. A longer one matches deny rules, never allow rules."""


class Rule(Struct, frozen=True):
    text: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.text} ({self.file}:{self.line})"


class Pattern(Struct, frozen=True, dict=True):
    """A rule that is narrower than a whole domain: one host, a path, or both."""

    domain: str
    line: int
    subdomains: bool = True
    path: str = ""
    """The path, lower-case and unescaped. `*` stands for any text."""
    open_ended: bool = False
    """In the list's format, `/ab` also covers `/abc`."""

    @property
    def is_whole_domain(self) -> bool:
        return self.subdomains and not self.path and not self.domain.endswith(".*")

    def covers(self, path: str, *, loosely: bool) -> bool:
        if self.path == HOME_PAGE:
            return path.partition("?")[0] == HOME_PAGE
        if not path.startswith(self._prefix):
            return False
        return bool((self._loose if loosely and self.open_ended else self._bounded).match(path))

    @cached_property
    def _prefix(self) -> str:
        return self.path.partition("*")[0]

    @cached_property
    def _loose(self) -> re.Pattern[str]:
        # Atomic groups keep the cost linear, however many wildcards a list author wrote.
        first, *rest = map(re.escape, self.path.split("*"))
        middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
        return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)

    @cached_property
    def _bounded(self) -> re.Pattern[str]:
        return re.compile(self._loose.pattern + r"(?:(?<=[/?&=])|(?![^/?&;]))", re.DOTALL)


def path_readings(link: str) -> tuple[str, ...]:
    """Return the path and query as a strict server would read them, and as a lax one would."""
    url = ada_url.URL(link)
    strict = unquote(url.pathname)
    lax = posixpath.normpath("/" + unquote(strict).replace("\\", "/").lstrip("/"))
    query = unquote(url.search)
    return (strict + query).casefold(), (lax + query).casefold()


class RuleSet(Struct, eq=False, dict=True):
    """The rules of one list file, or of one key in a policy file."""

    file: str
    domains: DomainTable = field(default_factory=DomainTable)
    patterns: dict[str, list[Pattern]] = {}
    exceptions: RuleSet | None = None
    any_suffix: bool = False
    """Some pattern's domain ends in `.*`."""
    lifted: RuleSet | None = None
    """A policy's own exceptions to a list that it may share with others."""
    from_caller: bool = False
    """The rules came with a request, so logs must not quote their paths."""

    def __len__(self) -> int:
        return len(self.domains) + sum(map(len, self.patterns.values()))

    def add(self, pattern: Pattern) -> None:
        if pattern.is_whole_domain:
            self.domains.add(pattern.domain, pattern.line)
        else:
            self.patterns.setdefault(pattern.domain, []).append(pattern)
            self.any_suffix |= pattern.domain.endswith(".*")

    def hosts(self) -> list[str]:
        """Return every domain that a rule names, in file order."""
        narrow = ((own[0].line, name) for name, own in self.patterns.items() if name[-1] != "*")
        return list(dict.fromkeys(domain for _, domain in sorted([*self.domains, *narrow])))

    def domains_named(self, name: str) -> Iterator[str]:
        """Yield the listed domains that are `name` plus a suffix. A long list tries only .com."""
        if len(self.domains) <= _MAX_NAMED:
            yield from self._by_name.get(name, ())
        elif f"{name}.com" in self.domains:
            yield f"{name}.com"

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        named: dict[str, list[str]] = {}
        for _, domain in self.domains:
            pause()
            name = without_suffix(domain).removeprefix("www.")
            if "." in domain and "." not in name:
                named.setdefault(name.replace("-", ""), []).append(domain)
        return named

    def reads_path(self, host: str) -> bool:
        """Say whether the answer for this host can differ from page to page."""
        if self.exceptions is not None and self.exceptions.reads_path(host):
            return True
        return any(pattern.path for pattern in self._patterns_for(host))

    def match(self, host: str, paths: tuple[str, ...], *, refusing: bool) -> Rule | None:
        """Return the rule that covers a page or, with no `paths`, the whole host.

        `paths` holds the ways to read one path. Doubt counts against the page: a rule that refuses
        needs to match any one of them, and a rule that admits needs to match all.
        """
        rule = self.domain_rule(host)
        if rule is None and self.patterns:
            rule = self._pattern_rule(host, paths, refusing)
        if rule and self.exceptions and self.exceptions.match(host, paths, refusing=not refusing):
            return None
        return None if rule and self.lifted and self.lifted.domain_rule(host) else rule

    def domain_rule(self, host: str) -> Rule | None:
        found = self.domains.find(host)
        return Rule(found[0], self.file, found[1]) if found else None

    def _pattern_rule(self, host: str, paths: tuple[str, ...], refusing: bool) -> Rule | None:
        enough = any if refusing else all
        for pattern in self._patterns_for(host):
            pause()
            fits = (
                pattern.covers(path, loosely=refusing) if len(path) <= MAX_PATH else refusing
                for path in paths
            )
            if not pattern.path or (paths and enough(fits)):
                quoted = "/…" if self.from_caller and pattern.path else pattern.path
                return Rule(pattern.domain + quoted, self.file, pattern.line)
        return None

    def _patterns_for(self, host: str) -> Iterator[Pattern]:
        for name in (host, f"{without_suffix(host)}.*") if self.any_suffix else (host,):
            for domain in suffixes(name):
                for pattern in self.patterns.get(domain, ()):
                    if pattern.subdomains or domain == name:
                        yield pattern
