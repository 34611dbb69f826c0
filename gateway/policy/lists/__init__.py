"""Reading imported lists. Each line format has a module here, and one file may mix formats."""

import re
from collections.abc import Callable, Iterator

from gateway.policy.lists import adblock, dns, documents, goggles, plain, tables, ublacklist, unread
from gateway.policy.lists.found import ListError, RuleList, Skip
from gateway.policy.lists.lines import COMMENT, MAX_LINE, lines_of

__all__ = ["ListError", "RuleList", "parse_list"]

_FORMATS = (dns, goggles, unread, adblock, ublacklist, plain)
"""Each has a `read` that returns False for a line that is not its own."""
# Nearly every line of a big list is one of these, and needs no normalising.
_COMMON_LINE = re.compile("|".join((plain.COMMON, adblock.COMMON, ublacklist.COMMON, dns.COMMON)))
_INLINE_COMMENT = re.compile(r"\s+(?:[#!;]|//).*")


def parse_list(file: str, text: str, rest: Callable[[], None] = lambda: None) -> RuleList:
    """Parse a list, or raise ListError. `rest` is called every few hundred lines."""
    found = RuleList(file)
    add_domain, cancelled = found.rules.domains.add, adblock.cancelled_rules(text)
    for number, entry in _entries(text, found, rest):
        entry = entry.strip().lower()
        if cancelled and entry in cancelled:
            found.skipped["cancelled by $badfilter"] += 1
        elif common := _COMMON_LINE.fullmatch(entry):
            add_domain(common[common.lastindex or 0], number)
        elif entry and not COMMENT.match(entry):
            with found.counting_skips():
                _read_line(entry, number, found)
    return found


def _entries(text: str, found: RuleList, rest: Callable[[], None]) -> Iterator[tuple[int, str]]:
    """Return the lines, or the names in a table or JSON document, each with its line number."""
    if re.match(r"\s*<", text):
        raise ListError("is HTML or XML, not a list; a download may have saved an error page")
    if documents.is_json(text):
        return documents.names(text, rest)
    if table := tables.find(text, rest):
        found.column = table.name
        return tables.cells(table, lines_of(text, rest))
    return enumerate(lines_of(text, rest), 1)


def _read_line(line: str, number: int, found: RuleList) -> None:
    if len(line) > MAX_LINE:
        raise Skip("overlong line")
    line = _INLINE_COMMENT.sub("", line)
    for module in _FORMATS:
        if module.read(line, number, found):
            return
