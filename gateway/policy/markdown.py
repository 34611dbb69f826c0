"""Links inside a page's text. One to a refused source becomes its text, and such an image goes."""

import html
import re
from collections.abc import Callable

import ada_url

from gateway.core.turns import pause
from gateway.policy.hosts import MAX_LINK

Passes = Callable[[str, bool], bool]
"""Given a URL, and whether it is an image's."""

_MAX_PASSES = 4
_WINDOW = 100_000
_FIRST = re.compile(r"[][<!]")
_TARGET = r"<[^<>\n]*+>|(?:[^\s()]|\([^\s()]*+\))*+"
_DEFINED = r"(?=[^\s\]]{0,60}?(?:https?:|//|&#?\w+;|\\))(?:(?!\]:)\S)*+(?:\]:)?"
# Looser than any renderer, so that whatever one of them takes for a link is judged.
_MARK = re.compile(
    r"(?P<open>!?\[)"
    rf"|\](?:\([\s>]*+(?P<inline>{_TARGET})(?:\s++[\"'][^\n()]{{0,1000}}+)?\s*+\)?"
    rf"|:[\s>]*+(?P<defined>{_DEFINED}))?"
    r"|<(?P<bare>https?:[^\s<>]*+)>"
    r"|<(?P<tag>a|img|image|source|video|audio|iframe|embed|object|link)[\s/]"
    r"(?P<attributes>(?:\"[^\"<]*+\"|'[^'<]*+'|[^<>])*+)>?",
    re.IGNORECASE,
)
_ATTRIBUTE = re.compile(
    r"""(?:href|src|srcset|poster|data)\s*=\s*("[^"]*|'[^']*|\S*)""", re.IGNORECASE
)
_ESCAPE = re.compile(r"\\(?=[!-/:-@\[-`{-~])")


def filter_links(text: str, base: str, passes: Passes) -> str:
    def allowed(target: str, is_image: bool) -> bool:
        link = _absolute(target, base)
        return link is None or passes(link, is_image)

    # What is left when one link goes can join up into another.
    for _ in range(_MAX_PASSES):
        if (filtered := _filter_once(text, allowed)) == text:
            return text
        text = filtered
    return text.replace("]", "").replace("<", "")


def _filter_once(text: str, allowed: Passes) -> str:
    parts: list[str] = []
    opened: list[int] = []
    done = 0
    while mark := _next_mark(text, done):
        pause()
        parts.append(text[done : mark.start()])
        start = opened.pop() if opened and mark[0][0] == "]" else None
        is_image = start is not None and parts[start] == "!["
        if mark["open"]:
            opened.append(len(parts))
        if _stays(mark, is_image, allowed):
            # A renderer may not take this for a link, so those inside it are judged too.
            parts.append(mark["open"] or mark[0][0])
            done = mark.start() + len(parts[-1])
            continue
        if mark["inline"] and start is not None:
            parts[start : None if is_image else start + 1] = [""]
        parts.append("]" if mark["defined"] else mark["bare"] or "")
        done = mark.end()
    return "".join([*parts, text[done:]])


def _next_mark(text: str, start: int) -> re.Match[str] | None:
    """A window at a time, so that a long text with no marks still takes turns."""
    while start < len(text):
        if not (found := _FIRST.search(text, start, start + _WINDOW)):
            start += _WINDOW
        elif mark := _MARK.match(text, found.start()):
            return mark
        else:
            start = found.end()
        pause()
    return None


def _stays(mark: re.Match[str], is_image: bool, allowed: Passes) -> bool:
    if mark["tag"]:
        values = _ATTRIBUTE.findall(mark["attributes"])
        targets = (each for value in values for each in re.split(r",?\s+", value.lstrip("\"'")))
        return all(allowed(target, mark["tag"].lower() != "a") for target in targets)
    if target := mark["defined"]:
        return allowed(target, False) and allowed(target, True)
    target = mark["inline"] or mark["bare"]
    return not target or allowed(target, is_image)


def links_in(text: str, base: str) -> list[str]:
    found: dict[str, None] = {}
    filter_links(text, base, lambda link, is_image: is_image or not found.setdefault(link))
    return list(found)


def _absolute(target: str, base: str) -> str | None:
    """None for what fetches nothing from elsewhere: an anchor, an e-mail address, stray code."""
    target = html.unescape(_ESCAPE.sub("", target[: MAX_LINK + 1].strip("<>")))
    try:
        link = ada_url.join_url(base, target)
    except ValueError:
        return target if "//" in target else None
    return link if link.startswith(("http:", "https:")) and not target.startswith("#") else None
