"""Removing what a visitor to a page would not see."""

import re
from collections.abc import Iterator
from contextlib import suppress

from turbohtml import Document, Element
from turbohtml.cssom import StyleSheet, computed_style

_NEVER_SHOWN = (
    "script, style, template, svg, canvas, iframe, object, select, textarea, noembed, noframes, "
    "datalist, dialog:not([open]), [hidden]:not([hidden=until-found]), img"
)
_OFF_SCREEN_SHEETS = "style[media]:not([media=''], [media*=all i], [media*=screen i])"
_GONE = r"display:none|visibility:(?:hidden|collapse)|(?:left|top|text-indent):-\d{4,}[a-z]+"
_CASCADED = ("display", "visibility", "left", "top", "text-indent")
# A style sheet uses these for text that fades in, and for boxes whose children set a size again.
_FAINT = r"(?:font-size|opacity):[0.]+(?:[a-z]+|%)?|color:transparent"
_BY_SHEET = re.compile(rf";(?:{_GONE})(?:!important)?;")
_INLINE = re.compile(rf";(?:{_GONE}|{_FAINT}|content-visibility:hidden)(?:!important)?;")
_NO_ROOM = re.compile(r";(?:max-)?(?:height|width):0[a-z]*[;!]")


def remove_unseen(document: Document, body: Element) -> None:
    hidden = [*_hidden_by_sheets(document, body), *_hidden_inline(body)]
    document.remove(_NEVER_SHOWN)
    # Some sites give all their content to readers without JavaScript, and only to them.
    if 2 * sum(map(size, body.select("noscript"))) < size(body):
        document.remove("noscript")
    left = size(body)
    for element, style in hidden:
        # One that has gone with its parent must not be subtracted twice.
        own = size(element) if element.closest("body") else 0
        # A wrapper around the whole page is hidden only until its scripts have run.
        if not ("visibility:hidden" in style and own == left):
            element.extract()
            left -= own


def size(element: Element) -> int:
    return len("".join(element.text.split()))


def _hidden_inline(body: Element) -> Iterator[tuple[Element, str]]:
    for element in body.select("[style]"):
        style = _squeezed(element.attr("style") or "")
        if _INLINE.search(style) or ("overflow:hidden" in style and _NO_ROOM.search(style)):
            yield element, style


def _hidden_by_sheets(document: Document, body: Element) -> Iterator[tuple[Element, str]]:
    document.remove(_OFF_SCREEN_SHEETS)
    rules = (rule for sheet in document.select("style") for rule in StyleSheet(sheet.text).rules)
    hiding = {rule.selector_text for rule in rules if _BY_SHEET.search(_squeezed(rule.style.text))}
    selected: set[Element] = set()
    for selector in hiding:
        # Raised for a pseudo-element, which holds none of the page's text.
        with suppress(ValueError):
            selected.update(body.select(selector))
    in_order = filter(selected.__contains__, body.select("*")) if selected else ()
    for element in filter(size, in_order):
        # Another rule may show it again.
        final = computed_style(element)
        style = _squeezed(";".join(f"{name}:{final[name]}" for name in _CASCADED))
        if _BY_SHEET.search(style):
            yield element, style


def _squeezed(style: str) -> str:
    return f";{''.join(style.lower().split())};"
