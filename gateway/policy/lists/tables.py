"""CSV and its kin, with a header or without: finding the column that holds the names."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from gateway.policy.lists.found import ListError
from gateway.policy.lists.lines import COMMENT, MAX_LINE, lines_of

_HEADER_WITHIN = 50
# A header of one column gets the first, which no URL holds.
_DELIMITERS = "\t,;|"
_NAME = re.compile(r"(?:https?://)?(?:\*?\.)?[\w-]+(?:\.[\w-]+)*\.[^\W\d_][\w-]+\.?(?:/.*)?")
_RULE_SYNTAX = re.compile(r"[|@$/]|\*://|\S*[$#]")
_WITH_PATH = re.compile(r"[^/]/[^/]")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
COLUMNS = (
    re.compile(r"(?:root[ _-]?)?(?:domain|host)s?(?:[ _-]?names?)?|fqdn"),
    re.compile(r"(?=.*normali[sz]ed)[\w -]*(?:domain|host|site|url)[\w -]*"),
    re.compile(r"[a-z]+[ _-](?:domain|host)"),
    re.compile(r"(?:web)?sites?|urls?"),
    re.compile(r"[a-z]+[ _-]url"),
)
"""Headings, best first. A URL often starts with a `www.` that the list does not mean."""


class Table(NamedTuple):
    delimiter: str
    column: int
    width: int
    name: str
    above: int = 0
    """The lines down to its header."""


def find(text: str) -> Table | None:
    head = list(islice(lines_of(text), _HEADER_WITHIN))
    for number, line in enumerate(head, 1):
        if len(line) > MAX_LINE or COMMENT.match(line.strip()):
            continue
        delimiter = max(_DELIMITERS, key=line.count)
        cells = _row(line, delimiter)
        if not any(map(_NAME.fullmatch, cells)):
            for heading in COLUMNS:
                for column, cell in enumerate(cells):
                    if heading.fullmatch(cell):
                        return Table(delimiter, column, len(cells), f'"{cell}"', number)
        elif len(cells) == 1:
            break
    return _headless([line for line in head if line.strip() and not COMMENT.match(line.strip())])


def _headless(lines: list[str]) -> Table | None:
    """Rows of one width, of which one column holds names, such as `rank,domain`."""
    if not lines or any(len(line) > MAX_LINE or _RULE_SYNTAX.match(line) for line in lines):
        return None
    delimiter = max(_DELIMITERS, key=lambda each: sum(each in line for line in lines))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [[cell.strip().lower() for cell in row] for row in reader if any(row)] or [[]]
    ((width, count),), total = Counter(map(len, rows)).most_common(1), len(rows)
    rows = [row for row in rows if len(row) == width]
    names = [sum(bool(_NAME.fullmatch(row[column])) for row in rows) for column in range(width)]
    # A separator that only ever stands inside a path may be part of it.
    certain = any(row and not _WITH_PATH.search(row[0]) for row in rows)
    if width < 2 or 2 * count <= total or not certain or (names[0] and any(names[1:])):
        return None
    column = next((column for column, found in enumerate(names) if 2 * found > count), None)
    return None if column is None else Table(delimiter, column, width, str(column + 1))


def _row(line: str, delimiter: str) -> list[str]:
    (row,) = csv.reader([" ".join(line.splitlines())], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip().lower() for cell in row]


def cells(table: Table, lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    delimiter, column, width, _, above = table
    # Strict, since one stray quote would otherwise swallow every rule below it.
    below = islice(lines, above, None)
    reader = csv.reader(below, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if not any(row) or (COMMENT.match(row[0]) and not _SPREADSHEET_ERROR.fullmatch(row[0])):
                continue
            number = above + reader.line_num
            yield number, row[min(column, len(row) - 1)].strip() or "?"
            if len(row) > width and _WITH_PATH.search(row[column]):
                # The path may hold a separator that nobody quoted.
                yield number, delimiter.join(row[column : column + 1 + len(row) - width])
    except csv.Error as error:
        raise ListError(f"is broken CSV at line {above + reader.line_num}: {error}") from None
