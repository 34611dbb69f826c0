"""Parsing Retry-After exactly as RFC 9110 defines it. Any other value is ignored."""

import calendar
import re
import time

# email.utils takes zones, two-digit years and other forms that HTTP does not allow.
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})"
_WEEKDAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_LONG_WEEKDAY = "(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
_TIME = r"(?P<hour>[01]\d|2[0-3]):(?P<minute>[0-5]\d):(?P<second>[0-5]\d|60)"
_DATES = [
    re.compile(form, re.ASCII)
    for form in (
        rf"{_WEEKDAY}, (?P<day>\d\d) {_MONTH} (?P<year>\d{{4}}) {_TIME} GMT",
        rf"{_LONG_WEEKDAY}, (?P<day>\d\d)-{_MONTH}-(?P<year>\d\d) {_TIME} GMT",
        rf"{_WEEKDAY} {_MONTH} (?P<day>[ \d]\d) {_TIME} (?P<year>\d{{4}})",
    )
]


def whole_seconds(value: str) -> float | None:
    value = value.strip(" \t")
    return float(value) if value.isascii() and value.isdigit() else None


def parse_retry_after(value: str, now: float) -> float | None:
    """Return the seconds to wait from `now`, a Unix time."""
    if (seconds := whole_seconds(value)) is not None:
        return seconds
    match = next(filter(None, (form.fullmatch(value.strip(" \t")) for form in _DATES)), None)
    if match is None:
        return None
    year, month, day = int(match["year"]), _MONTHS.index(match["month"]) + 1, int(match["day"])
    rest = (month, day, int(match["hour"]), int(match["minute"]), int(match["second"]))
    if len(match["year"]) == 2:
        today = time.gmtime(now)
        horizon = (today.tm_year + 50, *today[1:6])
        year += horizon[0] // 100 * 100
        if (year, *rest) > horizon:
            year -= 100
    if year == 0 or not 1 <= day <= calendar.monthrange(year, month)[1]:
        return None
    return max(calendar.timegm((year, *rest)) - now, 0)
