"""The gateway's own messages, as JSON lines on stderr."""

import logging
import traceback
from pathlib import Path

import orjson

from gateway.observe.output import LineWriter, timestamp


class _JsonHandler(logging.Handler):
    """One JSON object per line, so that no text inside can pass for another line."""

    def __init__(self) -> None:
        super().__init__()
        self._writer = LineWriter(2)

    def emit(self, record: logging.LogRecord) -> None:
        # A library's own words may quote a URL or a body, so only their origin is kept.
        ours = record.name.partition(".")[0] == "gateway"
        message = record.getMessage() if ours else f"from {record.name}, line {record.lineno}"
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "message": message.encode(errors="replace").decode(),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's text can quote a key or a query. Its type and place cannot.
            frames = traceback.extract_tb(error.__traceback__)[-3:]
            places = (f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
            line["error"] = f"{type(error).__name__} at {' > '.join(places)}"
        self._writer.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))

    def close(self) -> None:
        self._writer.close()
        super().close()


def configure_logging(level: str) -> None:
    root = logging.getLogger()
    if not root.handlers:
        root.addHandler(_JsonHandler())
    # Libraries log URLs and bodies below WARNING, so only our own logger takes the level.
    logging.getLogger("gateway").setLevel(level.upper())
