"""Google's `tbs` time filter, which Serper and its callers use."""

import re
from datetime import date

from gateway.query import Recency

_PAST = re.compile(r"qdr:([hdwmy])([1-9]\d{0,2})?", re.ASCII)
_DAY = re.compile(r"(\d{1,2})/(\d{1,2})/(\d{4})", re.ASCII)


def parse_tbs(tbs: str) -> tuple[Recency | None, bool]:
    """Return the dates in a `tbs` value, and whether it holds nothing else."""
    parts = [part.strip() for part in tbs.split(",")]
    if past := next(filter(None, map(_PAST.fullmatch, parts)), None):
        return Recency(past[1], int(past[2] or 1), tbs=tbs), len(parts) == 1
    options = dict(part.partition(":")[::2] for part in parts)
    if options.pop("cdr", None) != "1":
        return None, False
    try:
        since, until = (american_day(options.pop(key, "")) for key in ("cd_min", "cd_max"))
    except ValueError:
        return None, False
    return Recency(since=since, until=until, tbs=tbs), not options


def format_tbs(dates: Recency) -> str:
    if dates.tbs:
        return dates.tbs
    if dates.unit:
        return f"qdr:{dates.unit}{dates.amount if dates.amount > 1 else ''}"
    ends = (("cd_min", dates.since), ("cd_max", dates.until))
    return ",".join(["cdr:1", *(f"{key}:{american(day)}" for key, day in ends if day)])


def american(day: date) -> str:
    return f"{day.month}/{day.day}/{day.year}"


def american_day(text: str) -> date | None:
    if not text:
        return None
    if not (match := _DAY.fullmatch(text)):
        raise ValueError("must be a date like 3/31/2027")
    return date(int(match[3]), int(match[1]), int(match[2]))
