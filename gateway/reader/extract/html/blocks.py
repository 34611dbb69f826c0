"""Cutting a page into blocks of text, in one walk of its tree."""

import re

from msgspec import Struct
from turbohtml import Element, Text

from gateway.reader.extract.html.code import code_of

HEADINGS = frozenset(("h1", "h2", "h3", "h4", "h5", "h6"))
LISTS = frozenset(("ul", "ol", "dl", "menu"))
CELLS = frozenset(("td", "th"))
_BOXES = (
    HEADINGS
    | LISTS
    | CELLS
    | frozenset(
        [
            "address",
            "article",
            "aside",
            "blockquote",
            "caption",
            "center",
            "dd",
            "details",
            "dialog",
            "div",
            "dt",
            "fieldset",
            "figcaption",
            "figure",
            "footer",
            "form",
            "header",
            "hgroup",
            "hr",
            "legend",
            "li",
            "main",
            "nav",
            "noscript",
            "p",
            "pre",
            "section",
            "summary",
            "table",
            "tbody",
            "tfoot",
            "thead",
            "tr",
            "xmp",
        ]
    )
)
_MARK_OF_TAG = {"a": "a", "button": "button", "b": "**", "strong": "**", "i": "*", "em": "*"}
_MARK_OF_TAG |= dict.fromkeys(("code", "kbd", "samp", "tt"), "`")
_MARK_OF_TAG |= {"sup": "^", "sub": "_", "del": "~~", "s": "~~", "strike": "~~", "rt": "("}
_SEPARATE = frozenset(("span", "a", "time", "button", "label", "small"))
_NOT_RAISED = re.compile(r"\d\|(?:st|nd|rd|th|er|ème)|.?\|(?:TM|SM|[®™©†‡°*]+|\[.*\])")
"""Ordinals, signs and marks of notes, each after the character before it and a bar."""
_ONE_TERM = re.compile(r"[^\W_]+|[-+−]")
LINE_BREAK = "\0"
"""It stands for `<br>` until spaces are collapsed. The parser lets none into a page's text."""


class Box(Struct, eq=False):
    """An element that starts a new line. It holds the blocks from `start` up to `end`."""

    element: Element
    tag: str
    parent: Box | None
    index: int
    start: int
    end: int = 0
    after: int = 0
    """The index of the first box that is not inside it."""


class Mark(Struct, frozen=True):
    """A link or an emphasis, around some of a block's parts."""

    start: int
    end: int
    kind: str
    element: Element


class Block(Struct, eq=False):
    """A run of text with no box inside it."""

    text: str
    box: Box
    parts: list[str]
    marks: list[Mark]
    linked: int
    """How many of its characters are in links and buttons."""


class Layout:
    """A page's blocks and boxes, each in document order."""

    def __init__(self, body: Element) -> None:
        self.blocks: list[Block] = []
        self.boxes: list[Box] = []
        self.notes: set[str] = set()
        """The ids that raised links point to."""
        self._parts: list[str] = []
        self._marks: list[Mark] = []
        self._open: set[str] = set()
        self._linked = 0
        self._add_box(body, "body", None)

    def inside(self, box: Box) -> list[Box]:
        return self.boxes[box.index + 1 : box.after]

    def _walk(self, parent: Element, box: Box) -> None:
        adjacent = False
        for node in parent:
            if type(node) is Text:
                if not (data := node.data).isspace() or self._parts:
                    self._parts.append(data)
                adjacent = False
            elif type(node) is Element:
                tag = node.tag
                if tag in _BOXES or ("-" in tag and node.select_one("div, p")):
                    if self._parts:
                        self._end_block(box)
                    self._add_box(node, tag, box)
                    continue
                if adjacent and tag in _SEPARATE and self._parts:
                    self._separate(node)
                adjacent = tag in _SEPARATE
                if (kind := _MARK_OF_TAG.get(tag)) and kind not in self._open:
                    self._add_marked(node, kind, box)
                elif tag == "br":
                    self._parts.append(LINE_BREAK)
                elif kind in ("^", "_"):
                    self._parts.append(f"{kind}{{{node.text}}}")
                else:
                    self._walk(node, box)

    def _add_box(self, element: Element, tag: str, parent: Box | None) -> None:
        boxes, blocks = self.boxes, self.blocks
        boxes.append(box := Box(element, tag, parent, len(boxes), len(blocks)))
        if tag != "pre" and tag != "xmp":
            self._walk(element, box)
            if self._parts:
                self._end_block(box)
        elif code := code_of(element):
            box.tag = "pre"
            blocks.append(Block(code, box, [code], [], 0))
        box.end = len(blocks)
        # An empty cell still takes up its column.
        if box.end == box.start and parent and tag not in CELLS and tag != "tr":
            del boxes[box.index :]
        box.after = len(boxes)

    def _end_block(self, box: Box) -> None:
        if text := collapsed(self._parts):
            linked = min(self._linked, len(text))
            self.blocks.append(Block(text, box, self._parts, self._marks, linked))
        self._parts, self._marks, self._linked = [], [], 0

    def _add_marked(self, element: Element, kind: str, box: Box) -> None:
        parts, start, first = self._parts, len(self._parts), len(self.blocks)
        self._open.add(kind)
        self._walk(element, box)
        self._open.remove(kind)
        if parts is not self._parts or first < len(self.blocks):
            if kind == "a" or kind == "button":
                self._link_blocks(element, kind, parts, first)
            return
        if not (text := " ".join("".join(parts[start:]).split())):
            return
        if kind == "a" or kind == "button":
            self._linked += len(text) if kind == "button" or "href" in element.attrs else 0
        elif kind not in ("*", "**", "`"):
            # These change the meaning, so the plain text has them too.
            before = parts[start - 1] if start else ""
            parts[start] = self._rewritten(element, kind, before, "".join(parts[start:]))
            del parts[start + 1 :]
            inner = []
            while self._marks and self._marks[-1].start >= start:
                inner.append(self._marks.pop())
            if link := next((mark.element for mark in inner if mark.kind == "a"), None):
                self._marks.append(Mark(start, start + 1, "a", link))
            return
        self._marks.append(Mark(start, len(parts), kind, element))

    def _link_blocks(self, link: Element, kind: str, before: list[str], first: int) -> None:
        """Mark a link around whole boxes. Its heading carries the address, or else its start."""
        if (
            blocks := [block for block in self.blocks[first:] if block.parts is not before]
            or (self.blocks[first:])
        ):
            for block in blocks:
                block.linked = len(block.text)
            block = next((each for each in blocks if each.box.tag in HEADINGS), blocks[0])
            block.marks.append(Mark(0, len(block.parts), kind, link))

    def _rewritten(self, element: Element, kind: str, before: str, spaced: str) -> str:
        text = " ".join(spaced.split())
        if kind == "~~":
            text = f"~~{text}~~"
        elif kind == "(":
            text = f"({text})"
        elif kind == "^" and (link := element.select_one("a") or element.closest("a[href^='#']")):
            self.notes.add((link.attr("href") or "").partition("#")[2] or "#")
            text = text if text.startswith("[") else f"[{text}]"
        elif not _NOT_RAISED.fullmatch(f"{before[-1:]}|{text}"):
            after = element.next_sibling
            follows = after.data[:1] if type(after) is Text else ""
            runs_on = follows.isalnum() and follows.isdigit() == text.isdigit()
            is_plain = _ONE_TERM.fullmatch(text) and not runs_on
            text = f"{kind}{text}" if is_plain else f"{kind}{{{text}}}"
        return " " * spaced[0].isspace() + text + " " * spaced[-1].isspace()

    def _separate(self, element: Element) -> None:
        """Put a space between two elements that only a style sheet keeps apart."""
        last, first = self._parts[-1][-1:], next(element.strings, "")[:1]
        if last.isalnum() and first.isalnum() and "`" not in self._open:
            one_word = last.isalpha() and first.isalpha() and not first.isupper() > last.isupper()
            if element.tag != "span" or not one_word:
                self._parts.append(" ")


def collapsed(parts: list[str]) -> str:
    """Join a block's parts, with spaces and line breaks as a browser shows them."""
    text = " ".join("".join(parts).split())
    if LINE_BREAK not in text:
        return text
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.strip, text.split(LINE_BREAK))).strip())
