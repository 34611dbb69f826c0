"""Measuring JSON before it is parsed. A megabyte of `{},` becomes 25 once it is."""

from msgspec import Struct

from gateway.core.turns import pause

_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"\\'))
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")
_BYTES_PER_VALUE = 200


class Shape(Struct, frozen=True):
    """The most that a document may hold."""

    values: int
    depth: int


REQUEST = Shape(values=20_000, depth=32)
REPLY = Shape(values=250_000, depth=128)


class TooComplex(Exception):
    """The message completes the sentence "the body ..." or "the reply ..."."""


def weigh(document: bytes, most: Shape) -> int:
    """Estimate the most memory that it will take, from being parsed to being written out again."""
    marks = document.translate(_ONE_BRACKET, _ALL_BUT_STRUCTURE)
    containers = marks.count(b"[")
    values = marks.count(b",") + containers
    if containers > most.depth or values > most.depth * 16:
        # Those counts include what is inside strings, which matters only when they are high.
        values = _count_exactly(document, most)
    # One emoji makes Python store a whole string at four bytes a character.
    wide = not document.isascii() or (b"\\" in marks and b"\\u" in document)
    return len(document) * (7 if wide else 3) + values * _BYTES_PER_VALUE


def trimmed(document: bytes) -> bytes:
    """Copy orjson's output before keeping it, since that holds ten times its length in reserve."""
    return bytes(memoryview(document))


def _count_exactly(document: bytes, most: Shape) -> int:
    too_many = f"has more than {most.values:,} values"
    for escape in (b"\\\\", b'\\"'):
        pause()
        document = document.replace(escape, b"")
    pause()
    marks = document.translate(_ONE_BRACKET, _ALL_BUT_STRUCTURE + b"\\")
    if marks.count(b'"') > 4 * most.values:
        raise TooComplex(too_many)
    marks = marks.replace(b'""', b"")
    pause()
    marks = b"".join(marks.split(b'"')[::2])
    if (values := marks.count(b",") + marks.count(b"[")) > most.values:
        raise TooComplex(too_many)

    # Each pass removes the innermost level. Brackets that never close are the parser's to report.
    brackets = marks.replace(b",", b"")
    for _ in range(most.depth):
        pause()
        brackets = brackets.replace(b"[]", b"")
    if b"[]" in brackets:
        raise TooComplex(f"is nested more than {most.depth} deep")
    return values
