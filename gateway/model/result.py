"""What a search or a read gives, once it has passed the filter."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gateway.endpoints import Json
from gateway.model.query import Feature, Query
from gateway.policy.decisions import Decisions


class Origin(NamedTuple):
    """Where a result came from."""

    providers: Sequence[str]
    verbatim: bool
    """It is Serper's own reply, and nothing restricts it."""
    fused: bool = False
    ignored: Sequence[Feature | str] = ()
    """What a provider could not honour in full. A string names one of the query's extras."""
    failed: Mapping[str, str] = {}
    """Each member of a fusion that gave nothing, with its error code."""


class Row(NamedTuple):
    link: str
    title: str
    snippet: str
    date: str
    source: str
    image_url: str
    content: str


class Result(NamedTuple):
    query: Query
    blocks: Json
    """All that passed the filter, under Serper's names."""
    decisions: Decisions
    origin: Origin

    @property
    def rows(self) -> list[Row]:
        """The rows of the main list that have a link."""
        rows = self.blocks.get(self.query.endpoint.rows or "", ())
        return [_row(row) for row in rows if type(row) is dict and type(row.get("link")) is str]


class Page(NamedTuple):
    url: str
    """Where it ended, as far as is known."""
    blocks: Json
    """All that passed the filter, under Serper's names."""
    decisions: Decisions
    origin: Origin
    next_index: int | None = None
    """Where the text goes on, if it was cut."""

    @property
    def text(self) -> str:
        return _text(self.blocks, "text") or _text(self.blocks, "markdown")


def _row(row: Json) -> Row:
    names = ("link", "title", "snippet", "date", "source", "imageUrl", "content")
    return Row(*[_text(row, name) for name in names])


def _text(item: Json, name: str) -> str:
    return value if type(value := item.get(name)) is str else ""
