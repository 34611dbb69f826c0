"""The adapter for providers whose API is not Serper's: `build`, `read` and what is supported."""

from collections.abc import Callable, Mapping, Sequence
from copy import replace
from datetime import UTC, date, datetime
from functools import partial
from typing import Any

import orjson
from msgspec import Struct

from gateway.core.endpoints import IMAGES, SCRAPE, Endpoint, Json
from gateway.core.turns import pause
from gateway.policy.query import Steering
from gateway.providers.base import (
    Diagnosis,
    Exchange,
    Problem,
    Provider,
    Unsupported,
    WrongShape,
    json_body,
)
from gateway.providers.translate.domains import steer, too_long_to_steer
from gateway.providers.translate.rows import Reader, dig
from gateway.providers.translate.search import Search, Supports, apply_dates
from gateway.providers.translate.sites import Sites
from gateway.query import DEFAULT_COUNT, Feature, PageQuery, Query

_MESSAGE_FIELDS = ("message", "msg", "detail", "errors")


class Outbound(Struct, frozen=True):
    path: str
    body: bytes | None = None
    query: dict[str, str] | None = None

    def with_options(self, options: Json) -> Outbound:
        if not options:
            return self
        if self.body:
            return replace(self, body=json_body(orjson.loads(self.body) | options))
        return replace(self, query=(self.query or {}) | options)


def get(path: str, /, **parameters: object) -> Outbound:
    """Build a GET request, leaving out parameters that are None."""
    return Outbound(path, query={k: str(v) for k, v in parameters.items() if v is not None})


def post(path: str, /, **body: object) -> Outbound:
    """Build a JSON POST request, leaving out fields that are None or empty at any depth."""
    return Outbound(path, json_body(_pruned(body)))


def _pruned(value: Any) -> Any:
    if type(value) is list:
        return [_pruned(entry) for entry in value]
    if type(value) is not dict:
        return value
    members = ((name, _pruned(member)) for name, member in value.items())
    return {name: member for name, member in members if member or member is False}


def by_code(paths: str, problems: Mapping[str, Problem]) -> Callable[[int, Json], Problem | None]:
    """Return `quirks` that look up a body's error code, which is at `a.b` or at `first|second`."""

    def quirks(status: int, body: Json) -> Problem | None:
        codes = (dig(body, path) for path in paths.split("|"))
        return problems.get(str(next(filter(None, codes), None)))

    return quirks


def _flags_failure(body: Json) -> bool:
    if body.get("error") or body.get("success") is False:
        return True
    # A message with no list or object beside it is a failure: {"message": "Unauthorized"}.
    others = (value for name, value in body.items() if name not in _MESSAGE_FIELDS)
    return any(map(body.get, _MESSAGE_FIELDS)) and not any(
        isinstance(v, dict | list) for v in others
    )


class Scraper(Struct, frozen=True):
    """A provider's endpoint for one page's text."""

    build: Callable[[PageQuery], Outbound]
    found: Callable[[Any], Json]
    """A function that finds, in the reply, the object that holds the page."""
    markdown: str
    title: str = "title"
    url: str = "url"
    """`markdown`, `title` and `url` are dotted paths in that object."""


class Adapter(Provider, frozen=True, kw_only=True, eq=False):
    supports: Mapping[str, Supports]
    """What the provider supports, by endpoint name."""
    build: Callable[[Search], Outbound]
    read: Reader
    read_images: Reader | None = None
    """The reader for images, if `read` does not suit them."""
    scraper: Scraper | None = None
    options: str = ""
    """The options that a caller of this provider's own API may set. None may affect steering."""
    credits_field: str = ""
    """The dotted path at which a reply states its credits. Without it, a call counts as one."""

    def serves(self, endpoint: Endpoint) -> bool:
        return bool(self.scraper) if endpoint is SCRAPE else endpoint.name in self.supports

    def plan_read(self, request: PageQuery) -> Exchange:
        assert self.scraper
        read = partial(self._read_page, self.scraper, bool(request.extras.get("includeMarkdown")))
        call = self.scraper.build(request)
        return Exchange(SCRAPE, (0,), read, call.path, call.body, call.query)

    def _read_page(self, scraper: Scraper, with_markdown: bool, data: Any) -> list[Json]:
        found = scraper.found(data)
        paths = scraper.markdown, scraper.title, scraper.url
        markdown, title, url = (dig(found, path) for path in paths)
        if not isinstance(markdown, str) or not markdown.strip():
            raise WrongShape("has no text for the page")
        metadata = {name: v for name, v in (("title", title), ("url", url)) if isinstance(v, str)}
        page = {"text": markdown, "metadata": metadata, "credits": self._credits(data)}
        return [page | {"markdown": markdown} if with_markdown else page]

    def _credits(self, data: Any) -> Any:
        return stated if type(stated := dig(data, self.credits_field)) in (int, float) else 1

    def stated_cost(self, data: Any) -> float | None:
        stated = dig(data, self.cost_field)
        return stated if type(stated) in (int, float) and 0 <= stated < 1000 else None

    def diagnose(self, status: int, data: Any) -> Diagnosis | None:
        found = super().diagnose(status, data)
        if found is None and isinstance(data, dict) and _flags_failure(data):
            found = Diagnosis(Problem.FAILED)
        if found and found.problem is Problem.FAILED and not found.note and status < 300:
            return Diagnosis(Problem.FAILED, "reported a failure inside its reply")
        return found

    def plan_search(
        self, queries: Sequence[Query], steerings: Sequence[Steering], model: str | None
    ) -> list[Exchange]:
        endpoint, exchanges = queries[0].endpoint, []
        supports, today = self.supports[endpoint.name], datetime.now(UTC).date()
        for index, query in enumerate(queries):
            search, ignored = self._supported_search(query, supports, model, today)
            sites = Sites.of(search.query)
            read = partial(self._read_reply, query, search, sites)
            steered = steer(search.query, sites, steerings[index], supports)
            if too_long_to_steer(search.query, steered, steerings[index], supports):
                ignored += (Feature.STEERING,)
            options = {**self._options(query), **(self.safe_search if query.safe else {})}
            for each in steered:
                pause()
                self._check_length(each.query, supports)
                shard = replace(
                    search, query=each.query, include=each.include, exclude=each.exclude
                )
                call = self.build(shard).with_options(options)
                request = call.path, call.body, call.query
                exchanges.append(
                    Exchange(endpoint, (index,), read, *request, search.count, ignored)
                )
        return exchanges

    def _options(self, query: Query) -> Json:
        own = self.options.split() if query.vendor == self.name else ()
        return {name: query.extras[name] for name in own if name in query.extras}

    def _supported_search(
        self, query: Query, supports: Supports, model: str | None, today: date
    ) -> tuple[Search, tuple[Feature | str, ...]]:
        """Return the search cut down to what the provider supports, and the features left out."""
        endpoint, page = query.endpoint.name, query.page or 1
        if page > supports.max_page:
            raise Unsupported(f"{self.name} has no page past {supports.max_page} of /{endpoint}")
        count = min(query.count or DEFAULT_COUNT, supports.max_count)
        search = Search(endpoint, query.text.strip(), count, page, today, model)
        search.with_pages, search.native = bool(query.read_pages), query.vendor == self.name
        gl, hl = _normalize_locale(query.country), _normalize_locale(query.language)
        if gl and supports.country:
            search.country = supports.country(gl, hl)
        if hl and supports.language:
            search.language = supports.language(gl, hl)

        unset = {name for name, value in query.extras.items() if value == ""}
        ignored: list[Feature | str] = [*query.extras.keys() - unset - self._options(query).keys()]
        if gl and not search.country:
            ignored.append(Feature.COUNTRY)
        if hl and not search.language:
            ignored.append(Feature.LANGUAGE)
        if query.dates and not apply_dates(search, query.dates, supports):
            ignored.append(Feature.DATES)
        return search, tuple(ignored)

    def _check_length(self, query: str, supports: Supports) -> None:
        # Some providers would silently truncate a long query.
        if len(query) > supports.max_query:
            limit = f"{supports.max_query} characters"
        elif not supports.takes_words(query):
            limit = f"{supports.max_words} words"
        else:
            return
        raise Unsupported(f"q is over {self.name}'s limit of {limit}", "query_too_long")

    def _read_reply(self, query: Query, search: Search, sites: Sites, data: Any) -> list[Json]:
        endpoint = query.endpoint
        read = self.read_images if self.read_images and endpoint is IMAGES else self.read
        found = read(data, search)
        assert endpoint.rows
        if sites.wanted or sites.unwanted:
            found = [row for row in found if sites.admit(row)]
        for position, row in enumerate(found, 1):
            row["position"] = position
        echo = {"q": query.text, "type": endpoint.name, "engine": self.name}
        return [{"searchParameters": echo, endpoint.rows: found, "credits": self._credits(data)}]


def _normalize_locale(locale: str | None) -> str:
    return (locale or "").strip().lower().replace("_", "-")
