"""Build a policy's detectors from the `[guard]` tables of it and its ancestors."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from gateway.config.document import Document
from gateway.config.schema import PolicyFile
from gateway.policy.guard import Action, Detector
from gateway.policy.sensitive import Span, personal_data_in, secrets_in

_BUILT_IN = {"secrets": (secrets_in, Action.REDACT), "personal": (personal_data_in, Action.OFF)}


def load_guard(chain: Sequence[Document[PolicyFile]]) -> tuple[Detector, ...]:
    detectors = []
    for key, (find, action) in _BUILT_IN.items():
        for file in chain:
            if (name := getattr(file.value.guard, key)) is None:
                continue
            if (wanted := Action[name.upper()]) >= action:
                action = max(action, _in_mode(wanted, file))
            elif file is chain[0]:
                action = wanted
            else:
                problem = f'is looser than its parent\'s "{action.name.lower()}"; remove it'
                file.fault(f"guard.{key}", problem)
        if action:
            detectors.append(Detector(find, action))
    for file in chain:
        detectors += _patterns(file)
    return tuple(detectors)


def _patterns(file: Document[PolicyFile]) -> Iterator[Detector]:
    for name, text in file.value.guard.patterns.items():
        import re2

        options, key = re2.Options(), f"guard.patterns.{name}"
        options.log_errors = False
        try:
            pattern = re2.compile(text, options)
        except re2.error:
            file.fault(key, "must be in RE2's syntax, which has no look-around or back-references")
            continue
        if pattern.search(""):
            file.fault(key, "matches empty text, so it would block everything; use + in place of *")
        yield Detector(partial(_matches, pattern, name), _in_mode(Action.BLOCK, file))


def _matches(pattern: Any, name: str, text: str) -> Iterator[Span]:
    return ((match.start(), match.end(), name) for match in pattern.finditer(text))


def _in_mode(action: Action, file: Document[PolicyFile]) -> Action:
    return action if file.value.mode == "enforce" else min(action, Action.REPORT)
