"""Plain names and URLs, hosts files, and Squid's `.example.org`."""

import re

from gateway.policy.hosts import ORDINARY_NAME
from gateway.policy.lists.found import ADDRESS, RuleList, Skip, pattern_of

COMMON = rf"(?:0\.0\.0\.0 |127\.0\.0\.1 |\*?\.)?{ORDINARY_NAME}"

_NAME = re.compile(r"(?:https?://)?(\*?\.)?([^/]+)(/.*)?")
# A comma or semicolon inside a path is part of it, as in /wiki/Washington,_D.C.
# One straight after the host's own slash is a separator.
_FIELD = re.compile(
    r"(?:https?://)?[^\s,;/]+(?:/(?=[,;])|/(?:[^\s,;]|[,;]++(?!\s|\Z|https?://))*)?"
)
_BARE_NAME = re.compile(r"[\w.-]+\.[^\W\d][\w-]+\.?")


def read(line: str, number: int, found: RuleList) -> bool:
    for name in _names(line.lstrip("@")):
        with found.counting_skips():
            if not (match := _NAME.fullmatch(name.strip("\"'"))):
                raise Skip("not a rule")
            pattern = pattern_of(match[2], match[3], number, dotless=bool(match[1]))
            found.add(pattern, exception=line.startswith("@"))
    return True


def _names(line: str) -> list[str]:
    """Return a line's names: those after an address, several in a row, or one before notes."""
    first, *rest = fields = _FIELD.findall(line.partition("#")[0]) or [""]
    if ADDRESS.fullmatch(first) and rest:
        return rest
    more_names = "." in first and all(map(_BARE_NAME.fullmatch, rest))
    if not rest or more_names or all("://" in text for text in fields):
        return fields
    if not re.match(r" *[,;\t]", line.removeprefix(first)):
        raise Skip("not a rule")
    return [first]
