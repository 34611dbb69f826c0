"""Reducing a provider's text to plain text. It may hold HTML or Markdown, or just discuss them."""

import html
import re

MAX_TEXT = 1000

# Only clear markup is removed, so that `vector<int>`, `2**10` and `?a=1&copy=2` survive.
_INLINE = "a|b|i|u|em|strong|mark|span|code|sub|sup|small|font|wbr"
_BLOCK = "br|hr|p|div|pre|ul|ol|li|h[1-6]|table|tr|td|th|img|script|style|iframe|svg"
_TAG = re.compile(rf"</?({_INLINE}|({_BLOCK}))(\s[\w\s-]*=[^<>]*|\s*/?)>", re.IGNORECASE)
_CLOSING_TAG = re.compile(r"</(\w+)")
_NEVER_CLOSED = frozenset({"br", "hr", "wbr"})
_MARKDOWN_LINK = re.compile(r"!?\[([^\[\]]*)\]\((?:https?://|[/#.])[^()]*\)")
_MARKDOWN_STYLE = re.compile(r"(?<![\w*])\*\*(?!\s)([^*]+)(?<!\s)\*\*(?!\w)|^#{1,6} ", re.MULTILINE)
_ENTITY = re.compile(r"&#?\w{1,32};")


def plain_text(text: str) -> str:
    text = text[: 4 * MAX_TEXT]
    if "<" in text:
        text = _without_tags(text)
    if "](" in text:
        text = _MARKDOWN_LINK.sub(r"\1", text)
    if "**" in text or "# " in text:
        text = _MARKDOWN_STYLE.sub(r"\1", text)
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if "\n" in text or "  " in text:
        text = " ".join(text.split())
    return text.strip()[:MAX_TEXT]


def _without_tags(text: str) -> str:
    in_use = _NEVER_CLOSED.union(_CLOSING_TAG.findall(text.lower()))

    def replacement(tag: re.Match[str]) -> str:
        name, block, attributes = tag.groups()
        if attributes or name.lower() in in_use:
            return " " if block else ""
        return tag[0]

    return _TAG.sub(replacement, text)
