"""List files, parsed once and shared between policies and across reloads."""

import hashlib
import io
import os
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from gateway.config.files import Files, Unreadable, stamp
from gateway.policy.lists import ListError, RuleList, parse_list

MAX_LIST_BYTES = 64 * 1024 * 1024
# Under the five milliseconds after which Python would take the GIL away mid-turn.
_WORK_SECONDS = 0.004
_REST_SECONDS = 0.001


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
        before, key = files.watch(path), _key(path)
        entry = self._entries.get(key)
        if entry is None or entry.stamp != before:
            with files.open(path, MAX_LIST_BYTES) as file:
                digest = _digest(file)
                unchanged = entry.parsed if entry and entry.digest == digest else None
                entry = _Entry(before, digest, unchanged or self._parse(name, file))
            if stamp(path) != before:
                raise Unreadable("changed while it was being read; try again")
            self._entries[key] = entry
        files.include(entry.digest)
        return entry.parsed

    def keep_only(self, files: Files) -> None:
        used = set(map(_key, files.stamps))
        self._entries = {key: entry for key, entry in self._entries.items() if key in used}

    def _parse(self, name: str, file: BinaryIO) -> RuleList:
        file.seek(0)
        with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
            try:
                return parse_list(
                    name, chain.from_iterable(_in_turns(text)) if self.serving else text
                )
            except ListError as error:
                raise Unreadable(str(error)) from None


def _digest(file: BinaryIO) -> bytes:
    digest = hashlib.sha256()
    while block := file.read(1024 * 1024):
        if b"\0" in block:
            raise Unreadable("is binary or UTF-16, not a list; save it as UTF-8 text")
        digest.update(block)
    return digest.digest()


def _key(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _in_turns(text: io.TextIOWrapper) -> Iterator[list[str]]:
    """A thread that never sleeps makes the event loop wait for the GIL after each system call."""
    turn_ends = time.monotonic() + _WORK_SECONDS
    while lines := text.readlines(2048):
        yield lines
        if time.monotonic() > turn_ends:
            time.sleep(_REST_SECONDS)
            turn_ends = time.monotonic() + _WORK_SECONDS
