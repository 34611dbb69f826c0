"""Filtering the Markdown and HTML links in a page's text.

A refused link is replaced by its text, and a refused image is removed. The text may be megabytes
long, so each step reads at most one window of it and then calls `pause`.
"""

import html
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from itertools import compress

import ada_url

from gateway.core.turns import pause
from gateway.policy.hosts import MAX_LINK

Passes = Callable[[str, bool], bool]
"""Says whether a URL may stay. The second argument is true for an image's URL."""

_MAX_PASSES = 4
_MAX_NESTING = 100
_WINDOW = 100_000
_MARK_START = re.compile(r"[][<!]")
_TARGET = r"<[^<>\n]*+>|(?:[^\s()]|\([^\s()]*+\))*+"
_TITLE = r"(?:\s++[\"'][^\n()]{0,1000}+)?\s*+"
_DEFINED = r"(?=[^\s\]]{0,60}?(?:https?:|//|&#?\w+;|\\))(?:(?!\]:)\S)*+(?:\]:)?"
_TAG = "a|img|image|source|video|audio|iframe|embed|object|link"
# A mark is a piece of link syntax. The pattern is looser than any renderer, so that whatever one
# of them takes for a link is judged.
_MARK = re.compile(
    r"(?P<open>!?\[)"
    rf"|\](?:\([\s>]*+(?P<inline>{_TARGET}){_TITLE}\)?|:[\s>]*+(?P<defined>{_DEFINED}))?"
    r"|<(?P<bare>https?:[^\s<>]*+)>"
    rf"|<(?P<tag>{_TAG})[\s/](?P<attributes>(?:\"[^\"<]*+\"|'[^'<]*+'|[^<>])*+)>?",
    re.IGNORECASE,
)
# The same marks before they close. A `data:` target is exempt: it is long, but is not fetched.
_UNCLOSED_MARK = re.compile(
    rf"\]\((?!data:)[\s>]*+(?:<[^<>\n]*+|(?:{_TARGET})(?:\([^\s()]*+|{_TITLE}))"
    r"|\]:(?! ?data:)[\s>]*+(?:(?!\]:)\S)*+"
    r"|<https?:[^\s<>]*+"
    rf"|<(?:{_TAG})[\s/](?:\"[^\"<]*+\"?|'[^'<]*+'?|[^<>])*+",
    re.IGNORECASE,
)
_ATTRIBUTE = re.compile(
    r"""(?:href|src|srcset|poster|data)\s*=\s*("[^"]*|'[^']*|\S*)""", re.IGNORECASE
)
_ESCAPE = re.compile(r"\\(?=[!-/:-@\[-`{-~])")
# `html.unescape` raises on a number with thousands of digits. Eight are already past Unicode's end.
_ENTITY_DIGITS = re.compile(r"(?<=&#)0*([0-9]{1,8})[0-9]*")


def filter_links(text: str, base: str, passes: Passes) -> str:
    """Return the text without the links that `passes` refuses. `base` is the page's own URL."""

    def allowed(target: str, is_image: bool) -> bool:
        pause()
        link = _absolute(target, base)
        return link is None or passes(link, is_image)

    # Removing one link can join the text around it into another.
    for _ in range(_MAX_PASSES):
        keep = _characters_to_keep(text, allowed)
        if 0 not in keep:
            return text
        pieces = ["".join(compress(text[window], keep[window])) for window in _windows(text)]
        del keep, text  # Each is as large as the result.
        text = "".join(pieces)
        del pieces
    return "".join(text[window].replace("]", "").replace("<", "") for window in _windows(text))


def links_in(text: str, base: str) -> list[str]:
    """Return the distinct URLs that the text links to, in order. Images are left out."""
    found: list[str] = []
    # Split by hash, since one table of a million links takes too long to grow without a pause.
    seen: defaultdict[int, dict[str, None]] = defaultdict(dict)

    def collect(link: str, is_image: bool) -> bool:
        if not is_image and link not in (shard := seen[hash(link) % 64]):
            shard[link] = None
            found.append(link)
        return True

    filter_links(text, base, collect)
    while seen:
        pause()
        seen.popitem()
    return found


def _windows(text: str) -> Iterator[slice]:
    for start in range(0, len(text), _WINDOW):
        pause()
        yield slice(start, start + _WINDOW)


def _characters_to_keep(text: str, allowed: Passes) -> bytearray:
    """Return one byte for each character: 1 to keep it, 0 to remove it."""
    keep = bytearray(b"\1") * len(text)
    opened: deque[int] = deque(maxlen=_MAX_NESTING)
    position = 0
    while position < len(text):
        pause()
        if not (found := _MARK_START.search(text, position, position + _WINDOW)):
            position += _WINDOW
            continue
        # The search goes on inside a mark that stays, since a renderer may not take it for a link.
        start, position = found.span()
        limit = start + _WINDOW
        if limit < len(text) and _UNCLOSED_MARK.fullmatch(text, start, limit):
            # It is too long to judge. Without its `]` or `<`, it is plain text.
            keep[start] = 0
        elif (mark := _MARK.match(text, start, limit)) and mark["open"]:
            opened.append(start)
            position = mark.end()
        elif mark:
            opener = opened.pop() if opened and text[start] == "]" else None
            is_image = None if opener is None else text[opener] == "!"
            if _stays(mark, is_image, allowed):
                continue
            position = mark.end()
            if mark["inline"] and opener is not None:
                keep[opener] = 0
                start = opener if is_image else start
            if mark["bare"]:
                keep[start] = keep[position - 1] = 0
            else:
                start += bool(mark["defined"])  # A definition keeps its `]`.
                keep[start:position] = bytearray(position - start)
    return keep


def _stays(mark: re.Match[str], is_image: bool | None, allowed: Passes) -> bool:
    """Say whether all of a mark's targets pass. `is_image` is None if its `[` is not known."""
    if mark["tag"]:
        values = _ATTRIBUTE.findall(mark["attributes"])
        targets = (each for value in values for each in re.split(r",?\s+", value.lstrip("\"'")))
        return all(allowed(target, mark["tag"].lower() != "a") for target in targets)
    if target := mark["bare"]:
        return allowed(target, False)
    if not (target := mark["inline"] or mark["defined"]):
        return True
    if mark["defined"] or is_image is None:
        return allowed(target, False) and allowed(target, True)
    return allowed(target, is_image)


def _absolute(target: str, base: str) -> str | None:
    """Resolve a target. Return None if it fetches nothing: an anchor, `mailto:`, stray code."""
    target = _ESCAPE.sub("", target[: MAX_LINK + 1].strip("<>"))
    if "&" in target:
        target = html.unescape(_ENTITY_DIGITS.sub(r"\1", target))
    try:
        link = ada_url.join_url(base, target)
    except ValueError:
        return target if "//" in target else None
    return link if link.startswith(("http:", "https:")) and not target.startswith("#") else None
