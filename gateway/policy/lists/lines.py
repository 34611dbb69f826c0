"""Splitting a list into lines."""

import io
import re
from collections.abc import Callable, Iterator

MAX_LINE = 4096
COMMENT = re.compile(r"\[adblock|!|;|//|#(?![#@?$%][^\s#])|---\Z")
_BLOCK = re.compile(r".{1,8192}[^\r\n]*+(?:\r\n?|\n)?", re.DOTALL)


def lines_of(text: str, rest: Callable[[], None] = lambda: None) -> Iterator[str]:
    """Yield the lines, a block at a time, and call `rest` before each block.

    A million strings at once would be several times the file's size.
    """
    for block in _BLOCK.finditer(text):
        rest()
        yield from io.StringIO(block[0], newline=None)
