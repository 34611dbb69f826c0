"""Log the gateway's own messages as JSON lines on stderr, without keys or queries."""

import logging
import re
import traceback
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import orjson

from gateway.records.output import LineWriter, timestamp

_PACKAGE = Path(__file__).parents[1]
_MAX_CAUSES = 4
_MAX_MESSAGE = 300
_MASK = "[…]"
# Quoted values, URLs, and words long enough to be keys.
_VALUE = re.compile(r"""(?<!\w)b?(['"])(?:.*\1|.*)|\S*://\S*|(?=\S*\d)\S{12,}""", re.DOTALL)
_QUOTED_NAME = re.compile(r"'([A-Za-z_][\w.]*)'")
# In these, Python quotes names from the code and not values.
_ABOUT_CODE = (AttributeError, ImportError, NameError, TypeError)


class _JsonHandler(logging.Handler):
    """Writes one JSON object per line, so that no text inside can pass for another line."""

    def __init__(self) -> None:
        super().__init__()
        self._writer = LineWriter(2)
        self.keys: Iterable[str] = ()

    def emit(self, record: logging.LogRecord) -> None:
        # A library's own words may quote a URL or a body, so only their origin is kept.
        ours = record.name.partition(".")[0] == "gateway"
        message = record.getMessage() if ours else f"from {record.name}, line {record.lineno}"
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "message": message,
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = describe_error(error, [*self.keys, *getattr(record, "private", ())])
        line = {name: text.encode(errors="replace").decode() for name, text in line.items()}
        self._writer.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))

    def close(self) -> None:
        self._writer.close()
        super().close()


def configure_logging(level: str, keys: Iterable[str]) -> None:
    """Start logging, unless the application has. No logged exception will quote these keys."""
    root = logging.getLogger()
    if not root.handlers:
        root.addHandler(_JsonHandler())
    for handler in root.handlers:
        if isinstance(handler, _JsonHandler):
            handler.keys = keys
    # Libraries log URLs and bodies below WARNING, so only our own logger takes the level.
    logging.getLogger("gateway").setLevel(level.upper())


def describe_error(error: BaseException, private: Iterable[str] = ()) -> str:
    """Give an exception's type, message and place, and the same for its causes.

    The message loses its quoted values, its URLs, and every word of the `private` texts.
    """
    texts = [text.casefold() for text in private]
    return "; caused by ".join(
        f"{type(each).__name__}: {_message(each, texts)} at {_place(each)}"
        for each in islice(_causes(error), _MAX_CAUSES)
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            yield error
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _message(error: BaseException, private: list[str]) -> str:
    def masked(word: re.Match[str]) -> str:
        # A short word is inside most texts, so it counts only where it stands alone.
        found = word[0].casefold()
        pattern = re.escape(found) if len(found) > 3 else rf"\b{re.escape(found)}\b"
        return _MASK if any(found in t and re.search(pattern, t) for t in private) else word[0]

    text = str(error)[:_MAX_MESSAGE]
    if isinstance(error, _ABOUT_CODE):
        text = _QUOTED_NAME.sub(r"`\1`", text)
    return re.sub(r"\w+", masked, _VALUE.sub(_MASK, text))


def _place(error: BaseException) -> str:
    """Name the last lines of the gateway's that ran, and the line that raised."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [(Path(frame.filename), frame.lineno) for frame in frames]
    ours = [place for place in places[:-1] if place[0].is_relative_to(_PACKAGE)]
    return " > ".join(f"{p.parent.name}/{p.name}:{line}" for p, line in [*ours[-2:], *places[-1:]])
