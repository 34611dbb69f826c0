"""What is asked for: a search, or a page."""

from collections.abc import Mapping
from datetime import date
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from gateway.core.endpoints import Endpoint
from gateway.policy.narrowing import Narrowing

DEFAULT_COUNT = 10
MAX_TEXT = 8192
MAX_READ_PAGES = 10
PAGE_TEXT = "pageText"
"""A row's field for the text that its provider gave of the page. It is never delivered."""
NATIVE = "native"
"""A row's field for a provider's own fields, where the caller speaks that provider's API."""


class Feature(Enum):
    """A part of a query that a provider may be unable to honour."""

    COUNTRY = auto()
    LANGUAGE = auto()
    DATES = auto()
    STEERING = auto()
    """The text left no room for the policy's operators."""


class PageText(Enum):
    """What a row gains of its page."""

    PASSAGES = auto()
    PLAIN = auto()
    MARKDOWN = auto()


class Recency(Struct, frozen=True):
    """The past `amount` of a `unit` (h, d, w, m or y), or else a range of days."""

    unit: str | None = None
    amount: int = 1
    since: date | None = None
    until: date | None = None
    tbs: str | None = None
    """How a caller spelt it in Google's syntax, so that Serper gets it unchanged."""


class Query(Struct, frozen=True):
    endpoint: Endpoint
    text: str = ""
    count: int | None = None
    """The rows to ask an upstream for."""
    limit: int | None = None
    """The most rows to deliver, for a caller who wants fewer than it asks for."""
    page: int | None = None
    country: str | None = None
    language: str | None = None
    dates: Recency | None = None
    narrowing: Narrowing | None = None
    url: str | None = None
    """The image to search by."""
    read_pages: int = 0
    """How many of the top rows are to gain their pages' text."""
    read_seconds: float | None = None
    """A wait for those pages that is shorter than the reader's own."""
    page_text: PageText = PageText.PASSAGES
    whole_pages: bool = False
    max_characters: int | None = None
    """The most of that text for each row."""
    safe: bool = False
    """The policy forces safe search."""
    redacted: int = 0
    """How many values the guard took out."""
    vendor: str = "serper"
    extras: Mapping[str, Any] = {}
    """Options that only that vendor understands."""


class PageQuery(Struct, frozen=True):
    url: str
    narrowing: Narrowing | None = None
    question: str | None = None
    """If it is given, the text is the passages that best answer it."""
    max_characters: int | None = None
    start: int = 0
    extras: Mapping[str, Any] = {}
    """Options that only Serper understands."""
    whole: bool = False
    """Give all that a visitor could see, with no choice of main content."""


def count_for(limit: int) -> int | None:
    """Return how many rows to ask for: at least a whole page, since the filter will thin it."""
    return limit if limit > DEFAULT_COUNT else None
