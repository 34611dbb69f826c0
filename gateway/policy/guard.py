"""The query guard, which finds and redacts what must not leave in a caller's text."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from urllib.parse import unquote

from msgspec import Struct

from gateway.core.turns import pause
from gateway.policy.sensitive import Span

REDACTED = "[redacted]"
_WINDOW, _OVERLAP = 24_000, 8000
_WORD = re.compile(r"\S++")


class Action(IntEnum):
    OFF = 0
    REPORT = 1
    REDACT = 2
    BLOCK = 3


class Detector(Struct, frozen=True):
    find: Callable[[str], Iterable[Span]]
    action: Action


class Finding(Struct, frozen=True):
    start: int
    end: int
    kind: str
    action: Action


def findings_in(text: str, detectors: Sequence[Detector]) -> list[Finding]:
    if len(text) > _WINDOW + _OVERLAP:
        return list(_in_windows(text, detectors))
    found = [Finding(*span, each.action) for each in detectors for span in each.find(text)]
    if "%" in text:
        found += _encoded(text, detectors)
    return found


def redacted(text: str, findings: Sequence[Finding]) -> str:
    parts, done = list[str](), 0
    for start, end in sorted((each.start, each.end) for each in findings):
        if start >= done:
            parts += text[done:start], REDACTED
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _in_windows(text: str, detectors: Sequence[Detector]) -> Iterator[Finding]:
    """Search a long text in windows, pausing between them. They overlap by a whole private key."""
    for offset in range(0, len(text), _WINDOW):
        pause()
        for found in findings_in(text[offset : offset + _WINDOW + _OVERLAP], detectors):
            yield Finding(offset + found.start, offset + found.end, found.kind, found.action)


def _encoded(text: str, detectors: Sequence[Detector]) -> Iterator[Finding]:
    """Search percent-encoded words. A finding covers the whole word, as decoding moves offsets."""
    for word in _WORD.finditer(text):
        if (plain := unquote(unquote(word[0]))) != word[0]:
            for detector in detectors:
                for kind in {kind for _, _, kind in detector.find(plain)}:
                    yield Finding(*word.span(), kind, detector.action)
