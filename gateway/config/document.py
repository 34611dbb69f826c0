"""Check a TOML file against its schema, and report each fault under its key."""

import difflib
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gateway.config.files import MAX_TOML_BYTES, Files, Unreadable, shown
from gateway.config.schema import Table
from gateway.core.errors import Fault

_PROBLEMS = {
    "list_type": 'must be a list, like ["a", "b"]',
    "model_type": "must be a table, like [section]",
    "dict_type": "must be a table, like [section]",
    "string_type": "must be a string in quotes",
    "bool_type": "must be true or false, without quotes",
    "int_type": "must be a whole number, without quotes",
    "float_type": "must be a number, without quotes",
}


class Document[T: Table]:
    """A checked TOML file. Faulty keys take their defaults, so that one load finds every fault."""

    def __init__(self, files: Files, path: Path, schema: type[T]) -> None:
        self.files = files
        self.path = path
        self.text = ""
        self.faulty: set[str] = set()
        self.raw = self._parse()
        self.value = self._validate(schema)

    def fault(self, key: str, problem: str) -> None:
        """Report a fault, unless it only follows from one already reported."""
        if not self.has_fault(key):
            self.faulty.add(key)
            self.files.faults.append(Fault(shown(self.path), key, problem))

    def has_fault(self, key: str) -> bool:
        """Return whether this key, or a table around it, is faulty."""
        ends = (match.start() for match in re.finditer(r"\A|[.\[]|\Z", key))
        return bool(self.faulty) and any(key[:end] in self.faulty for end in ends)

    def resolve(self, name: str) -> Path:
        """Return the path that a name in this file stands for."""
        return self.path.parent / name

    def read_file(
        self, key: str, name: str, limit: int = MAX_TOML_BYTES, *, secret: bool = False
    ) -> str | None:
        """Read the file that a key names, or report a fault and return None."""
        try:
            return self.files.text(self.resolve(name), limit, secret=secret)
        except Unreadable as error:
            self.fault(key, f"the file that it names {error}")
            return None

    def _parse(self) -> dict[str, Any]:
        try:
            self.text = self.files.text(self.path)
            return tomllib.loads(self.text)
        except Unreadable as error:
            self.fault("", str(error))
        except (ValueError, RecursionError) as error:
            self.fault("", f"is not valid TOML: {error}")
        return {}

    def _validate(self, schema: type[T]) -> T:
        try:
            return schema.model_validate(self.raw)
        except ValidationError as invalid:
            errors = invalid.errors(include_input=False, include_url=False)
        for error in errors:
            self.fault(_key(error["loc"]), _problem(error, schema))
        for error in errors:
            self.faulty.add(_key(_remove(self.raw, error["loc"])))
        return schema.model_validate(self.raw)


def _key(location: Sequence[int | str]) -> str:
    parts = (part for part in location if part not in ("[key]", "in_order"))
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in parts).removeprefix(".")


def _problem(error: ErrorDetails, schema: type[Table]) -> str:
    if error["type"] == "extra_forbidden":
        name = str(error["loc"][-1])
        known = {field for table in Table.__subclasses__() for field in table.model_fields}
        if name in known:
            return "does not belong here; a key belongs to the [section] above it"
        guesses = difflib.get_close_matches(name.lower(), _keys_at(schema, error["loc"][:-1]), n=1)
        return "unknown key; " + (f"did you mean {guesses[0]}?" if guesses else "remove it")
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return _PROBLEMS.get(error["type"], message)


def _keys_at(schema: type[Table], location: Sequence[int | str]) -> list[str]:
    """List the keys that a user may write in the table at this place."""
    for part in location:
        if field := schema.model_fields.get(str(part)):
            schema = _table_in(field.annotation) or schema
    return [name for name in schema.model_fields if name != "in_order"]


def _table_in(annotation: Any) -> type[Table] | None:
    if annotation in Table.__subclasses__():
        return cast(type[Table], annotation)
    return next(filter(None, map(_table_in, get_args(annotation))), None)


def _remove(table: dict[str, Any], location: Sequence[int | str]) -> Sequence[int | str]:
    """Remove the innermost key on the way to a fault. Return where that was."""
    name, *rest = location
    inner = table.get(str(name))
    if rest and rest[0] != "[key]" and isinstance(inner, dict):
        return (name, *_remove(inner, rest))
    table.pop(str(name), None)
    return (name,)
