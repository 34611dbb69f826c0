"""Daily totals, which are kept after their requests have been deleted."""

from enum import StrEnum, auto

from msgspec import Struct

SLOT_SECONDS = 10


class Kind(StrEnum):
    CLIENT = auto()
    TEAM = auto()
    UPSTREAM = auto()
    HOST = auto()
    SLOT = auto()
    """Ten seconds of all traffic, for charts."""


class Total(Struct, array_like=True, gc=False):
    kind: Kind
    period: int
    """Days since 1970, or for Kind.SLOT, slots since 1970."""
    name: str
    requests: int = 0
    """Searches, reads and answers, served or not. For an upstream, calls; for a host, refusals."""
    failed: int = 0
    counted: int = 0
    """The requests that count toward limits."""
    credits: float = 0
    cost: int = 0
    hits: int = 0
    credits_saved: float = 0
    delivered: int = 0
    removed: int = 0
    would_remove: int = 0
    seconds: float = 0
    slowest: float = 0


SUMS = Total.__struct_fields__[3:-1]
"""The fields that are added together when two totals are combined."""
