"""The sources that one caller asks for, within those that the policy allows."""

import re
from urllib.parse import unquote

from msgspec import Struct

from gateway.core.turns import pause
from gateway.policy.hosts import normalize_suffix
from gateway.policy.rules import Pattern, RuleSet

MAX_ENTRIES = 1200
_MAX_ENTRY = 2048
_ENTRY = re.compile(r"(?:https?://)?(?:\*?\.)?([^/?#]+?)(?::\d+)?(/[^?#]*)?(?:[?#].*)?", re.I)


class Narrowing(Struct, frozen=True):
    include: RuleSet
    exclude: RuleSet


def narrowing_of(include: RuleSet | None, exclude: RuleSet | None) -> Narrowing | None:
    if not (include or exclude):
        return None
    return Narrowing(include or RuleSet(""), exclude or RuleSet(""))


def read_sources(name: str, entries: object) -> RuleSet:
    """Parse a caller's hosts, `*.host`, `*.tld`, paths and whole URLs.

    A ValueError's message is written to follow the field's name.
    """
    if isinstance(entries, str):
        entries = entries.replace(",", " ").split(maxsplit=MAX_ENTRIES)
    if not isinstance(entries, list):
        raise ValueError('must be a list, like ["example.org"]')
    if len(entries) > MAX_ENTRIES:
        raise ValueError(f"has more than {MAX_ENTRIES:,} entries")
    rules = RuleSet(name, from_caller=True)
    for number, entry in enumerate(entries, 1):
        pause()
        short = isinstance(entry, str) and len(entry) <= _MAX_ENTRY
        if not (short and (match := _ENTRY.fullmatch(str(entry).strip()))):
            raise ValueError(f"entry {number} must be a domain, like example.org")
        try:
            domain = normalize_suffix(match[1])
        except ValueError as error:
            raise ValueError(f"entry {number} {error}") from None
        path = unquote(match[2] or "").casefold().rstrip("/*")
        rules.add(Pattern(domain, number, path=path))
    return rules
