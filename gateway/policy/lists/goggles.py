"""Brave's Goggles: `$discard` denies, `$boost` allows or prefers, `$downrank` demotes."""

import re

from gateway.policy.lists.adblock import anchored
from gateway.policy.lists.found import RuleList, Skip
from gateway.policy.rules import RuleSet

_RULE = re.compile(r"([^$]*)\$((?:.*,)?(?:discard|boost|downrank|site=)[^/]*)")
_FROM_THE_START = re.compile(r"\|https?://([^/^|*]+)(.*)")


def read(line: str, number: int, found: RuleList) -> bool:
    if line.startswith(("||", "@@")) or not (match := _RULE.fullmatch(line)):
        return False
    if found.boosted is None:
        found.boosted = RuleSet(found.rules.file)
    path, options = match[1], dict(part.strip().partition("=")[::2] for part in match[2].split(","))
    if options.keys() - {"discard", "boost", "downrank", "site", "inurl"}:
        raise Skip("conditional rule")
    if start := _FROM_THE_START.fullmatch(path):
        pattern = anchored(start[1], start[2], number)
    elif "site" in options:
        # A Goggle's pattern may match anywhere in the URL.
        pattern = anchored(options["site"], f"*{path}" if path else "^", number)
    else:
        raise Skip("Goggle rule that names no site")
    moved = found.downranked if "downrank" in options else found.boosted
    found.add(pattern, into=found.rules if "discard" in options else moved)
    return True
