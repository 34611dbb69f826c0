"""Telling what a field of a reply holds, from its name and its value."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache

from gateway.core.endpoints import Json
from gateway.core.turns import pause
from gateway.policy.hosts import MAX_LINK, breadcrumb_host, hosts_in_label


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


MAX_LABEL = 4096
CONTAINERS = frozenset({dict, list})
SOURCES = _names("link website")
# Text is left alone even when it is a URL. The numbers are here so that the walk skips them.
TEXT_FIELDS = _names("""
    title snippet description question answer text markdown query q date displayedLink
    pageText snippetHighlighted @context position imageWidth imageHeight thumbnailWidth
    thumbnailHeight rating ratingCount price latitude longitude type engine num page gl hl domain
""")
PROMPT_BLOCKS = _names("searchParameters searchInformation relatedSearches suggestions")
BOOKKEEPING = _names("credits ll nextPageToken retryAfter")
# These objects hold unrelated facts about one page, so a refused URL removes only its own field.
BAGS = _names("attributes metadata jsonld")
FROM_DESCRIPTION_LINK = _names("description descriptionSource descriptionLink attributes")
_PROMPT_FIELDS = _names("question query position")
_SUGGESTION_FIELDS = _names("value position")
_LABELS = ("source", "domain", "displayedLink", "descriptionSource", "publicationInfo")

_MEDIA_NAME = re.compile(
    r"(?:og:|twitter:)?(?:image|video|thumbnail|favicon|icon|logo|photo|src)s?"
    r"(?:[_:]?(?:secure_)?urls?|:src)?",
    re.IGNORECASE,
)
_LINK_NAME = re.compile(r"(?:\A|[_:-])(?:link|url|href)(s?)\Z|[a-z](?:Link|Url|URL)(s?)\Z")
_URL = re.compile(r"\s*+(?:(?:[a-z][a-z0-9+.-]{0,30}:)?//|https?:)[^ \n]++\s*", re.IGNORECASE)
_NOT_IN_NAME = re.compile(r"[\W_]+")
_TITLE_BREAK = re.compile(r" [-|·–—] ")


class Role(Enum):
    MEDIA = auto()
    LINK = auto()
    LINKS = auto()
    TEXT = auto()
    UNKNOWN = auto()
    KEYED_BY_URL = auto()
    """The field's name is itself a link, and is the source of its value."""


def role_of(name: str) -> Role:
    return _cached_role(name) if len(name) < 64 else _role_of(name)


def _role_of(name: str) -> Role:
    if is_url(name):
        return Role.KEYED_BY_URL
    if name in TEXT_FIELDS:
        return Role.TEXT
    if _MEDIA_NAME.fullmatch(name):
        return Role.MEDIA
    if match := _LINK_NAME.search(name[-8:]):
        return Role.LINKS if any(match.groups()) else Role.LINK
    return Role.LINK if name in SOURCES else Role.UNKNOWN


_cached_role = lru_cache(maxsize=1024)(_role_of)


def is_url(text: str) -> bool:
    """Say whether the whole string is a URL, well-formed or not."""
    return (":" in text or "//" in text) and _URL.fullmatch(text, 0, MAX_LINK + 1) is not None


def is_link(role: Role, value: object) -> bool:
    if role is Role.UNKNOWN:
        return type(value) is str and is_url(value)
    return role is Role.LINK or (role is Role.LINKS and isinstance(value, str))


def own_links(item: Json) -> Iterator[object]:
    """Yield the links in an object's own fields, including lists of bare links."""
    for name, value in item.items():
        if name not in TEXT_FIELDS:
            role = role_of(name)
            for entry in value if isinstance(value, list) and role is not Role.LINK else (value,):
                pause()
                if is_link(role, entry):
                    yield entry


def is_prompt(item: Json, block: str) -> bool:
    """Say whether an item is a question or query that Google suggests, with no answer."""
    allowed = _SUGGESTION_FIELDS if block == "suggestions" else _PROMPT_FIELDS
    for name, value in item.items():
        if type(value) in CONTAINERS or (name not in allowed and value != ""):
            return False
    return True


def has_long_label(item: Json) -> bool:
    labels = (item.get(name) for name in (*_LABELS, "title"))
    return any(type(label) is str and len(label) > MAX_LABEL for label in labels)


def labelled_hosts(item: Json) -> Iterator[str]:
    """Yield the hosts that an item's labels say it is from."""
    for name in _LABELS:
        if isinstance(label := item.get(name), str):
            yield from hosts_in_label(label)
    # A title may mention any site, so only a part that is just a host counts as the source.
    if isinstance(title := item.get("title"), str) and "." in title:
        yield from filter(None, map(breadcrumb_host, _TITLE_BREAK.split(title)))


def labelled_names(item: Json) -> Iterator[str]:
    """Yield the sites that labels name without a suffix: `bestbuy` for `Best Buy - Outlet`."""
    for field in ("source", "descriptionSource"):
        if isinstance(label := item.get(field), str):
            for part in _TITLE_BREAK.split(label):
                if "." not in part and (name := _NOT_IN_NAME.sub("", part.casefold())):
                    yield name
