"""Code listings: their text without line numbers, and their language."""

import re

from turbohtml import Element, Text

_GUTTER = re.compile(
    r"(?<![a-z])(?:gutter|line-?_?n(?:o|um|umber|r)s?|lnt?|gl|nums?|blob-num|ln-numbers"
    r"|select-none|de-?linenum)(?![a-z])",
    re.IGNORECASE,
)
_NUMBERS = re.compile(r"[\d\s.:|]*")
_LINE = re.compile(r"(?<![\w-])(?:(?:code|token|ec|cm|view)-)?line(?![\w-])")
_LANGUAGE = re.compile(r"(?:\blang(?:uage)?-|\bhighlight-(?:source-)?|brush: ?)([\w+#]{1,20})")
_NO_LANGUAGE = "none", "default", "text", "plain", "plaintext", "rouge"
_EDGES = re.compile(r"(?<!\n)\n*+\0[\n\0]*+")
_LINE_TAGS = "div", "p", "li", "tr", "pre"


def convert_listings(body: Element) -> None:
    """Make a `<pre>` of each listing that is laid out as a table, or is a bare `<code>`."""
    for table in body.iter_elements("table"):
        if (first := table.select_one("td")) and _is_gutter(first, table):
            for row in table.select("tr"):
                cells = row.select("td")
                for cell in cells[:-1]:
                    if _NUMBERS.fullmatch(cell.text):
                        cell.clear()
            table.tag = "pre"
    for code in body.iter_elements("code"):
        stands_alone = type(parent := code.parent) is Element and parent.tag == "div"
        if stands_alone and (code.select_one("br, div") or code.text.strip().count("\n") > 1):
            code.tag = "pre"


def _is_gutter(cell: Element, table: Element) -> bool:
    if cell.select_one("table") or not _NUMBERS.fullmatch(text := cell.text):
        return False
    if _GUTTER.search(cell.attr("class") or ""):
        beside = next((node for node in cell.next_siblings if type(node) is Element), None)
        if beside and ("code" in (beside.attr("class") or "") or beside.select_one("pre, code")):
            return True
        return bool(table.closest("pre"))
    # Unnamed, it is a column of several numbers beside a single listing.
    lines = len(code_of(cell).split()) if text.strip() else 0
    return lines > 1 and len(table.select("td")) == 2 and bool(table.select_one("td + td pre"))


def code_of(listing: Element) -> str:
    """Return a listing's text, with its line breaks and indentation."""
    parts: list[str] = []
    _gather(listing, parts)
    # The edge of a line ends one, unless a line break is there already.
    text = _EDGES.sub(lambda edges: "\n" * max(edges[0].count("\n"), 1), "".join(parts))
    return text.replace("\xa0", " ").strip("\n").rstrip()


def _gather(parent: Element, parts: list[str]) -> None:
    only_lines = _holds_only_lines(parent)
    for node in parent:
        if type(node) is Text:
            # Space between rows or lines is only the source's layout.
            parts.append("" if only_lines else node.data)
        elif type(node) is Element:
            tag, names = node.tag, node.attr("class") or ""
            if tag == "br":
                parts.append("\n")
            elif tag == "button" or (names and _is_line_number(node, names)):
                continue
            elif tag in _LINE_TAGS or ("line" in names and _LINE.search(names)):
                parts.append("\0")
                start = len(parts)
                _gather(node, parts)
                is_blank = tag in _LINE_TAGS and not "".join(parts[start : start + 4]).strip("\n\0")
                if is_blank and len(parts) < start + 4 and "\0" not in parts[start:]:
                    parts[start:] = ["\n\n"]
                parts.append("\0")
            else:
                _gather(node, parts)


def _holds_only_lines(element: Element) -> bool:
    if element.tag == "span":
        return False
    tags = [node.tag if type(node) is Element else node.text.strip() for node in element]
    return any(tags) and all(tag in ("", "tbody", "table", "td", *_LINE_TAGS) for tag in tags)


def _is_line_number(element: Element, names: str) -> bool:
    return bool(_GUTTER.search(names) and _NUMBERS.fullmatch(element.text))


def language_of(listing: Element) -> str:
    around = listing.parent, listing.parent and listing.parent.parent
    for element in (listing.select_one("code"), listing, *around):
        if type(element) is Element:
            named = _LANGUAGE.search(element.attr("class") or "")
            name = named[1] if named else element.attr("data-language") or element.attr("data-lang")
            if name and re.fullmatch(r"[\w+#]{1,20}", name) and name not in _NO_LANGUAGE:
                return name
    return ""
