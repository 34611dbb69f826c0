"""Finding the links in a page's text, and removing some of them.

The text is rendered as Markdown and the result is parsed as HTML, so a link is whatever would be
live for someone who showed the text. Renderers differ, so each way of reading it counts.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

import ada_url
import pyromark
import turbohtml
from turbohtml import Element

from gateway.policy.hosts import MAX_LINK
from gateway.policy.invisible import without_hidden
from gateway.policy.links import Links, may_hold_links

Target = tuple[str, bool]
"""A URL, and whether it is fetched as media."""
Span = tuple[int, int]

_PASSES = 8
_PLAIN = pyromark.Options(0)
_GITHUB = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_FOOTNOTES
_LEADS_TO_A_PAGE = "a", "area", "form", "button", "meta", "base", "iframe", "frame"
_TAG_START = re.compile(r"<(?=[!?]|/?[a-zA-Z][a-zA-Z0-9-]*+[\s/>])")
# What is inside these is no markup to a browser, but is to a renderer that strips or escapes them.
_OPAQUE_TAG = re.compile(
    r"<(?:!|\?|(?:script|style|textarea|title|xmp|no(?:embed|frames|script)|iframe|plaintext"
    r"|template|select)\b)",
    re.IGNORECASE,
)
_DEFINITION = re.compile(r"^[ >]{0,40}+(\[[^\[\]\n]{1,999}+\]):[\s>]*+\S*+.*", re.MULTILINE)
_IMAGE_SET = re.compile(r"""image-set\(\s*["']([^"']*)""", re.IGNORECASE)


def find(texts: list[str], base: str) -> Links:
    """Return the distinct links in some texts, in order. `base` is the page's own URL."""
    # Under a policy the hidden characters go first, which can join others into a link.
    versions = dict.fromkeys(each for text in texts for each in (text, without_hidden(text)))
    found = dict.fromkeys(target for text in versions for target in _targets(text, base))
    return Links([url for url, media in found if not media], [url for url, media in found if media])


def keep_only(text: str, base: str, allowed: Links) -> str:
    """Replace every other link by its text, and remove every other image."""
    passing = {(url, False) for url in allowed.pages} | {(url, True) for url in allowed.media}
    # A renderer escapes some characters of a URL, which its events show as they were written.
    spelt = {(unquote(url), media) for url, media in passing}

    def passes(written: str, media: bool) -> bool:
        return (url := _absolute(written, base)) is None or (unquote(url), media) in spelt

    # Removing one link can join the text around it into another.
    for _ in range(_PASSES):
        if passing.issuperset(_targets(text, base)):
            return text
        text = _without(text, passes)
    if passing.issuperset(_targets(text, base)):
        return text
    return text.replace("<", "&lt;").replace("](", "] (").replace("]:", "] :")


def _readings(text: str) -> Iterator[tuple[str, pyromark.Options]]:
    """Yield the text as each kind of renderer takes it, with its characters in the same places."""
    # Each definition is put to use, so that the parser reports it.
    text += "\n\n" + " ;".join(_DEFINITION.findall(text)) if "]:" in text else ""
    for each in dict.fromkeys((text, _TAG_START.sub("%", text))):
        yield each, _GITHUB
        if "|" in text or "[^" in text:
            yield each, _PLAIN


def _targets(text: str, base: str) -> Iterator[Target]:
    if not may_hold_links(text):
        return
    written: dict[Target, None] = {}
    for markup in dict.fromkeys(
        pyromark.html(t, options=options) for t, options in _readings(text)
    ):
        written |= dict.fromkeys(target for _, target in _in_html(markup))
    yield from ((url, media) for each, media in written if (url := _absolute(each, base)))


def _in_html(markup: str, *, located: bool = False) -> Iterator[tuple[Element, Target]]:
    for each in dict.fromkeys((markup, _OPAQUE_TAG.sub(lambda tag: f"<x{tag[0][2:]}", markup))):
        yield from _in_tree(
            turbohtml.parse_fragment(each, positions=located, source_locations=located)
        )


def _in_tree(tree: Element) -> Iterator[tuple[Element, Target]]:
    for element, _, url in tree.links():
        yield element, (url, element.tag not in _LEADS_TO_A_PAGE)
    for element in tree.select("[srcdoc], [style], style, meta[content]"):
        inside = _in_html(element.attr("srcdoc") or "") if element.tag == "iframe" else ()
        yield from ((element, target) for _, target in inside)
        style = element.text if element.tag == "style" else element.attr("style") or ""
        yield from ((element, (url, True)) for url in _IMAGE_SET.findall(style))
        if re.match(r"\s*(?:https?:)?//", content := element.attr("content") or "", re.IGNORECASE):
            yield element, (content, False)


def _absolute(written: str, base: str) -> str | None:
    """Resolve a link. Return None if it fetches nothing: an anchor, `mailto:`, stray code."""
    if written.startswith(("#", "data:")):
        return None
    try:
        url = ada_url.join_url(base, written[: MAX_LINK + 1])
    except ValueError:
        return written[: MAX_LINK + 1] if "//" in written else None
    return url if url.startswith(("http:", "https:")) else None


def _without(text: str, passes: Callable[[str, bool], bool]) -> str:
    source, labels = text.encode(), set[str]()
    # One reading at a time, since another may take the same characters for something else.
    spans = next(
        filter(None, (list(_refused(*each, passes, labels)) for each in _readings(text))), []
    )
    pieces, position = [], 0
    for start, end in sorted(spans):
        pieces.append(source[position:start])
        position = max(position, end)
    text = b"".join([*pieces, source[position:]]).decode(errors="ignore")
    return _DEFINITION.sub(lambda d: "" if _label(d[1][1:-1]) in labels else d[0], text)


def _label(written: str) -> str:
    return " ".join(written.casefold().split())


def _refused(
    text: str, options: pyromark.Options, passes: Callable[[str, bool], bool], labels: set[str]
) -> Iterator[Span]:
    """Yield the bytes to remove, and add the label of each refused definition to `labels`."""
    source, reached, in_refused = text.encode(), 0, False
    event: Any
    for event, place in pyromark.events_with_range(text, options=options):
        start, end = place["start"], place["end"]
        match event:
            case {"Start": {"Link": link}}:
                in_refused = link["link_type"] != "Email" and not passes(link["dest_url"], False)
                if in_refused:
                    labels.add(_label(link["id"]))
                    yield start, start + 1
                end = start + 1
            case {"End": "Link"} if in_refused:
                yield reached, end + 2 * (source[end - 1 : end + 2] == b"][]")
            case {"Start": {"Image": link}} if not passes(link["dest_url"], True):
                labels.add(_label(link["id"]))
                yield start, end
            case {"Start": "HtmlBlock"} | {"InlineHtml": _}:
                yield from _refused_tags(source[start:end].decode(), start, passes)
        reached = end


def _refused_tags(markup: str, offset: int, passes: Callable[[str, bool], bool]) -> Iterator[Span]:
    found = _in_html(markup.replace("\r", "\n"), located=True)
    places = (element.source_location for element, target in found if not passes(*target))
    spans = set()
    for place in filter(None, places):
        is_sheet = markup[(start := place.start_tag.start_offset) : start + 6].lower() == "<style"
        last = place.end_tag if is_sheet and place.end_tag else place.start_tag
        spans.add((start, last.end_offset))
    # The parser counts characters, and the renderer bytes.
    position = 0
    for start, end in sorted(spans):
        offset += len(markup[position:start].encode())
        yield offset, offset + len(markup[start:end].encode())
        position = start
