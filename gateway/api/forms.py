"""Checking a vendor's request against a model of its fields."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from gateway.core.endpoints import Json
from gateway.core.errors import bad_request
from gateway.core.turns import in_turns
from gateway.policy.narrowing import MAX_ENTRIES, Narrowing, narrowing_of, read_sources
from gateway.query import MAX_TEXT, Recency

_MAX_PROBLEMS = 5
_ENTRY_BYTES = 200
"""A domain takes as long to read as this much JSON."""

Text = Annotated[str, Field(pattern=r"\S", max_length=MAX_TEXT)]
Count = Annotated[int, Field(ge=1, le=100)]
Domains = Annotated[Sequence[str], Field(max_length=MAX_ENTRIES)]
Day = Annotated[date, BeforeValidator(lambda value: str(value).partition("T")[0])]


class Form(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)

    @classmethod
    def of(cls, given: Any) -> Self:
        """Clients send null, "" and [] for what they leave unset. Raises GatewayError."""
        if not isinstance(given, dict):
            raise bad_request("the body must be a JSON object")
        try:
            return cls.model_validate({k: v for k, v in given.items() if v not in (None, "", [])})
        except ValidationError as invalid:
            errors = invalid.errors(include_input=False, include_url=False)[:_MAX_PROBLEMS]
            problems = (f"{'.'.join(map(str, e['loc']))[:100]}: {e['msg']}" for e in errors)
            raise bad_request("; ".join(problems)) from None

    @property
    def options(self) -> Json:
        """The fields that the model does not have, less those that ask for nothing."""
        return {k: v for k, v in (self.model_extra or {}).items() if v is not False}


async def narrowing(*lists: tuple[str, Sequence[str]]) -> Narrowing | None:
    """Of a name and its domains to include, and the same to exclude."""
    rules = []
    for name, entries in lists:
        read = partial(read_sources, name, list(entries))
        try:
            rules.append(await in_turns(read, len(entries) * _ENTRY_BYTES) if entries else None)
        except ValueError as error:
            raise bad_request(f"{name} {error}") from None
    return narrowing_of(*rules)


def recency(period: str | None, since: date | None, until: date | None) -> Recency | None:
    """`period` is a word such as `week`, or its first letter. Days win over it."""
    if since or until:
        return Recency(since=since, until=until)
    return Recency(period[0]) if period else None
