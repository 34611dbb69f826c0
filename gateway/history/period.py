"""Parse the range of time that an operator gives with `since` and `until`."""

import re
import time
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from gateway.limits.quota import DAY
from gateway.records.output import timestamp

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_END = 250_000_000_000_000
"""The end of an open range, in the year 9892."""


class Period(Struct, frozen=True):
    """A range of time in milliseconds. It does not include its end."""

    since: int = 0
    until: int = _END

    @classmethod
    def parse(cls, since: str | None, until: str | None) -> Period:
        """Parse both ends, or raise ValueError. If `until` is a day, that day is included."""
        start = _moment("since", since, 0) if since else 0
        end = _moment("until", until, 1) if until else _END
        if end <= start:
            raise ValueError("until must be later than since")
        return cls(start, end)

    @property
    def days(self) -> tuple[int, int]:
        """The first and the last UTC day that it touches."""
        return self.since // 1000 // DAY, (self.until - 1) // 1000 // DAY

    @staticmethod
    def stamp(moment: int) -> bytes:
        """Format a moment as stored lines do, so that the two compare as text."""
        return timestamp((moment + 0.5) / 1000).encode()


def _moment(name: str, text: str, days_later: int) -> int:
    text = text.strip()
    try:
        if ago := re.fullmatch(r"(\d{1,6})\s*([smhdw])", text.lower()):
            seconds = time.time() - int(ago[1]) * _UNITS[ago[2]]
        else:
            given = datetime.fromisoformat(text.upper())
            given += timedelta(days_later if len(text) <= len("2027-01-01") else 0)
            seconds = given.replace(tzinfo=given.tzinfo or UTC).timestamp()
    except ValueError, OverflowError:
        raise ValueError(f"{name} must be like 7d, 12h, 2027-01-31 or 2027-01-31T09:00Z") from None
    return min(max(round(seconds * 1000), 0), _END)
