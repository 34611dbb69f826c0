"""Where the history is kept, and how much of it."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Storage:
    folder: Path
    url: str | None = field(repr=False)
    """PostgreSQL's. Without one, it is a SQLite file in the folder."""
    keep_days: float
    max_bytes: int

    @property
    def file(self) -> Path:
        return self.folder / "history.sqlite3"

    @property
    def queue(self) -> Path:
        return self.folder / "history-queue"
