"""uBlacklist's match patterns: `*://*.example.org/blog/*`, with `@` for an exception."""

import re
from copy import replace

from gateway.policy.hosts import ORDINARY_NAME
from gateway.policy.lists.found import RuleList, Skip, pattern_of
from gateway.policy.rules import HOME_PAGE

COMMON = rf"\*://\*\.{ORDINARY_NAME}/\*"

_RULE = re.compile(r"(@)?(?:\*|https?)://(\*\.)?([^/]+)(/.*)?")


def read(line: str, number: int, found: RuleList) -> bool:
    if re.match(r"@\d", line):
        raise Skip("highlight rule")
    if "*" not in line or not (match := _RULE.fullmatch(line)):
        return False
    if " " in line:
        raise Skip("conditional rule")
    exception, below, host, path = match.groups()
    pattern = pattern_of(host, path, number, subdomains=bool(below), dotless=bool(below))
    found.add(
        replace(pattern, path=HOME_PAGE) if path == "/" else pattern, exception=bool(exception)
    )
    return True
