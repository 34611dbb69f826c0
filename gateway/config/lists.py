"""List files, parsed once and shared between policies and across reloads."""

import hashlib
import io
import os
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from gateway.config.files import Files, Unreadable
from gateway.policy.lists import ListError, RuleList, parse_list

MAX_LIST_BYTES = 64 * 1024 * 1024
_TURN_SECONDS = 0.001


@dataclass(frozen=True, slots=True)
class _Entry:
    stamp: Hashable
    digest: bytes
    parsed: RuleList


class ListStore:
    def __init__(self) -> None:
        self._entries: dict[Path, _Entry] = {}
        self.serving = False
        """Whether parsing has searches to make way for."""

    def get(self, files: Files, path: Path, name: str) -> RuleList:
        """Raises Unreadable. `name` is what its rules will call the file."""
        stamp, key = files.watch(path), _key(path)
        entry = self._entries.get(key)
        if entry is None or entry.stamp != stamp:
            content = files.bytes(path, MAX_LIST_BYTES)
            digest = hashlib.sha256(content).digest()
            unchanged = entry.parsed if entry and entry.digest == digest else None
            entry = _Entry(stamp, digest, unchanged or self._parse(name, content))
            self._entries[key] = entry
        files.include(entry.digest)
        return entry.parsed

    def keep_only(self, files: Files) -> None:
        used = set(map(_key, files.stamps))
        self._entries = {key: entry for key, entry in self._entries.items() if key in used}

    def _parse(self, name: str, content: bytes) -> RuleList:
        if b"\0" in content:
            raise Unreadable("is binary or UTF-16, not a list; save it as UTF-8 text")
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")
        try:
            return parse_list(name, chain.from_iterable(_in_turns(text)) if self.serving else text)
        except UnicodeDecodeError:
            raise Unreadable("is not UTF-8 text; save it as UTF-8") from None
        except ListError as error:
            raise Unreadable(str(error)) from None


def _key(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _in_turns(text: io.TextIOWrapper) -> Iterator[list[str]]:
    """A thread that never sleeps makes the event loop wait for the GIL after each system call."""
    turn_ends = time.monotonic() + _TURN_SECONDS
    while lines := text.readlines(2048):
        yield lines
        if time.monotonic() > turn_ends:
            time.sleep(_TURN_SECONDS)
            turn_ends = time.monotonic() + _TURN_SECONDS
