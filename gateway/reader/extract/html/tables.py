"""Tables of data, told from tables that only lay a page out, and put on a grid."""

from collections.abc import Container, Mapping

from gateway.reader.extract.html.blocks import CELLS, HEADINGS, Box, Layout
from gateway.reader.extract.text import Unreadable

MAX_SPANNED_CELLS = 2_000_000
_MAX_REPEATED = 200
Rows = list[list[Box]]
Texts = tuple[str, str]
"""The same thing as plain text and as Markdown."""
BLANK = "", ""


def data_tables(layout: Layout, posts: Container[Box], signed: set[int]) -> dict[Box, Rows]:
    """Return each table of data, with its rows. One around a post or its author is none."""
    tables, after = {}, 0
    for box in layout.boxes:
        rows = _rows(layout, box, posts) if box.tag == "table" and box.index >= after else None
        if rows and signed.isdisjoint(range(box.start, box.end)) and _holds_data(layout, box, rows):
            tables[box], after = rows, box.after
    return tables


def _rows(layout: Layout, table: Box, posts: Container[Box]) -> Rows:
    rows: Rows = []
    index = table.index + 1
    while index < table.after:
        if (box := layout.boxes[index]) in posts:
            return []
        if box.tag == "tr" or (box.tag in CELLS and not rows):
            rows.append([])
        if box.tag in CELLS:
            rows[-1].append(box)
        index = box.after if box.tag in CELLS else index + 1
    return rows


def _holds_data(layout: Layout, table: Box, rows: Rows) -> bool:
    filled = max(sum(cell.end > cell.start for cell in row) for row in rows)
    if filled < 2 or table.element.attr("role") in ("presentation", "none"):
        return False
    cells = [cell for row in rows for cell in row]
    longest = max(cell.end - cell.start for cell in cells)
    if any(cell.tag == "th" for cell in cells):
        return longest <= 40
    if table.element.select_one("input[type=password], input[type=text], input[type=submit]"):
        return False
    if longest > 5 or any(len(b.text) > 1500 for b in layout.blocks[table.start : table.end]):
        return False
    return not any(
        box.tag in HEADINGS or box.tag in ("table", "pre") for box in layout.inside(table)
    )


def grid(rows: Rows, texts: Mapping[Box, Texts]) -> list[list[Texts]]:
    """Put each cell's text in its column. A cell that spans others is repeated in them."""
    placed: list[dict[int, Texts]] = []
    hanging: dict[int, tuple[int, Texts]] = {}
    starts, spanned, group = set(), 0, None
    for number, row in enumerate(rows):
        # No cell reaches beyond its `thead` or `tbody`.
        own = row[0].parent.parent if row and row[0].parent else group
        hanging = {c: left for c, left in hanging.items() if left[0] > number and own is group}
        line, column, group = {c: text for c, (_, text) in hanging.items()}, 0, own
        for cell in row:
            while column in line:
                column += 1
            starts.add(column)
            text, width, height = texts[cell], _span(cell, "colspan") or 1, _span(cell, "rowspan")
            again = text if len(text[1]) <= _MAX_REPEATED else (_shortened(text[0]),) * 2
            for each in range(column, column + width):
                line[each] = text if each == column else again if len(row) > 1 else BLANK
                if height != 1:
                    hanging[each] = number + (height or len(rows)), again
        if (spanned := spanned + max(line, default=0) - len(row)) > MAX_SPANNED_CELLS:
            raise Unreadable(f"has a table whose cells span more than {MAX_SPANNED_CELLS:,} others")
        placed.append(line)
    return [
        [line.get(column, BLANK) for column in range(max(line) + 1) if column in starts]
        for line in placed
        if any(plain for plain, _ in line.values())
    ]


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_REPEATED else f"{text[:_MAX_REPEATED]}…"


def _span(cell: Box, name: str) -> int:
    value = (cell.element.attr(name) or "").strip()
    return min(int(value), 1000) if value.isascii() and value.isdigit() and len(value) < 9 else 1
