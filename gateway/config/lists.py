"""Parse each list file once, and share it between policies and across reloads.

A list is someone else's file, often replaced by a download. Whatever is wrong with a new copy,
the last good one stays in force, and nothing else waits for it.
"""

import hashlib
import logging
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import charset_normalizer
from msgspec import Struct

from gateway.config.files import Files, Stamp, Unreadable, shown
from gateway.core.errors import Fault
from gateway.policy.lists import ListError, RuleList, parse_list
from gateway.policy.rules import RuleSet

log = logging.getLogger(__name__)

MAX_LIST_BYTES = 64 * 1024 * 1024
SHRINK_SECONDS = 10
"""How long a list that was rewritten in place, and came out shorter, must have been still."""
_MANY_RULES = 100
# This is under the five milliseconds after which Python would take the GIL away.
_WORK_SECONDS = 0.004
_REST_SECONDS = 0.001

Side = Callable[[RuleList], RuleSet]
"""Gives a list's rules for one use: to allow, to deny or to demote."""


class _Copy(Struct, frozen=True):
    stamp: Stamp | None
    digest: bytes
    parsed: RuleList
    read_at: float


class ListStore:
    def __init__(self, drafts: Mapping[Path, Path] = {}) -> None:
        """`drafts` are read in place of the files that they may replace."""
        self._drafts = drafts
        self._good: dict[Path, _Copy] = {}
        self._latest: dict[Path, _Copy] = {}
        self._used: dict[Path, _Copy] = {}
        self._held_back: dict[Path, str] = {}
        self._serving = bool(drafts)

    def begin(self, held_back: dict[Path, str]) -> None:
        """Start a load, in which these lists keep their last good copies, each for its reason."""
        self._used, self._held_back = {}, held_back

    def commit(self) -> None:
        """End a load that succeeded. The copies that it used become the good ones."""
        self._good, self._serving = self._used, True
        self._latest = {key: copy for key, copy in self._latest.items() if key in self._used}

    @property
    def changed(self) -> list[Path]:
        """The lists for which this load used a newer copy than the last good one."""
        both = (key for key in self._used if key in self._good)
        return [key for key in both if self._used[key].parsed is not self._good[key].parsed]

    def get(self, files: Files, path: Path, name: str, side: Side) -> tuple[RuleList, RuleSet]:
        """Return a list and its rules, which cite `name`. Raise Unreadable if no copy is good."""
        key = Path(os.path.normpath(path := self._drafts.get(path, path)))
        try:
            if key not in self._used:
                self._used[key] = self._current(files, path, key, name, side)
            copy = self._used[key]
            # A download is not in git, so it is no part of the version.
            if "://" not in name:
                files.add_to_version(copy.digest)
            return copy.parsed, side(copy.parsed)
        except ListError as error:
            raise Unreadable(str(error)) from None

    def has(self, path: Path) -> bool:
        return self._drafts.get(path, path).exists()

    def _current(self, files: Files, path: Path, key: Path, name: str, side: Side) -> _Copy:
        good = self._good.get(key)
        try:
            copy = self._latest[key] = self._read(files, path, self._latest.get(key), name)
            side(copy.parsed)
            if key in self._held_back:
                raise Unreadable(self._held_back[key])
            if good and not files.forced:
                _check_whole(copy, good, files)
        except (Unreadable, ListError) as error:
            if good is None:
                raise
            files.held.append(Fault(shown(path), "", f"{error}; its last good copy is in force"))
            return good
        return copy

    def _read(self, files: Files, path: Path, latest: _Copy | None, name: str) -> _Copy:
        stamp = files.watch(path)
        if latest and latest.stamp == stamp:
            return latest
        content = files.content(path, MAX_LIST_BYTES)
        digest = hashlib.sha256(content).digest()
        if latest and latest.digest == digest:
            return _Copy(stamp, digest, latest.parsed, time.monotonic())
        text = _decode(content)
        del content
        parsed = parse_list(name, text, _pauser() if self._serving else lambda: None)
        if parsed and parsed.mostly_skipped:
            log.warning("%s: most lines were skipped; `serpgate check` says why", shown(path))
        return _Copy(stamp, digest, parsed, time.monotonic())


def _check_whole(new: _Copy, good: _Copy, files: Files) -> None:
    """Refuse a list that shrank in place, which is what a paused or dead download leaves."""
    before, now = len(good.parsed), len(new.parsed)
    if now >= before or not (new.stamp and good.stamp and new.stamp.inode == good.stamp.inode):
        return
    shrank = f"was rewritten in place, and went from {before:,} rules to {now:,}"
    if before - now > max(_MANY_RULES, before // 10):
        raise Unreadable(f"{shrank}; if it is whole, send SIGHUP or replace it by a rename")
    if time.monotonic() < new.read_at + SHRINK_SECONDS:
        files.unsettled = True
        raise Unreadable(f"{shrank}; it is used once it has been still for {SHRINK_SECONDS} s")


def _decode(content: bytes) -> str:
    encodings = ["utf_8", "utf_16", "cp1252"]
    best = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=100).best()
    if best is None or "\0" in (text := str(best)):
        raise Unreadable("is binary, not a list; save it as UTF-8 text")
    return text


def _pauser() -> Callable[[], None]:
    """Return a function that sleeps now and then.

    A thread that never sleeps makes the event loop wait for the GIL after each system call.
    """
    turn_ends = time.monotonic() + _WORK_SECONDS

    def pause() -> None:
        nonlocal turn_ends
        if time.monotonic() > turn_ends:
            time.sleep(_REST_SECONDS)
            turn_ends = time.monotonic() + _WORK_SECONDS

    return pause
