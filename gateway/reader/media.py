"""The types of page that the reader takes."""

import re
from enum import Enum, auto


class Kind(Enum):
    HTML = auto()
    PDF = auto()
    MARKDOWN = auto()
    TEXT = auto()
    UNSTATED = auto()


_KINDS = {
    "text/html": Kind.HTML,
    "application/xhtml+xml": Kind.HTML,
    "application/pdf": Kind.PDF,
    "application/x-pdf": Kind.PDF,
    "text/markdown": Kind.MARKDOWN,
    "text/x-markdown": Kind.MARKDOWN,
    "application/octet-stream": Kind.UNSTATED,
    "binary/octet-stream": Kind.UNSTATED,
    "": Kind.UNSTATED,
}
_TEXT = re.compile(
    r"text/.*|application/(?:.*\+|x-)?(?:json|xml|yaml|toml|(?:java|ecma|type)script|ndjson|jsonl"
    r"|sql|graphql|csv|(?:la)?tex|sh|shellscript|python|ruby|perl|php)"
)


def kind_of(content_type: str) -> Kind | None:
    name = content_type.partition(";")[0].strip().lower()
    return _KINDS.get(name, Kind.TEXT if _TEXT.fullmatch(name) else None)
