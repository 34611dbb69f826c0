"""Checking a vendor's request against a model of its fields."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from gateway.api.messages import parse_json
from gateway.core.endpoints import Json
from gateway.core.errors import bad_request
from gateway.core.turns import in_turns
from gateway.policy.narrowing import MAX_ENTRIES, Narrowing, narrowing_of, read_sources
from gateway.policy.rules import RuleSet
from gateway.query import MAX_TEXT, Recency
from gateway.request import Request

_MAX_PROBLEMS = 5
_ENTRY_BYTES = 200
"""Parsing one domain takes about as long as parsing this many bytes of JSON."""

Text = Annotated[str, Field(pattern=r"\S", max_length=MAX_TEXT)]
Count = Annotated[int, Field(ge=1, le=100)]
Domains = Annotated[Sequence[str], Field(max_length=MAX_ENTRIES)]
Day = Annotated[date, BeforeValidator(lambda value: str(value).partition("T")[0])]


class Form(BaseModel):
    """The fields of a request. A subclass's docstring would be published in its JSON schema."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    @classmethod
    def from_body(cls, request: Request) -> Self:
        return cls.of(parse_json(request.body))

    @classmethod
    def of(cls, given: Any) -> Self:
        """Check the fields, or raise GatewayError. Clients send null, "" and [] to mean unset."""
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
        """The fields that the form does not declare, except those that are false."""
        return {k: v for k, v in (self.model_extra or {}).items() if v is not False}

    async def narrowing(self, include: str, exclude: str) -> Narrowing | None:
        """Parse the two named fields, which list the domains to include and to exclude."""
        included = await parse_domains(include, getattr(self, include))
        return narrowing_of(included, await parse_domains(exclude, getattr(self, exclude)))


async def parse_domains(field: str, entries: Sequence[str]) -> RuleSet | None:
    """Parse a list of domains. A long one takes turns with other requests."""
    if not entries:
        return None
    parse = partial(read_sources, field, list(entries))
    try:
        return await in_turns(parse, len(entries) * _ENTRY_BYTES)
    except ValueError as error:
        raise bad_request(f"{field} {error}") from None


def recency(
    period: str | None, since: date | None = None, until: date | None = None
) -> Recency | None:
    """Build a date filter from the days if given, or else from a period such as `week` or `w`."""
    if since or until:
        return Recency(since=since, until=until)
    return Recency(period[0]) if period else None
