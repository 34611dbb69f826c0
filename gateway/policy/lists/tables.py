"""Reading CSV and similar tables, with or without a header: finding the column of names."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from msgspec import Struct

from gateway.policy.lists.found import ListError
from gateway.policy.lists.lines import COMMENT, MAX_LINE, lines_of

_HEADER_WITHIN = 50
# A header with no separator gets the first of these, a tab, which no URL holds.
_DELIMITERS = "\t,;|"
_NAME = re.compile(r"(?:https?://)?(?:\*?\.)?[\w-]+(?:\.[\w-]+)*\.[^\W\d_][\w-]+\.?(?:/.*)?")
# Lines of the other list formats. A `$` or `#` in a later column's URL is no sign of one.
_RULE_SYNTAX = re.compile(
    r'[|@$/]|\*://|(?:(?![,;|]"?https?://)\S)*[$#]|(?:0\.0\.0\.0|127\.0\.0\.1)\t|.*\tCNAME\t'
)
_WITH_PATH = re.compile(r"[^/]/[^/]")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
COLUMNS = (
    re.compile(r"(?:root[ _-]?)?(?:domain|host)s?(?:[ _-]?names?)?|fqdn"),
    re.compile(r"(?=.*normali[sz]ed)[\w -]*(?:domain|host|site|url)[\w -]*"),
    re.compile(r"[a-z]+[ _-](?:domain|host)"),
    re.compile(r"(?:web)?sites?|urls?"),
    re.compile(r"[a-z]+[ _-]url"),
)
"""The known headings, best first. URLs come last: they often add a `www.` that is not meant."""
_URL_HEADINGS = COLUMNS[3:]
_FIX = 'give the file a header that calls the column of rules "domain"'


class Table(Struct, frozen=True):
    delimiter: str
    column: int
    width: int
    name: str
    above: int = 0
    """How many lines to skip, the header included."""


def find(text: str, rest: Callable[[], None]) -> Table | None:
    """Return the table's layout, or None for a list of lines. Raise ListError if it is unclear."""
    head = dict(_content(islice(lines_of(text), _HEADER_WITHIN)))
    if table := _by_heading(head):
        return table
    delimiter = max(_DELIMITERS, key=lambda each: sum(each in line for line in head.values()))
    if table := _by_content(head, delimiter):
        return table
    _check_paths(head.values(), lines_of(text, rest), delimiter)
    return None


def _content(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Number the lines, leaving out comments and those that are blank or too long."""
    for number, line in enumerate(lines, 1):
        if len(line) <= MAX_LINE and line.strip() and not COMMENT.match(line.strip()):
            yield number, line


def _by_heading(head: dict[int, str]) -> Table | None:
    """Find a header with a known heading, or with no heading over a first column of names."""
    unnamed, seen_rules = None, False
    for number, line in head.items():
        delimiter = max(_DELIMITERS, key=line.count)
        cells = _row(line, delimiter)
        if any(map(_NAME.fullmatch, cells)):
            seen_rules = True
            if len(cells) == 1:
                break
            continue
        # One leading `|` may be a separator.
        seen_rules |= "://" in line or bool(_RULE_SYNTAX.match(line.removeprefix("|")))
        if any(cells) and not cells[0] and not seen_rules:
            below = (_row(each, delimiter) for later, each in head.items() if later > number)
            if _holds_names([row for row in below if any(row)], 0):
                unnamed = Table(delimiter, 0, len(cells), "1", number)
        for heading in COLUMNS:
            for column, cell in enumerate(cells):
                if not heading.fullmatch(cell):
                    continue
                if unnamed and unnamed.above == number and heading in _URL_HEADINGS:
                    raise ListError(
                        f'has names in an unnamed first column, and a column "{cell}" too; {_FIX}'
                    )
                return Table(delimiter, column, len(cells), f'"{cell}"', number)
    return unnamed


def _by_content(head: dict[int, str], delimiter: str) -> Table | None:
    """Find rows of one width in which a column holds names, such as `rank,domain`."""
    if any(map(_RULE_SYNTAX.match, head.values())):
        return None
    rows = [row for line in head.values() if any(row := _row(line, delimiter))]
    width, count = (Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]
    if width < 2 or 2 * count <= len(rows):
        return None
    rows = [row for row in rows if len(row) == width]
    # A separator that only ever follows a path may be part of that path.
    if all(_WITH_PATH.search(row[0]) for row in rows):
        return None
    if has_header := not any("." in cell for cell in rows[0]):
        del rows[0]
    columns = [column for column in range(width) if _holds_names(rows, column)]
    if any(map(_is_all_names, rows)) and not has_header:
        return None
    if len(columns) > 1 and all(map(_is_all_names, rows)):
        raise ListError(f"has names in columns {columns[0] + 1} and {columns[1] + 1}; {_FIX}")
    return Table(delimiter, columns[0], width, str(columns[0] + 1)) if columns else None


def _check_paths(head: Iterable[str], lines: Iterable[str], delimiter: str) -> None:
    """Raise ListError if some lines have columns, and another's path may run into its columns."""
    name, separator = r"(?:https?://)?[\w.-]+", re.escape(delimiter)
    labelled = re.compile(rf"(?:{name}/?)?{separator}\S")
    path = re.compile(rf"{name}/[^\s{separator}]+{separator}(?!https?://)\S")
    if delimiter != "\t" and any(
        labelled.match(line)
        and not _RULE_SYNTAX.match(line)
        and not _is_all_names(_row(line, delimiter))
        for line in head
    ):
        for number, line in _content(lines):
            if path.match(line) and not _RULE_SYNTAX.match(line):
                raise ListError(
                    f'has columns on some lines only, so the "{delimiter}" on line {number} '
                    f"may end the path or be part of it; {_FIX}"
                )


def _holds_names(rows: list[list[str]], column: int) -> bool:
    return 2 * sum(bool(_NAME.fullmatch(row[column])) for row in rows) > len(rows)


def _is_all_names(row: list[str]) -> bool:
    """Say whether a row is like `a.example, b.example`, in which every cell is a rule."""
    filled = [cell for cell in row if cell]
    return len(filled) > 1 and all(map(_NAME.fullmatch, filled))


def _row(line: str, delimiter: str) -> list[str]:
    (row,) = csv.reader([" ".join(line.splitlines())], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip().lower() for cell in row]


def cells(table: Table, lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield the line number and the rule of each row."""
    delimiter, column, width, above = table.delimiter, table.column, table.width, table.above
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
