"""What a provider says it supports, and a search cut down to exactly that."""

from datetime import date, timedelta
from enum import Enum, auto

from msgspec import Struct

from gateway.providers.translate.locales import Locale
from gateway.query import Recency

_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "m": 31 * 24, "y": 366 * 24}
_PERIOD_NAMES = {"h": "hour", "d": "day", "w": "week", "m": "month", "y": "year"}


class Dates(Enum):
    NONE = auto()
    SINCE = auto()
    RANGE = auto()


class DomainLists(Struct, frozen=True):
    """How many domains the provider's own include and exclude fields take."""

    include: int = 0
    exclude: int = 0
    together: bool = False


class Supports(Struct, frozen=True, kw_only=True):
    """What a provider supports on one endpoint. What is not declared here is never sent."""

    max_count: int
    max_page: int = 1
    country: Locale | None = None
    language: Locale | None = None
    periods: str = ""
    """The periods that it takes, as letters: h, d, w, m and y, for the past hour to year."""
    dates: Dates = Dates.NONE
    domains: DomainLists = DomainLists()
    operators: bool = False
    max_query: int = 2000
    max_words: int = 2000

    def takes_words(self, query: str) -> bool:
        return len(query.split()) <= self.max_words


class Search(Struct):
    endpoint: str
    query: str
    count: int
    page: int
    today: date
    model: str | None = None
    country: str | None = None
    language: str | None = None
    period: str | None = None
    since: date | None = None
    until: date | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    native: bool = False
    """The caller is using this provider's own API."""
    with_pages: bool = False
    """The pages' own text is wanted, if the provider has it."""

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.count

    @property
    def span(self) -> str | None:
        """The dates as `DATEtoDATE`, for providers that need both ends."""
        if self.since or self.until:
            return f"{self.since or '1970-01-01'}to{self.until or self.today}"
        return None

    @property
    def prompt(self) -> str:
        """The prompt for a provider that is a model with a search tool."""
        return f"Search the web once for the query below, and cite each result.\n\n{self.query}"

    @property
    def user_location(self) -> dict[str, str] | None:
        """The country as a model's search tool takes it."""
        return {"type": "approximate", "country": self.country} if self.country else None

    @property
    def period_name(self) -> str | None:
        return _PERIOD_NAMES.get(self.period or "")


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
