"""What a provider says it supports, and a search cut down to exactly that."""

import re
from collections.abc import Callable
from datetime import date
from enum import Enum, auto

from msgspec import Struct

Locale = Callable[[str, str], str | None]
"""A function from the caller's lower-case `gl` and `hl` to the provider's code, if it has one."""

GOOGLE_LANGUAGES = {"zh": "zh-hans", "zh-tw": "zh-hant", "pt": "pt-br", "no": "nb", "iw": "he"}
"""Google's codes, and the BCP 47 tags that other providers use for them."""

MAIN_MARKETS = (
    "AR AU AT BE BR CA CL DK FI FR DE HK IN ID IT JP KR MY MX NL NZ NO CN PL PT PH RU SA ZA "
    "ES SE CH TW TR GB US"
)

_REGIONAL = frozenset({"zh-cn", "zh-tw", "pt-br", "pt-pt"})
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


def country_code(gl: str, hl: str) -> str | None:
    """Accept any ISO country code, and return it in upper case."""
    return {"uk": "GB"}.get(gl, gl.upper()) if re.fullmatch("[a-z]{2}", gl) else None


def language_code(gl: str, hl: str) -> str | None:
    """Accept any ISO language code, and return it in lower case without its region."""
    return match[1] if (match := re.fullmatch(r"([a-z]{2})(?:-\w+)?", hl)) else None


def regional_language(gl: str, hl: str) -> str | None:
    """Do as `language_code`, but keep the region where it changes how the language is written."""
    return hl if hl in _REGIONAL else language_code(gl, hl)


def listed_country(codes: str) -> Locale:
    listed = set(codes.split())
    return lambda gl, hl: code if (code := country_code(gl, hl)) in listed else None


def listed_language(codes: str, aliases: dict[str, str]) -> Locale:
    """Accept only these languages. `aliases` maps Google's codes to the provider's."""
    listed = {code.lower(): code for code in codes.split()}
    listed |= {google: listed[own] for google, own in aliases.items()}
    return lambda gl, hl: listed.get(hl) or listed.get(hl.partition("-")[0])
