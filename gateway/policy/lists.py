"""Reading imported lists: plain, hosts, uBlacklist, AdBlock and CSV, in any mixture."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from urllib.parse import unquote

from gateway.policy.hosts import normalize_suffix
from gateway.policy.rules import Pattern, RuleSet

MAX_LINE = 4096
MAX_PATTERNS = 100_000
"""Rules that are narrower than a domain cost ten times the memory, so they have a limit."""
_HEADER_WITHIN = 50

# Nearly every line of a big list is one of these, and needs no normalising.
_NAME = r"((?:(?!xn--|-)[a-z0-9-]{1,63}+(?<!-)\.){1,3}[a-z]{2,24})"
_COMMON_LINE = re.compile(
    rf"(?:0\.0\.0\.0 |127\.0\.0\.1 )?{_NAME}|\|\|{_NAME}\^|\*://\*\.{_NAME}/\*"
)

_COMMENT = re.compile(r"\[adblock|!|;|//|#(?![#@?$%][^\s#])|---\Z")
_INLINE_COMMENT = re.compile(r"\s+(?:[#!;]|//).*")
_COSMETIC = re.compile(r"#[@?$%]{0,2}#")
_HOSTS_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}|[0-9a-f]*:[0-9a-f:]+(?:%\w+)?")
_ADBLOCK = re.compile(r"\|\|([^/^$|]+)([^$]*)(?:\$(.*))?")
_MATCH_PATTERN = re.compile(r"(?:\*|https?)://(\*\.)?([^/]+)(/.*)?")
_PLAIN = re.compile(r"(?:https?://)?(?:\*?\.)?([^/]+)(/.*)?")
_WHOLE_PAGE_OPTIONS = {"doc", "document", "all", "important"}
_DELIMITERS = ",;\t|"
_DOMAIN_COLUMNS = (
    re.compile(r"(?:root[ _-]?)?(?:domain|host)s?(?:[ _-]?names?)?|fqdn"),
    re.compile(r"(?:web)?site|url"),
    re.compile(r"[a-z]+[ _-](?:domain|host|url)"),
)


class ListError(ValueError):
    """The file as a whole cannot be used."""


class _Skip(Exception):
    """One line cannot be used. The argument is its kind."""


@dataclass
class RuleList:
    rules: RuleSet
    skipped: Counter[str] = field(default_factory=Counter)
    patterns: int = 0


def parse_list(file: str, lines: Iterable[str]) -> RuleList:
    parsed = RuleList(RuleSet(file))
    add_domain = parsed.rules.domains.add
    for number, entry in _entries(lines):
        entry = entry.strip().lower()
        if common := _COMMON_LINE.fullmatch(entry):
            add_domain(common[1] or common[2] or common[3], number)
        elif entry and not _COMMENT.match(entry):
            try:
                _add_line(parsed, entry, number)
            except _Skip as skip:
                parsed.skipped[str(skip)] += 1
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
            if any(row) and not _COMMENT.match(row[0]):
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
    for pattern in _patterns(line, number):
        if pattern.subdomains and not pattern.path:
            rules.domains.add(pattern.domain, number)
            continue
        parsed.patterns += 1
        if parsed.patterns > MAX_PATTERNS:
            raise ListError(f"has more than {MAX_PATTERNS:,} path or single-host rules; split it")
        rules.patterns.setdefault(pattern.domain, []).append(pattern)


def _patterns(line: str, number: int) -> list[Pattern]:
    if line.startswith(("/", "title/", "url/")):
        raise _Skip("regular expression")
    if _COSMETIC.search(line):
        raise _Skip("cosmetic rule")
    if line.startswith("||"):
        return [_adblock(line, number)]
    if match := _MATCH_PATTERN.fullmatch(line) if "*" in line else None:
        if " " in line:
            raise _Skip("conditional rule")
        return [_pattern(match[2], match[3], number, subdomains=bool(match[1]))]

    first, *rest = re.split(r"\s*[,;]\s*|\s+", line.partition("#")[0])
    if _HOSTS_ADDRESS.fullmatch(first) and rest:
        return [_plain(name, number) for name in rest if name]
    names = [name for name in (first, *rest) if name]
    if all(_COMMON_LINE.fullmatch(name) for name in names[1:]):
        return [_plain(name, number) for name in names]
    if not re.match(r"[^\s,;]+ *[,;\t]", line):
        raise _Skip("not a rule")
    return [_plain(first, number)]


def _adblock(line: str, number: int) -> Pattern:
    if not (match := _ADBLOCK.fullmatch(line)):
        raise _Skip("not a rule")
    host, path, options = match.groups()
    if options and not _WHOLE_PAGE_OPTIONS.issuperset(options.split(",")):
        raise _Skip("conditional rule")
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
