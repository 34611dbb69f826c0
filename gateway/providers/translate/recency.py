"""Google's `tbs` time filter, in whichever form a provider takes."""

import re
from datetime import date, timedelta

from gateway.providers.translate.search import Dates, Search, Supports

_PAST = re.compile(r"qdr:([hdwmy])([1-9]\d{0,2})?", re.ASCII)
_DAY = re.compile(r"(\d{1,2})/(\d{1,2})/(\d{4})", re.ASCII)
_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "m": 31 * 24, "y": 366 * 24}


def apply_tbs(search: Search, tbs: str, supports: Supports) -> bool:
    """Set what the provider can honour. False if that is not all that was asked for."""
    parts = [part.strip() for part in tbs.split(",")]
    if past := next(filter(None, map(_PAST.fullmatch, parts)), None):
        return _past(search, past[1], int(past[2] or 1), supports) and len(parts) == 1
    options = dict(part.partition(":")[::2] for part in parts)
    if options.pop("cdr", None) != "1" or supports.dates is Dates.NONE:
        return False
    try:
        since, until = (_day(options.pop(key, "")) for key in ("cd_min", "cd_max"))
    except ValueError:
        return False
    if until and supports.dates is not Dates.RANGE:
        return False
    search.since, search.until = since, until
    return not options


def _past(search: Search, unit: str, amount: int, supports: Supports) -> bool:
    if amount == 1 and unit in supports.periods:
        search.period = unit
        return True
    # Hours are widened to a day, which is closer than no filter, and reported all the same.
    if unit == "h" and amount <= 24 and "d" in supports.periods:
        search.period = "d"
    elif supports.dates is not Dates.NONE:
        search.since = search.today - timedelta(days=-(-amount * _HOURS[unit] // 24))
        return unit != "h"
    return False


def _day(text: str) -> date | None:
    if not text:
        return None
    if not (match := _DAY.fullmatch(text)):
        raise ValueError(text)
    return date(int(match[3]), int(match[1]), int(match[2]))
