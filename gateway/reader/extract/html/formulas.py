"""Mathematics as TeX, however a page wrote it. Each formula becomes one `<tex>` element."""

import re
from contextlib import suppress
from urllib.parse import unquote

from turbohtml import Element, Text

from gateway.reader.extract.html.mathml import to_tex

_SOURCE_ATTRIBUTES = "data-latex", "data-tex", "data-math", "data-formula", "data-equation-content"
_CANDIDATES = "math", "script", "img", "mjx-container"
# Each of these holds one formula several times over: as source, as MathML and as a picture.
_WRAPPERS = ".mwe-math-element, .katex, mjx-container, .MathJax, .MathJax_CHTML, .MathJax_SVG"
_DISPLAYED = "[display=block], [display=true], .katex-display, .math-display, .MathJax_Display"
_PICTURE = re.compile(r"(?<![a-z])(?:(?:la|mime|math)?tex|math|equation|formula)(?![a-z])", re.I)
_RENDERER = re.compile(r"(?:[?&](?:latex|chl|tex|math)=|(?:\.latex|\.image|tex\.cgi)\?)([^&]+)")
_DELIMITED = re.compile(r"\$\$?(.*?)\$?\$|\\[(\[](.*)\\[)\]]|\{\\(?:display|text)style(.*)\}")
_CHARACTER = re.compile(r"mjx-c([0-9A-F]{2,5})\b")
_HIDING = "hidden", "style", "class", "id"
_TOKENS = "mi", "mn", "mo", "mtext"


def convert_formulas(body: Element) -> None:
    for element in body.select(", ".join(f"[{name}]" for name in _SOURCE_ATTRIBUTES)):
        source = next(filter(None, map(element.attr, _SOURCE_ATTRIBUTES)), "")
        # MathJax 4 puts these on the parts of a formula too, and some sites use them as flags.
        if source not in ("", "true", "false") and not element.closest("mjx-container, math"):
            _replace(element, source)
    # Sources come before MathML, which is only a translation of them.
    found = list(body.iter_elements(_CANDIDATES))
    for element in sorted(found, key=lambda each: _CANDIDATES.index(each.tag) != 1):
        if (source := _source(element)) and element.closest("body"):
            _replace(element, source)


def _source(element: Element) -> str:
    match element.tag:
        case "script" if (element.attr("type") or "").startswith("math/tex"):
            return element.text
        case "img":
            address = element.attr("src") or ""
            if "?" in address and "tex" in address and (query := _RENDERER.search(address)):
                return element.attr("alt") or unquote(query[1])
            alt = element.attr("alt") or ""
            named = alt and _PICTURE.search(element.attr("class") or "")
            return alt if named or (alt.startswith(("\\", "$")) and _is_delimited(alt)) else ""
        case "math":
            annotation = element.select_one("annotation[encoding*=tex i]")
            given = annotation.text if annotation else element.attr("alttext")
            return given or element.attr("data-latex") or to_tex(element)
        case "mjx-container" if not element.select_one("math"):
            drawn = element.select_one("[data-mml-node=math], mjx-math")
            return drawn.attr("data-latex") or to_tex(*_redrawn(drawn)) if drawn else ""
    return ""


def _is_delimited(source: str) -> bool:
    return bool(_DELIMITED.fullmatch(source))


def _redrawn(drawn: Element) -> list[Element]:
    """Recover the MathML from MathJax's drawing of it, in SVG or in HTML."""
    name = drawn.attr("data-mml-node") or drawn.tag.removeprefix("mjx-")
    if name in _TOKENS:
        codes = [each.attr("data-c") or "" for each in drawn.select("[data-c]")]
        codes = codes or _CHARACTER.findall(drawn.inner_html)
        with suppress(ValueError):
            return [Element(name, children=[Text("".join(chr(int(c, 16)) for c in codes))])]
    parts = [part for child in drawn if type(child) is Element for part in _redrawn(child)]
    if name.startswith("m") and name not in ("mid", "mark"):
        return [Element(name, children=parts)]
    return [Element("mrow", children=parts)] if name == "TeXAtom" else parts


def _replace(element: Element, source: str) -> None:
    source = " ".join(re.sub(r"(?<!\\)%.*\n", " ", source).split())
    if delimited := _DELIMITED.fullmatch(source):
        source = "".join(filter(None, delimited.groups())).strip()
    shown = element.closest(_DISPLAYED) or "mode=display" in (element.attr("type") or "")
    whole = element.closest(_WRAPPERS) or element
    # The formula is hidden if what it replaces was.
    attributes = {name: whole.attr(name) or "" for name in _HIDING if name in whole.attrs}
    if element.tag == "script":
        while (drawing := _before(whole)) and "MathJax" in (drawing.attr("class") or ""):
            drawing.extract()
    elif element.tag == "math":
        # MathML that is hidden beside a picture of itself is shown by that picture.
        parent = whole.parent
        for each in (whole, parent) if type(parent) is Element and len(parent) == 1 else (whole,):
            if (picture := each.next_sibling) and _is_picture(picture, source):
                picture.extract()
                whole, attributes = each, {}
                break
    mark = "$$" if shown else "$"
    if whole.parent:
        whole.replace_with(Element("tex", attributes, [Text(f"{mark}{source}{mark}")]))


def _before(element: Element) -> Element | None:
    node = next(
        (n for n in element.previous_siblings if type(n) is Element or n.text.strip()), None
    )
    return node if type(node) is Element else None


def _is_picture(node: object, source: str) -> bool:
    if type(node) is not Element or node.tag != "img":
        return False
    return "".join(source.split()) in "".join((node.attr("alt") or "").split())
