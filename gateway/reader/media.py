"""The types of page that the reader takes."""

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
    "text/markdown": Kind.MARKDOWN,
    "text/x-markdown": Kind.MARKDOWN,
    "application/json": Kind.TEXT,
    "application/xml": Kind.TEXT,
    "application/octet-stream": Kind.UNSTATED,
    "binary/octet-stream": Kind.UNSTATED,
    "": Kind.UNSTATED,
}


def kind_of(content_type: str) -> Kind | None:
    name = content_type.partition(";")[0].strip().lower()
    is_text = name.startswith("text/") or (
        name.startswith("application/") and name.endswith(("+json", "+xml"))
    )
    return _KINDS.get(name, Kind.TEXT if is_text else None)
