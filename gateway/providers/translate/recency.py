"""Converting a query's dates to the form that a provider takes."""

from datetime import timedelta

from gateway.providers.translate.search import Dates, Search, Supports
from gateway.query import Recency

_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "m": 31 * 24, "y": 366 * 24}


def apply_dates(search: Search, dates: Recency, supports: Supports) -> bool:
    """Set the dates that the provider supports. Return whether that was all that was asked for."""
    if dates.unit:
        return _past(search, dates.unit, dates.amount, supports)
    if supports.dates is Dates.NONE or (dates.until and supports.dates is not Dates.RANGE):
        return False
    search.since, search.until = dates.since, dates.until
    return True


def _past(search: Search, unit: str, amount: int, supports: Supports) -> bool:
    if amount == 1 and unit in supports.periods:
        search.period = unit
        return True
    # Widening hours to a day is closer than no filter, but is still reported as ignored.
    if unit == "h" and amount <= 24 and "d" in supports.periods:
        search.period = "d"
    elif supports.dates is not Dates.NONE:
        search.since = search.today - timedelta(days=-(-amount * _HOURS[unit] // 24))
        return unit != "h"
    return False
