"""Plain text, Markdown and JSON."""

import re
from contextlib import suppress

import turbohtml
from turbohtml.detect import detect

from gateway.reader.values import Content

_IMAGE = re.compile(r"!\[[^\[\]]*+\]\((?:[^\s()]|\([^\s()]*+\))*+[^()\n]*+\)")
_LINK = re.compile(
    r"\[((?:[^\[\]]|\[[^\[\]]*+\])*+)\]\((?:https?:|mailto:|[/#.])(?:[^()\n]|\([^()\n]*+\))*+\)"
)
_MARKS = re.compile(r"^#{1,6} |(?<![\w*])\*\*(?=\S)([^*\n]++)\*\*(?!\w)", re.MULTILINE)
_FENCED = re.compile(r"(^```[^\n]*+\n.*?(?:^```$|\Z))", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"^# (.+)", re.MULTILINE)


class Unreadable(Exception):
    """The message completes "the page ...". Unless it is `final`, a scraper may do better."""

    def __init__(self, why: str, *, final: bool = True) -> None:
        super().__init__(why)
        self.final = final


def read(body: bytes, charset: str | None, *, is_markdown: bool) -> Content:
    found, label = detect(body), known_label(charset)
    codec = f"whatwg-{label.lower()}" if label and not found.bom else found.codec
    content = body.decode(codec or "utf-8", "replace").removeprefix("\ufeff")
    if content.count("\0") > len(content) // 1000:
        raise Unreadable("is binary, and not a type that the gateway reads")
    if not is_markdown:
        return Content(content)
    title = _HEADING.search(content)
    return Content(_without_markup(content), title[1] if title else "", content)


def known_label(charset: str | None) -> str | None:
    """The encoding that a browser would take this label for, if any."""
    with suppress(LookupError, ValueError):
        return turbohtml.parse(b" ", encoding=charset).encoding if charset else None
    return None


def _without_markup(markdown: str) -> str:
    """Lists and tables read well as they are, and code is left alone."""
    parts = _FENCED.split(markdown)
    parts[::2] = [_MARKS.sub(r"\1", _LINK.sub(r"\1", _IMAGE.sub("", part))) for part in parts[::2]]
    return "".join(parts).strip()
