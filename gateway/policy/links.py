"""The links in a page's text. Workers find them, and the filter judges them."""

from msgspec import Struct


class Links(Struct, frozen=True):
    """Distinct URLs, in order."""

    pages: list[str]
    media: list[str]
    """Images, and whatever else showing the text would fetch."""


def may_hold_links(text: str) -> bool:
    """Say whether a text needs parsing. Every way to write a link has one of these in it."""
    if text.isascii():
        return "](" in text or "]:" in text or "<" in text
    # A hidden character may stand after the bracket.
    return "]" in text or "<" in text
