"""AdBlock and uBlock Origin: `||example.org^$doc`, `@@||docs.example.org^`."""

import re
from copy import replace

from gateway.policy.hosts import ORDINARY_NAME
from gateway.policy.lists.found import RuleList, Skip, pattern_of
from gateway.policy.lists.lines import lines_of
from gateway.policy.rules import HOME_PAGE, Pattern

COMMON = rf"\|\|{ORDINARY_NAME}\^(?:\$(?:doc|all))?"

_RULE = re.compile(r"(@@)?\|\|([^/^$|]+)([^$]*)(?:\$(.*))?")
_REASON = re.compile(r"""reason=(?:"[^"]*"|'[^']*'|[^,]*)""")
_PAGE = {"doc", "document", "all"}
_NO_CONDITION = {"", "important", "match-case"}
_OTHER_TYPES = {
    *("popup", "popunder", "script", "image", "media", "font", "object", "other", "ping"),
    *("stylesheet", "css", "subdocument", "frame", "xmlhttprequest", "xhr", "websocket"),
}
_BADFILTER_ANYWHERE = re.compile("[$,]badfilter", re.IGNORECASE)
_BADFILTER = re.compile(r"[$,]badfilter\Z|(?<=[$,])badfilter,")


def read(line: str, number: int, found: RuleList) -> bool:
    if not line.startswith(("||", "@@||")):
        return False
    if not (match := _RULE.fullmatch(line)):
        raise Skip("not a rule")
    exception, host, path, written = match.groups()
    options = set(_REASON.sub("", written or "").split(",")) - _NO_CONDITION
    if "badfilter" in options:
        return True
    if options and (options.isdisjoint(_PAGE) or options - _PAGE - _OTHER_TYPES):
        raise Skip("conditional rule")
    found.add(anchored(host, path, number), exception=bool(exception))
    return True


def anchored(host: str, path: str, number: int) -> Pattern:
    """Build the pattern for a host and a path, in which `^` is a separator and `|` is the end."""
    dotless, host = path == "^", host.removeprefix("*.")
    if path == "/|":
        return replace(pattern_of(host, None, number), path=HOME_PAGE)
    path = re.sub(r"\A\^", "/", path)
    bounded = path.endswith(("^", "|"))
    path = path.rstrip("^|").replace("^", "/")
    return pattern_of(host, path if bounded else f"{path}*", number, dotless=dotless)


def cancelled_rules(text: str) -> set[str]:
    """Return the lines that a `$badfilter` switches off, whether it is above or below them."""
    lines = (
        (line.strip().lower() for line in lines_of(text))
        if _BADFILTER_ANYWHERE.search(text)
        else ()
    )
    return {_BADFILTER.sub("", line) for line in lines if _BADFILTER.search(line)}
