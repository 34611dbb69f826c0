"""Putting a page together as a browser would: streamed parts, shadow roots, tabs and roles."""

import re
from contextlib import suppress

from turbohtml import Comment, Document, Element, Node, Text

_PART = re.compile(r"(.*)S:([0-9a-f]+)")
_TABS = "[role=tab], [data-toggle=tab], [data-bs-toggle=tab], [data-toggle=pill], [data-tab]"
PANELS = "[role=tabpanel], .tab-pane, .tab-panel, .tabpanel, .tabcontent, .tabbed-block"
_TAG_OF_ROLE = {"table": "table", "grid": "table", "row": "tr", "cell": "td", "gridcell": "td"}
_TAG_OF_ROLE |= {"columnheader": "th", "rowheader": "th"}


def place_streamed_parts(document: Document) -> None:
    """Move each part that React streamed, `S:n`, to where its `B:n` or `P:n` stands."""
    if not (slots := {slot.attr("id"): slot for slot in document.select("template[id]")}):
        return
    for part in document.select("[id*='S:']"):
        if not (name := _PART.fullmatch(part.attr("id") or "")):
            continue
        prefix, number = name.groups()
        slot = slots.pop(f"{prefix}B:{number}", None) or slots.pop(f"{prefix}P:{number}", None)
        if slot and slot.parent:
            if slot.attr("id") == f"{prefix}B:{number}":
                _remove_fallback(slot)
            # Raised for a part that holds its own slot.
            with suppress(ValueError):
                slot.replace_with(*part.children)


def _remove_fallback(slot: Element) -> None:
    depth, fallback = 0, []
    for node in slot.next_siblings:
        if type(node) is Comment:
            depth += node.data.startswith("$") - (node.data == "/$")
        if depth < 0 or (depth == 0 and type(node) is Element and node.tag == "template"):
            break
        fallback.append(node)
    for node in fallback if depth < 0 else ():
        node.extract()


def open_shadow_roots(document: Document) -> None:
    """Replace each shadow host's children with its shadow root, and fill that root's slots."""
    pending: list[Node] = [document]
    while pending:
        for template in pending.pop().select("template[shadowrootmode], template[shadowroot]"):
            if type(host := template.parent) is not Element:
                continue
            (root,) = template.extract().children
            given: dict[str, list[Node]] = {}
            for child in list(host.children):
                name = child.attr("slot") if type(child) is Element else None
                given.setdefault(name or "", []).append(child)
            shadow = Element("div", children=list(root.children))
            host.append(shadow)
            pending.append(shadow)
            for slot in shadow.select("slot"):
                nodes = given.pop(slot.attr("name") or "", [])
                if any(type(node) is Element or node.text.strip() for node in nodes):
                    slot.replace_with(*nodes)
            for nodes in given.values():
                for node in nodes:
                    node.extract()
            shadow.tag = "span"


def label_tabs(body: Element) -> None:
    """Move each tab's label to the top of its panel."""
    named = body.select("[role=tabpanel], [class*=tab]")
    if not (panels := [each for each in named if each.matches(PANELS)]):
        return
    tabs = body.select(f"{_TABS}, .tabbed-labels > label")
    by_id = {f"#{tab.attr('id')}": tab for tab in tabs}
    by_target = {_target(tab): tab for tab in tabs}
    in_order = tabs if len(tabs) == len(panels) else [None] * len(panels)
    for panel, nth in zip(panels, in_order, strict=True):
        tab = by_id.get(f"#{panel.attr('aria-labelledby') or ''}")
        tab = tab or by_target.get(panel.attr("id") or "#") or nth
        if tab and not tab.select_one(PANELS) and not tab.closest("[hidden]"):
            label = Element("b", children=list(tab.children))
        else:
            label = Element("b", children=[Text(panel.attr("aria-label") or "")])
        panel.insert(0, Element("summary", children=[label]))


def _target(tab: Element) -> str:
    names = "aria-controls", "data-bs-target", "data-target", "href", "data-tab"
    return next(filter(None, map(tab.attr, names)), "").removeprefix("#")


def apply_table_roles(body: Element) -> None:
    """Turn tables that are made of `div`s into real ones."""
    for element in body.select("[role]"):
        if tag := _TAG_OF_ROLE.get(element.attr("role") or ""):
            element.tag = tag
