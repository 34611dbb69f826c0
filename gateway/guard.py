"""Putting everything that would leave through the query guard."""

import re
from collections.abc import Iterator, Sequence
from copy import replace
from functools import partial
from typing import Any

from gateway.config.keys import digest
from gateway.config.snapshot import Snapshot
from gateway.core.errors import GatewayError
from gateway.core.turns import in_turns, pause
from gateway.policy.guard import Action, Detector, findings_in, redacted
from gateway.policy.sensitive import Span
from gateway.query import PageQuery, Query
from gateway.request import Request

MIN_KEY = 12
"""A shorter key could be an ordinary word."""
# A client's key may be known only by its hash, so each word that could be one is hashed.
_WORD, _TOKEN = (re.compile(rf"{chars}{{{MIN_KEY},}}+", re.ASCII) for chars in ("[!-~]", r"[\w-]"))


class QueryGuard:
    """Applies one request's guard. Its methods raise a 403 for what is blocked."""

    def __init__(self, request: Request) -> None:
        self._request = request
        own_keys = Detector(partial(_own_keys, request.snapshot, request.key), Action.REDACT)
        self._detectors = (*request.client.policy.guard, own_keys)
        self._redactions = 0

    async def queries(self, queries: Sequence[Query]) -> list[Query]:
        return await in_turns(
            lambda: [self._query(each) for each in queries], len(self._request.body)
        )

    async def pages(self, queries: Sequence[PageQuery]) -> list[PageQuery]:
        return await in_turns(
            lambda: [self._page(each) for each in queries], len(self._request.body)
        )

    def text(self, text: str, *, whole: bool = False) -> str:
        """Return the text, redacted. A `whole` one, such as a URL, is blocked in place of that."""
        pause()
        if not (findings := findings_in(text, self._detectors)):
            return text
        for finding in findings:
            kind, action = finding.kind, finding.action
            # What is only reported leaves, and an upstream may echo it.
            self._request.private |= action is Action.REPORT
            taken = Action.BLOCK if whole and action is Action.REDACT else action
            self._request.guarded[kind, taken.name.lower()] = None
            if taken is Action.BLOCK:
                message = f"the request holds something that may not leave ({kind}); remove it"
                raise GatewayError(403, "query_refused", message)
        findings = [each for each in findings if each.action is Action.REDACT]
        self._redactions += len({each.start for each in findings})
        return redacted(text, findings)

    def masked(self, text: str, least: Action = Action.REPORT) -> str:
        """Redact without ever refusing, for logs and for pages on their way to a model."""
        found = findings_in(text, self._detectors)
        return redacted(text, [each for each in found if each.action >= least])

    def _query(self, query: Query) -> Query:
        before = self._redactions
        text = self.text(query.text)
        extras = self._value(dict(query.extras)) if query.extras else query.extras
        for field in (query.url, query.country, query.language, query.dates and query.dates.tbs):
            if field:
                self.text(field, whole=True)
        if narrowing := query.narrowing:
            self.text(" ".join(narrowing.include.hosts() + narrowing.exclude.hosts()), whole=True)
        if count := self._redactions - before:
            return replace(query, text=text, extras=extras, redacted=count)
        return query

    def _page(self, query: PageQuery) -> PageQuery:
        self.text(query.url, whole=True)
        return replace(query, extras=self._value(dict(query.extras)))

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(name, whole=True): self._value(each) for name, each in value.items()}
        if isinstance(value, list):
            return [self._value(each) for each in value]
        if isinstance(value, int):
            self.text(str(value), whole=True)
        return self.text(value) if isinstance(value, str) else value


def _own_keys(snapshot: Snapshot, callers_key: str, text: str) -> Iterator[Span]:
    for key in (*snapshot.own_keys, callers_key):
        start = text.find(key) if len(key) >= MIN_KEY else -1
        while start >= 0:
            yield start, start + len(key), "gateway_key"
            start = text.find(key, start + len(key))
    for word in _WORD.finditer(text):
        for token in {word[0], *_TOKEN.findall(word[0])}:
            if (hashed := digest(token)) in snapshot.clients or hashed == snapshot.admin_digest:
                for found in re.finditer(re.escape(token), word[0]):
                    yield word.start() + found.start(), word.start() + found.end(), "gateway_key"
