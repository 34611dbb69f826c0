"""JSON lists: an array of names, objects with a field like `domains`, or objects keyed by name."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from gateway.policy.lists.found import ListError
from gateway.policy.lists.tables import COLUMNS

_START = re.compile(r'\s*(?:\{|\[\s*["{\[\]])')
_KEY_NAME = re.compile(r"(?:https?://)?[\w*.-]+\.[^\W\d_][\w-]+(?:/.*)?")
_KEYS = "(keys)"
_MAX_DEPTH = 16
_NEARBY = 20_000


def is_json(text: str) -> bool:
    return bool(_START.match(text))


def names(text: str, rest: Callable[[], None]) -> Iterator[tuple[int, str]]:
    fields: defaultdict[str, list[str]] = defaultdict(list)
    try:
        _collect(orjson.loads(text), "", fields, 0)
    except orjson.JSONDecodeError as error:
        raise ListError(f"is broken JSON at line {error.lineno}: {error.msg}") from None
    number, position = 1, 0
    for index, name in enumerate(_chosen(fields)):
        if not index % 256:
            rest()
        # The parser keeps no positions. Names come in order, so each is looked for from the last.
        if (found := text.find(name, position, position + _NEARBY)) < 0:
            found = position
        number, position = number + text.count("\n", position, found), found
        yield number, name


def _collect(value: Any, field: str, fields: defaultdict[str, list[str]], depth: int) -> None:
    """Add every string to `fields` under its field's name, with `[]` appended if in an array."""
    if depth > _MAX_DEPTH:
        raise ListError(f"is JSON nested more than {_MAX_DEPTH} deep")
    if type(value) is str:
        fields[field].append(value)
    elif type(value) is list:
        for entry in value:
            if type(entry) is str:
                fields[f"{field}[]"].append(entry)
            else:
                _collect(entry, field, fields, depth + 1)
    elif type(value) is dict:
        for name, member in value.items():
            if _KEY_NAME.fullmatch(name) and member is not False:
                fields[_KEYS].append(name)
            else:
                _collect(member, name.lower(), fields, depth + 1)


def _chosen(fields: dict[str, list[str]]) -> list[str]:
    """Pick the field that holds the list's names, or raise ListError if that is unclear."""
    if _KEYS in fields and len(fields[_KEYS]) >= max(map(len, fields.values())):
        return fields[_KEYS]
    for heading in COLUMNS[:-1]:
        if named := [own for name, own in fields.items() if heading.fullmatch(name.rstrip("[]"))]:
            return [name for own in named for name in own]
    lists = [own for name, own in fields.items() if name.endswith("[]") and "." in "".join(own)]
    if len(lists) == 1:
        return lists[0]
    raise ListError(
        'is JSON with no one list of names; put them in an array, or in "domains". '
        "A download may have saved an error message"
    )
