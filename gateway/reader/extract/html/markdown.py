"""Writing the chosen blocks, as Markdown or as plain text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

import ada_url

from gateway.reader.extract.html.blocks import (
    HEADINGS,
    LINE_BREAK,
    LISTS,
    Block,
    Box,
    Layout,
    Mark,
    collapsed,
)
from gateway.reader.extract.html.code import language_of
from gateway.reader.extract.html.tables import Rows, grid
from gateway.reader.extract.html.threads import Thread

MAX_INDENT = 40
_BACKTICKS = re.compile(r"`+")
_FENCE = re.compile(r"^(?=```|~~~)", re.MULTILINE)
_ANCHOR_SIGNS = "#", "¶", "§", "🔗", "\u200b"


class Writer:
    """One page's text. Plain text keeps lists, tables and code, which read well as they are."""

    def __init__(
        self,
        layout: Layout,
        tables: dict[Box, Rows],
        thread: Thread,
        bylines: dict[Block, bool],
        url: str,
        base: str | None,
    ) -> None:
        """Without a `base` to resolve links against, the text is plain."""
        self._layout = layout
        self._tables = {table.start: (table, rows) for table, rows in tables.items()}
        self._thread = thread
        self._bylines = bylines
        self._url = url
        self._base = base
        self._out: list[str] = []
        self._indents: dict[Box | None, str] = {None: ""}
        self._numbers = _item_numbers(layout)
        self._lists: dict[Box | None, Box | None] = {None: None}
        self._last: Box | None = None

    def write(self, kept: Sequence[bool]) -> str:
        blocks, index = self._layout.blocks, 0
        while index < len(blocks):
            block, table = blocks[index], self._tables.get(index)
            if table and any(kept[index : table[0].end]):
                self._add_table(*table)
            elif kept[index] and (text := self._block(block)):
                box = self._thread.owners[index] if block in self._bylines else None
                self._add(box or block.box, text, joined=self._bylines.get(block, False))
            index = table[0].end if table else index + 1
        return "".join(self._out)

    def _add(self, box: Box, text: str, *, joined: bool = False) -> None:
        if joined and self._out:
            self._out.append(f" · {text}")
            return
        first, starts_post = self._enter(box)
        indent, last, self._last = self._indents[box], self._last, box
        if last is not None:
            above = self._indents[last]
            in_list = self._lists[box] is self._lists[last] is not None and first != indent
            shared = indent if indent == above else "".join(_common(indent, above))
            gap = "\n---\n" * (not indent) if starts_post else shared.rstrip()
            self._out.append("\n" if in_list else f"\n{gap}\n")
        self._out.append(first + (text.replace("\n", f"\n{indent}") if indent else text))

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

    def _block(self, block: Block) -> str:
        box = block.box
        if box.tag == "pre":
            fence = "`" * max(3, _longest_backticks(block.text) + 1)
            return f"{fence}{language_of(box.element)}\n{block.text}\n{fence}"
        text = self._inline(block)
        if box.tag not in HEADINGS and box.parent and box.parent.tag in HEADINGS:
            box = box.parent
        if box.tag in HEADINGS and self._base and text and block not in self._bylines:
            return f"{'#' * int(box.tag[1])} {' '.join(text.split())}"
        return _FENCE.sub(r"\\", text) if "```" in text or "~~~" in text else text

    def _inline(self, block: Block) -> str:
        if not block.marks:
            return block.text
        parts = block.parts.copy()
        for mark in block.marks:
            spaced = "".join(parts[mark.start : mark.end])
            if not (text := spaced.strip(f" \t\r\n\xa0{LINE_BREAK}")):
                continue
            before, _, after = spaced.partition(text)
            marked = self._marked(mark, text)
            # After a `!`, a link would be an image.
            if marked[:1] == "[" and mark.start and parts[mark.start - 1].endswith("!"):
                before = before or " "
            parts[mark.start : mark.end] = [before + marked + after] + [""] * (
                mark.end - mark.start - 1
            )
        return collapsed(parts)

    def _marked(self, mark: Mark, text: str) -> str:
        if mark.kind == "`":
            return _code_span(text)
        if mark.kind == "a" and text in _ANCHOR_SIGNS:
            return ""
        if self._base is None or mark.kind == "button":
            return text
        if mark.kind != "a":
            return text if LINE_BREAK in text else f"{mark.kind}{text}{mark.kind}"
        if not (target := self._target(mark.element.attr("href") or "#", self._base)):
            return text
        if "[" in text or "]" in text or "\\" in text:
            text = text if "`" in text else re.sub(r"[][\\]", r"\\\g<0>", text)
        return f"[{text.replace(LINE_BREAK, ' ')}]({target})"

    def _target(self, href: str, base: str) -> str | None:
        """Return a link's address, or None if it leads to no other page."""
        with suppress(ValueError):
            link = "" if href.startswith("#") else ada_url.join_url(base, href)
            if link.startswith(("http:", "https:", "mailto:")):
                if link.count("(") != link.count(")") or ")(" in link:
                    link = link.replace("(", "%28").replace(")", "%29")
                link = link.replace("\\", "%5C").replace(" ", "%20")
                return None if link.startswith(f"{self._url}#") else link
        return None

    def _add_table(self, table: Box, rows: Rows) -> None:
        blocks = self._layout.blocks
        inside = {index for row in rows for cell in row for index in range(cell.start, cell.end)}
        for index in range(table.start, table.end):
            if index not in inside:
                self._add(table, self._inline(blocks[index]))
        head, *body = grid(rows, self._cell) or [[]]
        width = max(map(len, (head, *body)))
        lines = [head + [""] * (width - len(head)), ["---"] * width, *body]
        if width:
            self._add(table, "\n".join(f"| {' | '.join(line)} |" for line in lines))

    def _cell(self, cell: Box) -> str:
        lines: list[str] = []
        for block in self._layout.blocks[cell.start : cell.end]:
            if block.box.tag == "pre":
                lines += map(_code_span, filter(str.strip, block.text.split("\n")))
            else:
                lines += filter(None, self._inline(block).split("\n"))
        return ("; " if self._base is None else "<br>").join(lines).replace("|", "\\|")


def _common(one: str, other: str) -> Iterator[str]:
    return (a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _code_span(code: str) -> str:
    if "`" not in code:
        return f"`{code}`"
    ticks = "`" * (_longest_backticks(code) + 1)
    return f"{ticks} {code} {ticks}"


def _longest_backticks(text: str) -> int:
    return max(map(len, _BACKTICKS.findall(text)), default=0)


def _item_numbers(layout: Layout) -> dict[Box, int]:
    numbers: dict[Box, int] = {}
    following: dict[Box, int] = {}
    for box in layout.boxes:
        if (
            box.tag == "li"
            and (parent := box.parent)
            and parent.tag in LISTS - {"ul", "dl", "menu"}
        ):
            given = box.element.attr("value") or ""
            given = given or ("" if parent in following else parent.element.attr("start") or "")
            number = int(given) if re.fullmatch(r"[0-9]{1,9}", given) else following.get(parent, 1)
            numbers[box] = number
            following[parent] = number + (-1 if "reversed" in parent.element.attrs else 1)
    return numbers
