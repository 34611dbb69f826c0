"""From `[history]` to where it is kept."""

import re
from pathlib import Path

from msgspec import Struct

from gateway.config.keys import Config, read_key
from gateway.config.upstreams import require_extra
from gateway.core.values import Confidential


class Storage(Confidential, Struct, frozen=True):
    """Where the history is kept, and how much of it."""

    folder: Path
    url: str | None
    """PostgreSQL's. Without one, it is a SQLite file in the folder."""
    keep_days: float
    max_bytes: int

    @property
    def file(self) -> Path:
        return self.folder / "history.sqlite3"

    @property
    def queue(self) -> Path:
        return self.folder / "history-queue"


def load_history(config: Config, state_dir: str) -> Storage | None:
    table = config.value.history
    if not table.enabled:
        return None
    sources, url = {"url": table.url, "url_env": table.url_env}, None
    if any(sources.values()) and (key := read_key(config, "history", sources)):
        place, url = "history.url" if table.url else "history.url_env", key.value
        require_extra(config, place, "postgres", "psycopg")
        if (table.url or config.files.with_secrets) and not re.match("postgres(ql)?://", url):
            config.fault(place, "must give a URL like postgresql://user:password@host/database")
    return Storage(config.beside(state_dir), url, table.keep_days, int(table.max_megabytes * 1e6))
