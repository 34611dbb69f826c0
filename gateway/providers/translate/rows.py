"""Converting a provider's rows to Serper's. Only named fields are copied, and only as text."""

from collections.abc import Callable, Mapping
from typing import Any

from gateway.core.endpoints import Json
from gateway.core.turns import pause
from gateway.policy.wrappers import destination
from gateway.providers.base import WrongShape
from gateway.providers.translate.search import Search
from gateway.providers.translate.text import plain_text
from gateway.query import NATIVE, PAGE_TEXT

Reader = Callable[[Any, Search], list[Json]]
"""A function from a reply, and the search that it answers, to Serper's rows."""

_VERBATIM = frozenset({"imageUrl", "thumbnailUrl", PAGE_TEXT})
_NUMBERS = frozenset({"imageWidth", "imageHeight"})


def dig(data: Any, path: str) -> Any:
    """Return the value at a dotted path, or None. An empty path names nothing."""
    if not path:
        return None
    for name in path.split("."):
        data = data.get(name) if isinstance(data, dict) else None
    return data


def objects(data: Any, path: str) -> list[Json]:
    """Return the objects in the list at a dotted path.

    A missing list counts as empty. Anything else in its place raises WrongShape.
    """
    pause()
    for name in path.split("."):
        if not isinstance(data, dict):
            raise WrongShape(f"has no object around {name}")
        if (data := data.get(name)) is None:
            return []
    if not isinstance(data, list):
        raise WrongShape(f"has something other than a list at {path}")
    return [entry for entry in data if isinstance(entry, dict)]


def first(data: Any) -> Json:
    """Return the first of a reply's `results`."""
    return next(iter(objects(data, "results")), {})


def rows_at(path: str | Mapping[str, str], /, **fields: str) -> Reader:
    """Return a reader of the list at a dotted path, or at each endpoint's own. See `rows`."""

    def read(data: Any, search: Search) -> list[Json]:
        entries = objects(data, path if isinstance(path, str) else path[search.endpoint])
        return rows(entries, search, **fields)

    return read


def rows(entries: list[Json], search: Search, /, native: str = "", **fields: str) -> list[Json]:
    """Convert a provider's entries to Serper's rows.

    Each keyword is a Serper field, and its value is the provider's field: a dotted path such as
    `a.b`, or alternatives such as `first|second`. Unless given, `title` is read from `title` and
    `link` from `url`. `pageText` is read only if the search wants pages.

    `native` names any fields that are also kept as the provider gave them, for a caller who is
    using the provider's own API.
    """
    fields = {"title": "title", "link": "url"} | fields
    if not search.with_pages:
        fields.pop(PAGE_TEXT, None)
    sources = [(name, path) for name, paths in fields.items() for path in paths.split("|")]
    found = []
    for entry in entries:
        pause()
        row: Json = {}
        for name, path in sources:
            value = dig(entry, path) if "." in path else entry.get(path)
            if value and name not in row and (value := _convert(name, value)):
                row[name] = value
        if "link" in row:
            row.setdefault("title", "")
            if native and search.native:
                row[NATIVE] = {name: entry[name] for name in native.split() if entry.get(name)}
            found.append(row)
    if entries and not found:
        raise WrongShape("has rows, but none that names its source")
    return found


def distinct(found: list[Json]) -> list[Json]:
    """Keep the first row for each link."""
    firsts: dict[str, Json] = {}
    for row in found:
        firsts.setdefault(row["link"], row)
    return list(firsts.values())


def _convert(name: str, value: Any) -> Any:
    if name in _NUMBERS:
        return int(text) if (text := str(value)).isdecimal() and len(text) < 10 else None
    if type(value) is list and name == "snippet":
        value = " … ".join(part for part in value if isinstance(part, str))
    if type(value) is not str:
        return None
    if name == "link":
        # Providers that scrape other engines pass some of their click counters on.
        return destination(value)
    return value if name in _VERBATIM else plain_text(value)
