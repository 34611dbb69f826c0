"""Removing what is never content, which also spares the work of reading it."""

from itertools import islice

from turbohtml import Element

_ROLES = "navigation", "menu", "search", "dialog", "banner", "contentinfo"
_MIN_LINKS = 8
_MAX_PROSE = 500
_MAX_BUTTON = 25
_LABEL_OF_SOMETHING = "h1 *, h2 *, h3 *, h4 *, dt *, th *, summary *, p *, [aria-controls]"


def remove_menus(body: Element) -> None:
    by_role = (each for each in body.select("[role]") if each.attr("role") in _ROLES)
    for element in (*body.iter_elements(("header", "footer", "nav")), *by_role):
        if _is_menu(element):
            element.extract()
    for button in body.iter_elements("button"):
        text = button.text.strip()
        is_question = text.endswith("?")
        if 0 < len(text) < _MAX_BUTTON and not (is_question or button.matches(_LABEL_OF_SOMETHING)):
            button.clear()


def _is_menu(element: Element) -> bool:
    if element.tag in ("header", "footer") or element.attr("role") in ("banner", "contentinfo"):
        has_links = any(islice(element.iter_elements("a"), _MIN_LINKS, None))
        is_own = element.closest("main, article, section") or next(
            element.iter_elements("ol"), None
        )
        if is_own or not has_links:
            return False
    # A page that forgets to close its menu has everything in it.
    if next(element.iter_elements(("main", "h1", "article")), None):
        return False
    return sum(len(each.text) for each in islice(element.iter_elements("p"), 200)) < _MAX_PROSE
