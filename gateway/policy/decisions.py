"""The record of what the filter decided about one reply."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from gateway.core.endpoints import Json
from gateway.policy.verdict import OPAQUE, Verdict


class Fate(Enum):
    DELIVERED = auto()
    CUT = auto()
    """The row passed, but was beyond the limit on rows."""
    REFUSED = auto()
    UNRESOLVED = auto()


class Candidate(Struct, frozen=True):
    """A row of the reply's main list, and what became of it."""

    link: str | None
    title: str | None
    verdict: Verdict
    fate: Fate


class Decisions(Struct):
    rows: list[tuple[object, object, Verdict]] = []
    """Each row's link, title and verdict. Keeping whole rows would keep the whole reply."""
    delivered: int = 0
    filtered: int = 0
    unresolved: int = 0
    by_breadcrumb: int = 0
    """How many delivered rows were judged by their displayed host, since their link is opaque."""
    refusals: dict[Verdict, None] = {}
    """The distinct refusals from every block, in order, up to `walk.MAX_REFUSALS`."""
    cut: int = 0
    """How many rows passed but were beyond the limit on rows."""

    @classmethod
    def on_url(cls, url: str, verdict: Verdict) -> Decisions:
        """Record the verdict on a URL that the caller named."""
        refusals = {} if verdict.allowed else {verdict: None}
        return cls([(url, None, verdict)], delivered=int(verdict.allowed), refusals=refusals)

    def ranked(self, kept: list[Any]) -> list[Any]:
        """Sort the kept rows by rank, stably. `rows` is sorted too, to stay in step."""
        ranks = [verdict.rank for _, _, verdict in self.rows if verdict.allowed]
        if not any(ranks):
            return kept
        self.rows.sort(key=lambda row: row[2].rank)
        rows = (kept[index] for index in sorted(range(len(kept)), key=ranks.__getitem__))
        return [
            {**row, "position": position} if type(row) is dict and "position" in row else row
            for position, row in enumerate(rows, 1)
        ]

    def overturn(self, link: str, verdict: Verdict) -> None:
        """Refuse a delivered row, because reading its page led to a refused URL."""
        for index, (own, title, earlier) in enumerate(self.rows):
            if own == link and earlier.allowed:
                self.rows[index] = own, title, verdict
                self.delivered, self.filtered = self.delivered - 1, self.filtered + 1
                self.by_breadcrumb -= earlier.by_breadcrumb
                return

    def candidates(self) -> Iterator[Candidate]:
        outcomes = fates((verdict for _, _, verdict in self.rows), self.delivered)
        for (link, title, verdict), fate in zip(self.rows, outcomes, strict=True):
            yield Candidate(_text(link), _text(title), verdict, fate)


class Filtered(Struct, frozen=True):
    reply: Json
    decisions: Decisions
    opaque: list[str]
    """The opaque links that are worth resolving, in order."""


def fates(verdicts: Iterable[Verdict], delivered: int) -> Iterator[Fate]:
    """Yield each row's fate, given that only the first `delivered` passing rows were sent."""
    passed = 0
    for verdict in verdicts:
        passed += verdict.allowed
        if verdict.allowed:
            yield Fate.DELIVERED if passed <= delivered else Fate.CUT
        else:
            yield Fate.UNRESOLVED if verdict == OPAQUE else Fate.REFUSED


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
