"""A request's steps as they are stored.

The order of the fields is the stored format. New ones go last, with a default.
"""

from msgspec import Struct


class Row(Struct, array_like=True, omit_defaults=True, gc=False):
    host: str | None
    """The one that the verdict is about."""
    allowed: bool
    rule: str
    rank: int = 0
    via: str | None = None
    """The link's own host where the link stands for another page, or was refused for one."""
    link: str | None = None


class StoredStep(Struct, array_like=True):
    endpoint: str
    beside: bool
    narrowed: bool
    outcome: str | None
    attempts: list[tuple[str, str, float, float, int]]
    """Upstream, outcome, milliseconds, credits and cost."""
    searches: list[tuple[int, list[Row]]]
    """For each search or page: how many rows were delivered, and all its rows."""
    would_remove: list[tuple[str | None, str]]
    omitted: int
