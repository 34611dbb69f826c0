"""Reading imported lists: plain, hosts, uBlacklist, AdBlock and CSV, in any mixture."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from urllib.parse import unquote

from gateway.policy.hosts import ORDINARY_NAME, normalize_suffix
from gateway.policy.rules import HOME_PAGE, Pattern, RuleSet

MAX_LINE = 4096
MAX_PATTERNS = 100_000
"""Rules that are narrower than a domain cost ten times the memory, so they have a limit."""
_HEADER_WITHIN = 50

# Nearly every line of a big list is one of these, and needs no normalising.
_COMMON_LINE = re.compile(
    rf"(?:0\.0\.0\.0 |127\.0\.0\.1 )?{ORDINARY_NAME}"
    rf"|\|\|{ORDINARY_NAME}\^|\*://\*\.{ORDINARY_NAME}/\*"
)

_COMMENT = re.compile(r"\[adblock|!|;|//|#(?![#@?$%][^\s#])|---\Z")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_INLINE_COMMENT = re.compile(r"\s+(?:[#!;]|//).*")
_COSMETIC = re.compile(r"#[@?$%]{0,2}#")
_HOSTS_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}|[0-9a-f]*:[0-9a-f:]+(?:%\w+)?")
_ADBLOCK = re.compile(r"\|\|([^/^$|]+)([^$]*)(?:\$(.*))?")
_MATCH_PATTERN = re.compile(r"(?:\*|https?)://(\*\.)?([^/]+)(/.*)?")
_PLAIN = re.compile(r"(?:https?://)?(?:\*?\.)?([^/]+)(/.*)?")
# A comma or semicolon inside a path is part of it, as in /wiki/Washington,_D.C.
_FIELD = re.compile(r"(?:https?://)?[^\s,;/]+(?:/(?:[^\s,;]|[,;]++(?!\s|\Z|https?://))*)?")
_BARE_NAME = re.compile(r"[\w.-]+\.[^\W\d][\w-]+\.?")
_WHOLE_PAGE_OPTIONS = {"doc", "document", "all", "important"}
# A header of one column gets the first, which no URL holds.
_DELIMITERS = "\t,;|"
_DOMAIN_COLUMNS = (
    re.compile(r"(?:root[ _-]?)?(?:domain|host)s?(?:[ _-]?names?)?|fqdn"),
    re.compile(r"(?:web)?site|url"),
    re.compile(r"[a-z]+[ _-](?:domain|host|url)"),
)


class ListError(ValueError):
    """The file as a whole cannot be used."""


class _Skip(Exception):
    """A line, or one name in it, cannot be used. The argument is its kind."""


@dataclass
class RuleList:
    rules: RuleSet
    skipped: Counter[str] = field(default_factory=Counter)
    patterns: int = 0

    @contextmanager
    def counting_skips(self) -> Iterator[None]:
        try:
            yield
        except _Skip as skip:
            self.skipped[str(skip)] += 1


def parse_list(file: str, lines: Iterable[str]) -> RuleList:
    parsed = RuleList(RuleSet(file))
    add_domain = parsed.rules.domains.add
    for number, entry in _entries(lines):
        entry = entry.strip().lower()
        if common := _COMMON_LINE.fullmatch(entry):
            add_domain(common[1] or common[2] or common[3], number)
        elif entry and not _COMMENT.match(entry):
            with parsed.counting_skips():
                _add_line(parsed, entry, number)
    if not parsed.rules:
        raise ListError(
            "has no usable rule; write one domain per line, or give a CSV file a header "
            "that names its domain column"
        )
    return parsed


def _entries(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines or, below a CSV header, numbered cells of the domain column."""
    lines = iter(lines)
    head = list(islice(lines, _HEADER_WITHIN))
    if "".join(head).lstrip().startswith(("<", "{", '["', "[{")):
        raise ListError("is HTML, XML or JSON, not a list; a download may have saved an error page")
    for index, line in enumerate(head):
        if header := _csv_header(line):
            return _cells(chain(head[index + 1 :], lines), index + 1, *header)
        if _COMMON_LINE.fullmatch(line.strip().lower()):
            break
    return enumerate(chain(head, lines), 1)


def _csv_header(line: str) -> tuple[str, int] | None:
    delimiter = max(_DELIMITERS, key=line.count)
    if len(line) > MAX_LINE or _COMMENT.match(line.lstrip()):
        return None
    (row,) = csv.reader([" ".join(line.splitlines())], delimiter=delimiter)
    cells = [cell.strip().lower() for cell in row]
    if any(_COMMON_LINE.fullmatch(cell) for cell in cells):
        return None
    for name in _DOMAIN_COLUMNS:
        for column, cell in enumerate(cells):
            if name.fullmatch(cell):
                return delimiter, column
    return None


def _cells(
    lines: Iterable[str], above: int, delimiter: str, column: int
) -> Iterator[tuple[int, str]]:
    # Strict, since one stray quote would otherwise swallow every rule below it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(row) and (not _COMMENT.match(row[0]) or _SPREADSHEET_ERROR.fullmatch(row[0])):
                cell = row[column].strip() if column < len(row) else ""
                yield above + reader.line_num, cell or "?"
    except csv.Error as error:
        raise ListError(f"is broken CSV at line {above + reader.line_num}: {error}") from None


def _add_line(parsed: RuleList, line: str, number: int) -> None:
    if len(line) > MAX_LINE:
        raise _Skip("overlong line")
    line = _INLINE_COMMENT.sub("", line)
    rules = parsed.rules
    if re.match(r"@\d", line):
        raise _Skip("highlight rule")
    if line.startswith("@"):
        line = line.lstrip("@")
        if rules.exceptions is None:
            rules.exceptions = RuleSet(rules.file)
        rules = rules.exceptions
    if pattern := _filter_rule(line, number):
        _add(parsed, rules, pattern)
        return
    for name in _plain_names(line):
        with parsed.counting_skips():
            _add(parsed, rules, _plain(name, number))


def _add(parsed: RuleList, rules: RuleSet, pattern: Pattern) -> None:
    parsed.patterns += bool(pattern.path or not pattern.subdomains)
    if parsed.patterns > MAX_PATTERNS:
        raise ListError(f"has more than {MAX_PATTERNS:,} path or single-host rules; split it")
    rules.add(pattern)


def _filter_rule(line: str, number: int) -> Pattern | None:
    """An AdBlock or uBlacklist rule; None for a line in neither syntax."""
    if line.startswith(("/", "title/", "url/")):
        raise _Skip("regular expression")
    if _COSMETIC.search(line):
        raise _Skip("cosmetic rule")
    if "#/" in line or "#!" in line:
        raise _Skip("rule on a fragment")
    if line.startswith("||"):
        return _adblock(line, number)
    if "*" not in line or not (match := _MATCH_PATTERN.fullmatch(line)):
        return None
    if " " in line:
        raise _Skip("conditional rule")
    pattern = _pattern(match[2], match[3], number, subdomains=bool(match[1]))
    return replace(pattern, path=HOME_PAGE) if match[3] == "/" else pattern


def _plain_names(line: str) -> list[str]:
    """A hosts line's names, several names alike, or one name followed by notes."""
    first, *rest = fields = _FIELD.findall(line.partition("#")[0]) or [""]
    if _HOSTS_ADDRESS.fullmatch(first) and rest:
        return rest
    more_names = "." in first and all(map(_BARE_NAME.fullmatch, rest))
    if not rest or more_names or all("://" in text for text in fields):
        return fields
    if not re.match(r" *[,;\t]", line.removeprefix(first)):
        raise _Skip("not a rule")
    return [first]


def _adblock(line: str, number: int) -> Pattern:
    if not (match := _ADBLOCK.fullmatch(line)):
        raise _Skip("not a rule")
    host, path, options = match.groups()
    if options and not _WHOLE_PAGE_OPTIONS.issuperset(options.split(",")):
        raise _Skip("conditional rule")
    if path == "/|":
        return replace(_pattern(host.removeprefix("*."), None, number), path=HOME_PAGE)
    path = re.sub(r"\A\^", "/", path)
    bounded = path.endswith(("^", "|"))
    path = path.rstrip("^|").replace("^", "/")
    return _pattern(host.removeprefix("*."), path if bounded else f"{path}*", number)


def _plain(text: str, number: int) -> Pattern:
    if not (match := _PLAIN.fullmatch(text.strip("\"'"))):
        raise _Skip("not a rule")
    return _pattern(match[1], match[2], number)


def _pattern(host: str, path: str | None, number: int, *, subdomains: bool = True) -> Pattern:
    if _HOSTS_ADDRESS.fullmatch(host):
        raise _Skip("IP address")
    try:
        domain = normalize_suffix(host)
    except ValueError:
        raise _Skip("invalid domain") from None
    if "." not in domain:
        raise _Skip("dotless name")
    path = unquote((path or "").partition("#")[0]).casefold()
    stem = path.rstrip("*")
    # `/name/*` also covers `/name`, which is the same page on nearly every site.
    open_ended = stem != path and not stem.endswith("/")
    return Pattern(domain, number, subdomains, stem.rstrip("/"), open_ended)
