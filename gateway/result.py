"""What a search or a read gives, once it has passed the filter."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from gateway.core.endpoints import Json
from gateway.policy.decisions import Decisions
from gateway.query import NATIVE, Feature, Query


class Origin(Struct, frozen=True):
    """Where a result came from."""

    providers: Sequence[str]
    verbatim: bool
    """It is Serper's own reply, and nothing restricts it."""
    fused: bool = False
    ignored: Sequence[Feature | str] = ()
    """What a provider could not honour in full. A string names one of the query's extras."""
    failed: Mapping[str, str] = {}
    """Each member of a fusion that gave nothing, with its error code."""


class Row(Struct, frozen=True):
    link: str
    title: str
    snippet: str
    date: str
    content: str
    fields: Json
    """The whole row, under Serper's names."""
    native: Json
    """Fields that the caller's own vendor gave, such as its score."""

    @property
    def source(self) -> str:
        return _text(self.fields, "source")

    @property
    def image_url(self) -> str:
        return _text(self.fields, "imageUrl")


class Result(Struct, frozen=True):
    query: Query
    blocks: Json
    """All that passed the filter, under Serper's names."""
    decisions: Decisions
    origin: Origin

    @property
    def rows(self) -> list[Row]:
        """The rows of the main list that have a link."""
        rows, fused = self.blocks.get(self.query.endpoint.rows or "", ()), self.origin.fused
        return [
            _row(row, fused) for row in rows if type(row) is dict and type(row.get("link")) is str
        ]


class Page(Struct, frozen=True):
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

    @property
    def markdown(self) -> str:
        return _text(self.blocks, "markdown") or self.text

    @property
    def title(self) -> str:
        metadata = self.blocks.get("metadata")
        return _text(metadata, "title") if type(metadata) is dict else ""


def _row(row: Json, fused: bool) -> Row:
    # One vendor's scores would undo a fusion's order.
    native = own if type(own := row.get(NATIVE)) is dict and not fused else {}
    title, snippet = _text(row, "title"), _text(row, "snippet")
    return Row(row["link"], title, snippet, _text(row, "date"), _text(row, "content"), row, native)


def _text(item: Json, name: str) -> str:
    return value if type(value := item.get(name)) is str else ""
