"""The lines of a list."""

import io
import re
from collections.abc import Callable, Iterator
from itertools import chain

MAX_LINE = 4096
COMMENT = re.compile(r"\[adblock|!|;|//|#(?![#@?$%][^\s#])|---\Z")
_BLOCK = re.compile(r".{1,8192}[^\r\n]*+(?:\r\n?|\n)?", re.DOTALL)


def lines_of(text: str, rest: Callable[[], None] = lambda: None) -> Iterator[str]:
    """A block at a time: a million strings at once would be several times the file's size."""

    def blocks() -> Iterator[io.StringIO]:
        for block in _BLOCK.finditer(text):
            rest()
            yield io.StringIO(block[0], newline=None)

    return chain.from_iterable(blocks())
