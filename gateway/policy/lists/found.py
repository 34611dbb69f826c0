"""The rules read from a list, and the helpers with which each format adds to them."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from gateway.policy.hosts import normalize_suffix
from gateway.policy.rules import Pattern, RuleSet

MAX_PATTERNS = 100_000
"""The limit on rules narrower than a domain, which take ten times the memory."""
ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}|[0-9a-f]*:[0-9a-f:]+(?:%\w+)?")


class ListError(ValueError):
    """The file as a whole cannot be used."""


class Skip(Exception):
    """A line, or one name in it, cannot be used. The argument is the reason it is counted under."""


class RuleList:
    def __init__(self, file: str) -> None:
        self.rules = RuleSet(file)
        self.boosted: RuleSet | None = None
        """What a Brave Goggle boosts; None for other lists. A Goggle's discards are in `rules`."""
        self.downranked = RuleSet(file)
        self.skipped: Counter[str] = Counter()
        self.column: str | None = None
        """The column that the names were read from, if the list is a table."""
        self.origin = ""
        """The current `$ORIGIN`, if the list is a DNS zone file."""
        self._pattern_count = 0

    def __len__(self) -> int:
        parts = self.rules, self.rules.exceptions, self.boosted, self.downranked
        return sum(len(part or ()) for part in parts)

    @property
    def mostly_skipped(self) -> bool:
        return self.skipped.total() > len(self)

    def add(
        self, pattern: Pattern, *, exception: bool = False, into: RuleSet | None = None
    ) -> None:
        self._pattern_count += not pattern.is_whole_domain
        if self._pattern_count > MAX_PATTERNS:
            raise ListError(f"has more than {MAX_PATTERNS:,} path or single-host rules; split it")
        if exception:
            into = self.rules.exceptions = self.rules.exceptions or RuleSet(self.rules.file)
        (self.rules if into is None else into).add(pattern)

    def to_deny(self) -> RuleSet:
        """Return the rules to deny with, or raise ListError if there are none."""
        if not self.rules and len(self):
            raise ListError("has no usable rule that denies; it may belong in include_lists")
        return self._usable(self.rules)

    def to_allow(self) -> RuleSet:
        """Return the rules to allow or prefer with, or raise ListError if there are none."""
        if self.boosted is None:
            # An ad blocker's allow list is all exceptions.
            return self._usable(self.rules or self.rules.exceptions)
        if not self.boosted and self.rules:
            raise ListError("is a Goggle that boosts nothing; it may belong in exclude_lists")
        return self._usable(self.boosted)

    def to_demote(self) -> RuleSet:
        """Return the rules to demote with, or raise ListError if there are none."""
        return self._usable(self.rules if self.boosted is None else self.downranked)

    @contextmanager
    def counting_skips(self) -> Iterator[None]:
        try:
            yield
        except Skip as skip:
            self.skipped[str(skip)] += 1

    def _usable(self, rules: RuleSet | None) -> RuleSet:
        if rules:
            return rules
        kinds = "".join(f" (skipped as: {kind})" for kind, _ in self.skipped.most_common(1))
        raise ListError(
            f"has no usable rule{kinds}; write one domain per line, or give a CSV file a header "
            "that names its domain column"
        )


def pattern_of(
    host: str, path: str | None, line: int, *, subdomains: bool = True, dotless: bool = False
) -> Pattern:
    """Build a rule's pattern, or raise Skip.

    Set `dotless` for syntax in which a single label can only be a top-level domain.
    """
    if ADDRESS.fullmatch(host):
        raise Skip("IP address")
    stem, any_suffix = host.removesuffix(".*"), host.endswith(".*")
    try:
        domain = normalize_suffix(stem) + (".*" if any_suffix else "")
    except ValueError:
        raise Skip("invalid domain") from None
    if "." not in domain and (not dotless or domain == "localhost"):
        raise Skip("dotless name")
    path = unquote((path or "").partition("#")[0]).casefold()
    stem = path.rstrip("*")
    # `/name/*` also covers `/name`, which is the same page on nearly every site.
    open_ended = stem != path and not stem.endswith("/")
    return Pattern(domain, line, subdomains, stem.rstrip("/"), open_ended)
