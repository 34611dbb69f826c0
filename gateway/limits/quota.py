"""The limits that a client or a team is given."""

from msgspec import Struct

DAY = 86_400
MINUTE = 60
TEAM = "team:"


class Quota(Struct, frozen=True):
    client: str
    """A client's name, or `TEAM` and a team's name, which no client's name can be."""
    per_minute: int | None = None
    per_day: int | None = None


class Team(Struct, frozen=True):
    name: str
    quota: Quota
    budget: int | None
    """The most that it may spend in a UTC month."""
