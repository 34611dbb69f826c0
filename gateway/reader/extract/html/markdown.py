"""Writing the chosen blocks, as plain text and as Markdown."""

import re
from collections.abc import Sequence
from functools import lru_cache

from gateway.reader.extract.html.blocks import HEADINGS, Block, Box, Layout
from gateway.reader.extract.html.code import language_of
from gateway.reader.extract.html.inline import Inline, backticks_around, code_span
from gateway.reader.extract.html.tables import BLANK, Rows, Texts, grid
from gateway.reader.extract.html.threads import Thread

MAX_INDENT = 40
_FENCE = re.compile(r"^(?=```|~~~)", re.MULTILINE)


class Writer:
    """One page's text. Plain text keeps lists, tables and code, which read well as they are."""

    def __init__(
        self,
        layout: Layout,
        tables: dict[Box, Rows],
        thread: Thread,
        bylines: dict[Block, bool],
        inline: Inline,
    ) -> None:
        self._layout = layout
        self._tables = {table.start: (table, rows) for table, rows in tables.items()}
        self._thread = thread
        self._bylines = bylines
        self._inline = inline
        self._plain: list[str] = []
        self._rich: list[str] = []
        self._indents: dict[Box | None, str] = {None: ""}
        self._lists: dict[Box | None, Box | None] = {None: None}
        """The outermost list around each box."""
        self._numbers = _item_numbers(layout)
        self._last: Box | None = None

    def write(self, kept: Sequence[bool]) -> Texts:
        after = 0
        for index, block in enumerate(self._layout.blocks):
            if table := self._tables.get(index):
                after = table[0].end
                if any(kept[index:after]):
                    self._add_table(*table)
            elif kept[index] and index >= after and (texts := self._block(block))[0]:
                post = self._thread.owners[index] if block in self._bylines else None
                self._add(post or block.box, texts, joined=self._bylines.get(block, False))
        return "".join(self._plain), "".join(self._rich)

    def _add(self, box: Box, texts: Texts, *, joined: bool = False) -> None:
        first, starts_post = self._enter(box)
        indent, last, self._last = self._indents[box], self._last, box
        if joined and last is box:
            first = " · "
        elif last and self._lists[box] is self._lists[last] is not None and first != indent:
            first = f"\n{first}"
        elif last:
            gap = "\n---\n" * (not indent) if starts_post else _shared(indent, self._indents[last])
            first = f"\n{gap}\n{first}"
        plain, rich = (text.replace("\n", f"\n{indent}") for text in texts) if indent else texts
        self._plain += first, plain
        self._rich += first, rich

    def _enter(self, box: Box | None) -> tuple[str, bool]:
        """Return what starts a box's next line, and whether that line is a post's first."""
        if box is None or box in self._indents:
            return self._indents[box], False
        (first, starts_post), indent = self._enter(box.parent), self._indents[box.parent]
        within, mark, hang = self._lists[box.parent], "", ""
        if (depth := self._thread.depths.get(box)) is not None:
            first = indent = "> " * min(depth, MAX_INDENT // 2)
            starts_post, within = True, None
        elif box.tag == "blockquote" and box not in self._thread.frames:
            mark = hang = "> "
        elif box.tag == "li" and box not in self._thread.frames:
            mark = f"{self._numbers[box]}. " if box in self._numbers else "- "
            hang, within = " " * len(mark), within or box.parent
        if len(indent) < MAX_INDENT:
            first, indent = first + mark, indent + hang
        self._indents[box], self._lists[box] = indent, within
        return first, starts_post

    def _block(self, block: Block) -> Texts:
        box = block.box
        if box.tag == "pre":
            fence = backticks_around(block.text).ljust(3, "`")
            return (code := f"{fence}{language_of(box.element)}\n{block.text}\n{fence}"), code
        plain, rich = self._inline.write(block)
        if "```" in plain or "~~~" in plain:
            plain, rich = _FENCE.sub(r"\\", plain), _FENCE.sub(r"\\", rich)
        if box.parent and box.parent.tag in HEADINGS:
            box = box.parent
        if box.tag in HEADINGS and block not in self._bylines:
            rich = f"{'#' * int(box.tag[1])} {' '.join(rich.split())}"
        return plain, rich

    def _add_table(self, table: Box, rows: Rows) -> None:
        inside = {index for row in rows for cell in row for index in range(cell.start, cell.end)}
        for index in range(table.start, table.end):
            if index not in inside:
                self._add(table, self._inline.write(self._layout.blocks[index]))
        cells = {cell: self._cell(cell) for row in rows for cell in row}
        if lines := grid(rows, cells):
            head, width = lines[0], max(map(len, lines))
            lines[:1] = head + [BLANK] * (width - len(head)), [("---", "---")] * width
            plain, rich = (
                "\n".join([f"| {' | '.join([cell[form] for cell in line])} |" for line in lines])
                for form in (0, 1)
            )
            self._add(table, (plain, rich))

    def _cell(self, cell: Box) -> Texts:
        lines: list[Texts] = []
        for block in self._layout.blocks[cell.start : cell.end]:
            if block.box.tag == "pre":
                lines += [(code_span(line),) * 2 for line in block.text.split("\n") if line.strip()]
            else:
                lines.append(self._inline.write(block))
        plain, rich = (
            "\n".join([line[form] for line in lines]).replace("\n\n", "\n").replace("|", "\\|")
            for form in (0, 1)
        )
        return plain.replace(";\n", "\n").replace("\n", "; "), rich.replace("\n", "<br>")


@lru_cache(maxsize=256)
def _shared(indent: str, other: str) -> str:
    """Return what starts the blank line between lines with these two indents."""
    while not other.startswith(indent):
        indent = indent[:-1]
    return indent.rstrip()


def _item_numbers(layout: Layout) -> dict[Box, int]:
    numbers: dict[Box, int] = {}
    following: dict[Box, int] = {}
    for box in layout.boxes:
        if box.tag == "li" and (parent := box.parent) and parent.tag == "ol":
            given = box.element.attr("value") or ""
            given = given or ("" if parent in following else parent.element.attr("start") or "")
            number = int(given) if re.fullmatch(r"[0-9]{1,9}", given) else following.get(parent, 1)
            numbers[box] = number
            following[parent] = number + (-1 if "reversed" in parent.element.attrs else 1)
    return numbers
