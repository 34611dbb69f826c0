"""Pictures that stand for words: icons in a table's cells, check boxes and emoji."""

import re

from turbohtml import Element

MAX_LABEL = 80
_ICONS = "img, svg, i:empty, span:empty, [role=img]"
_TICK = re.compile(r"(?<![a-z])(?:check(?:mark)?|tick|yes)(?![a-z])")
_CROSS = re.compile(r"(?<![a-z])(?:times|xmark|cross|close)(?![a-z])|icon-(?:no|x)\b")


def write_labels(body: Element) -> None:
    for table in body.iter_elements("table"):
        if table.select_one("table") or not table.select_one(_ICONS):
            continue
        for cell in table.select("td, th"):
            # A long cell is part of the page's layout, and its pictures are only pictures.
            if (icons := cell.select(_ICONS)) and len(text := cell.text.strip()) <= MAX_LABEL:
                for icon in icons:
                    label = _label(icon, alone=not text)
                    if label and (icon.tag == "svg" or label.lower() not in text.lower()):
                        _write(icon, f" {label} ")
    for element in body.iter_elements(("input", "img")):
        if element.tag == "img":
            if "emoji" in (element.attr("class") or ""):
                _write(element, (element.attr("alt") or "")[:MAX_LABEL])
        elif element.attr("type") == "checkbox" and "disabled" in element.attrs:
            _write(element, "[x] " if element.checked else "[ ] ")


def _label(icon: Element, *, alone: bool) -> str:
    title = icon.select_one("title")
    label = (
        icon.attr("alt") or icon.attr("aria-label") or icon.attr("title") or (title and title.text)
    )
    if label:
        return label.strip()[:MAX_LABEL]
    names = f"{icon.attr('class')} {icon.attr('data-icon')}".lower() if alone else ""
    return "✓" if _TICK.search(names) else "✗" if _CROSS.search(names) else ""


def _write(icon: Element, label: str) -> None:
    icon.tag = "span"
    icon.text = label
