"""Removing the text that no visitor could bring into view."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain

from turbohtml import Document, Element, Text

from gateway.reader.extract.html.assemble import PANELS
from gateway.reader.extract.html.css import (
    CLASS,
    Rule,
    Rules,
    Style,
    blocks_of,
    matches,
    normalized,
    rules_of,
    sheets_of,
    style_of,
)
from gateway.reader.extract.html.icons import MAX_LABEL

NEVER_SHOWN = (
    "script, style, template, svg, canvas, iframe, object, video, audio, select, textarea, "
    "noembed, noframes, datalist, rp, title"
)
# A quick test of declarations, so that few need parsing. It starts at the colon to be quick.
_MAY_HIDE = re.compile(
    r":(?:(?<=display:)none|(?<=visibility:)[hc]|(?<=clip:)r|(?<=clip-path:)[ic]"
    r"|(?:(?<=opacity:)|(?<=font:)|(?<=font-size:)|(?<=height:)|(?<=width:))(?:0|\.\d|1p)"
    r"|(?<=color:)(?<!-color:)(?:transp|(?:rgb|hsl)a?\([^)]*[,/]0\)|#(?:\w{3}0|\w{6}00)\b)"
    r"|-\d{3}|(?<=transform:)scale\(0\))"
)
# The properties that can undo each way of hiding, or show that it is none.
_RELATED = {
    "display": ("display:", "content-visibility:"),
    "position": (";left:", ";top:", ";right:", "margin-left:", "text-indent:", "clip"),
    "height": (";height:", "max-height:", ";width:", "max-width:", "overflow", "padding-"),
    "opacity": ("opacity", "transition", "animation", "transform"),
    "visibility": ("visibility",),
    "font-size": ("font",),
    "color": (";color:", "background-clip"),
}
_NOTHING = re.compile(r"(?:0*\.0\d*|0+)(?:[a-z]+|%)?")
_SPECK = re.compile(rf"{_NOTHING.pattern}|(?:0?\.\d+|1)p[xt]")
_FAR = re.compile(r"-(?:(?:999|\d{4,})[\d.]*[a-z%]+|\d{3}[\d.]*(?:r?em|v[wh]))")
_CLEAR = re.compile(r"transparent|(?:rgb|hsl)a?\((?:.*,.*,.*,|.*/)\s*0\s*\)|#(?:\w{3}0|\w{6}00)")
_CLIPPED = re.compile(r"rect\((?:\s*[01](?:px)?\s*,?){4}\)|inset\((?:50|100)%\)|circle\(0\w*\)")
_CUT_OFF = re.compile("hidden|clip")
_OFFSETS = "left", "top", "right", "text-indent", "margin-left", "margin-top"
_INHERITED = "visibility", "font-size", "color"
_MOVING = "transition", "animation", "will-change", "transform", "filter"
# Scripts find what they are to fade in, or to unfold, by names like these.
_ANIMATED = re.compile(
    r"anim|fade|reveal|appear|scroll|aos|wow|invisible|data-w-id|framer|data-sal"
)
_FOLDED = re.compile(
    r"accordi|collaps|faq|spoiler|read-?_?more|show-?_?more|toggle|expand|(?<![a-z])tabs?(?![a-z])"
    r"|carousel|slide|transcript",
    re.IGNORECASE,
)
_CONTROLS = "aria-controls", "data-target", "data-bs-target"


def remove_unseen(document: Document, body: Element) -> None:
    page = _Page(document, body)
    # Some sites give all their content to readers without JavaScript, and only to them.
    notices = sum(map(size, body.iter_elements("noscript")))
    if notices and 2 * notices < size(body):
        body.remove("noscript")
    hidden = list(page.hidden())
    whole, wrappers = cache(lambda: size(body)), []
    for element, reason in hidden:
        if element == body or not element.closest("body") or _labels_a_cell(element, reason):
            continue
        # A wrapper around the whole page is hidden only until its scripts have run.
        if element.select_one("main, h1") and 2 * size(element) > whole():
            continue
        if reason in ("visibility", "opacity") and 2 * size(element) > whole():
            wrappers.append((element, reason))
        else:
            page.remove(element, reason)
    for element, reason in wrappers:
        if size(element) < size(body):
            page.remove(element, reason)


def size(element: Element) -> int:
    return sum(map(len, element.stripped_strings))


def _may_hide(declarations: str) -> bool:
    return bool(_MAY_HIDE.search(declarations.replace(" ", "")))


class _Page:
    def __init__(self, document: Document, body: Element) -> None:
        self._document = document
        self._body = body
        sheets = sheets_of(document)
        self._links_sheets = bool(document.select_one("link[rel~=stylesheet]"))
        document.remove(NEVER_SHOWN)
        named = document.select("[class]") if sheets else ()
        self._class_of = {each: each.attr("class") or "" for each in named}
        self._classes = set(" ".join(set(self._class_of.values())).split())
        self._blocks = blocks_of(sheets, self._classes)
        self._hidden_classes: set[str] = set()
        self._related: dict[str, Rules] = {}

    @cached_property
    def _controlled(self) -> set[str]:
        """The ids of the elements that some control opens."""
        controls = self._body.select(", ".join(f"[{name}]" for name in _CONTROLS))
        targets = (control.attr(name) or "" for control in controls for name in _CONTROLS)
        return {each.removeprefix("#") for target in targets for each in target.split()}

    def hidden(self) -> Iterator[tuple[Element, str]]:
        """Yield each hidden element that has text, with the property that hides it."""
        hiding = (block for block in self._blocks if block[3] and _may_hide(block[2]))
        rules = Rules(rules_of(hiding, self._may_match))
        suspects = rules.matching(self._document, self._class_of)
        for element in self._body.select("[hidden], dialog, [style]"):
            if _is_closed(element) or _may_hide(normalized(element.attr("style") or "")):
                suspects.setdefault(element, [])
        with_text = [each for each in suspects if next(each.stripped_strings, None)]
        for element in with_text:
            self._hidden_classes.update((element.attr("class") or "").split())
            for rule in suspects[element]:
                self._hidden_classes.update(name[1:] for name in rule.names)
        for element in with_text:
            if reason := self._why(element, suspects[element]):
                yield element, reason

    def _may_match(self, selector: str) -> bool:
        return self._classes.issuperset(CLASS.findall(selector))

    def _bears_on_hidden(self, selector: str) -> bool:
        if not self._hidden_classes.isdisjoint(classes := CLASS.findall(selector)):
            return True
        is_for_a_class = "." in (selector.split() or ["."])[-1].rpartition(">")[2]
        return not is_for_a_class and self._classes.issuperset(classes)

    def _bears_on_any(self, selector: str) -> bool:
        return self._may_match(selector) or self._bears_on_hidden(selector)

    def _why(self, element: Element, hiders: list[Rule]) -> str | None:
        """Name the property that hides an element, unless a visitor can undo it."""
        own = {"display": "none"} if _is_closed(element) else {}
        for reason in _ways_hidden(own | {"overflow": "hidden"} | style_of(element, hiders)):
            style = own | self._style(element, hiders, reason)
            if reason not in _ways_hidden(style):
                continue
            if reason == "opacity" and _fades_in(element, style):
                continue
            # Sheets hide a custom element until its script has defined it.
            if hiders and "-" in element.tag and reason in ("opacity", "visibility"):
                continue
            if reason in ("position", "font-size", "color") or not self._unfolds(element):
                return reason
        return None

    def _style(self, element: Element, hiders: list[Rule], reason: str) -> Style:
        """Return the element's style in the state that shows the most, as it bears on a reason."""
        if reason not in self._related:
            found = (
                [each for each in self._blocks if word in each[2]] for word in _RELATED[reason]
            )
            blocks = {each[0]: each for each in chain.from_iterable(found)}.values()
            # What is inherited can be undone by a rule for any child.
            wanted = self._bears_on_any if reason in _INHERITED else self._bears_on_hidden
            self._related[reason] = Rules(rules_of(blocks, wanted))
        applying = hiders.copy()
        for rule in self._related[reason].near(element):
            matched = matches(element, rule)
            if (matched and rule.certain) or (
                (matched or _is_another_state(rule, element, hiders))
                and reason not in _ways_hidden({name: value for _, name, value in rule.ranked})
            ):
                applying.append(rule)
        return style_of(element, applying)

    def _unfolds(self, element: Element) -> bool:
        """Say whether it is a closed tab, or the like."""
        if element.matches(PANELS) or (element.attr("id") or "") in self._controlled:
            return element.tag != "dialog"
        names, parent = element.attr("class") or "", element.parent
        # The folded part of an accordion is often a plain box, in a box that is named for it.
        is_box = element.tag in ("div", "section", "dd")
        if is_box and type(parent) is Element and not parent.matches(f"body, {PANELS}"):
            names += f" {parent.attr('class')}"
        return bool(_FOLDED.search(names))

    def remove(self, element: Element, reason: str) -> None:
        """Remove an element, but for any children that undo what they would inherit."""
        if reason not in _INHERITED:
            element.extract()
            return
        for node in list(element.children):
            if type(node) is Text:
                node.data = " "
            elif type(node) is Element:
                value = self._style(node, [], reason).get(reason, "inherit")
                relative = value == "inherit" or bool(re.search(r"\d(?:em|%)", value))
                # A size of 0 closes the gaps between boxes, which a linked sheet may size again.
                sized = reason == "font-size" and self._links_sheets and node.attr("class")
                if relative and not sized:
                    self.remove(node, reason)


def _is_another_state(rule: Rule, element: Element, hiders: list[Rule]) -> bool:
    """Say whether a rule that does not match yet is about this element once it has been opened."""
    if hiders and f"#{element.attr('id')}" in rule.subject:
        return True
    return any(
        hider.names <= rule.names or any(name[0] in ".[" for name in hider.subject & rule.subject)
        for hider in hiders
    )


def _is_closed(element: Element) -> bool:
    if element.tag == "dialog":
        return "open" not in element.attrs
    return "hidden" in element.attrs and element.attr("hidden") != "until-found"


def _ways_hidden(style: Style) -> Iterator[str]:
    def has(pattern: re.Pattern[str], *names: str) -> bool:
        return any(pattern.fullmatch(style[name][:100]) for name in style.keys() & names)

    if style.get("display") == "none" or style.get("content-visibility") == "hidden":
        yield "display"
    if has(_FAR, *_OFFSETS) or has(_CLIPPED, "clip", "clip-path"):
        yield "position"
    if has(_SPECK, "height", "max-height", "width", "max-width"):
        # Padding can make room in a box of no height.
        padded = any(name.startswith("padding") and "%" in style[name] for name in style)
        if has(_CUT_OFF, "overflow", "overflow-y") and not padded:
            yield "height"
    if has(_NOTHING, "opacity") or style.get("transform") == "scale(0)":
        yield "opacity"
    if style.get("visibility") in ("hidden", "collapse"):
        yield "visibility"
    if has(_SPECK, "font-size") or style.get("font", "").startswith(("0/", "0 ")):
        yield "font-size"
    # A background can show through clear letters.
    if has(_CLEAR, "color") and not any(name.endswith("background-clip") for name in style):
        yield "color"


def _fades_in(element: Element, style: Style) -> bool:
    moving = (value for name, value in style.items() if name.startswith(_MOVING))
    if any(value not in ("none", "scale(0)") for value in moving):
        return True
    return bool(_ANIMATED.search(f"{element.attr('class')} {' '.join(element.attrs)}".lower()))


def _labels_a_cell(element: Element, reason: str) -> bool:
    """Say whether it is the words that a screen reader gives for a cell's icon."""
    if reason not in ("position", "height") or size(element) > MAX_LABEL / 2:
        return False
    cell = element.closest("td, th")
    return bool(cell and cell != element and len(cell) < 10 and size(cell) == size(element))
