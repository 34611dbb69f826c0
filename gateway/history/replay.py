"""Work out what a draft policy would have done to stored rows, with the real judge and no I/O."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache

import msgspec
from msgspec import Struct

from gateway.core.endpoints import GOVERNED, Json
from gateway.history.entry import Row, StoredStep
from gateway.policy.policy import EndpointPolicy, Policy
from gateway.policy.verdict import INWARD, MALFORMED, NO_SOURCE, OPAQUE, UNSOURCED
from gateway.policy.wrappers import may_wrap

CHANGES = REFUSED, ALLOWED, UNDECIDED = "newly_refused", "newly_allowed", "undecided"
MAX_NAMES = 1000


class _Head(Struct):
    client: str | None
    policy: str | None


_decode = msgspec.json.Decoder(tuple[_Head, list[StoredStep]]).decode


class Replay:
    def __init__(self, draft_of: Callable[[str], Policy | None]) -> None:
        """`draft_of` gives what would replace a policy, or None to leave its requests out."""
        self._draft_of = draft_of
        self._judges: dict[tuple[str, str], _Judge] = {}
        self._requests = self._rows = 0
        self._by_host: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._by_client: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, lines: Iterable[bytes]) -> None:
        for head, steps in map(_decode, lines):
            if head.policy and head.client and steps and self._draft_of(head.policy):
                self._requests += 1
                for step in steps:
                    self._step(head.policy, head.client, step)

    def report(self) -> Json:
        totals = {change: self._by_client[change].total() for change in CHANGES}
        return {"requests": self._requests, "rows": self._rows, **totals} | {
            "by_host": _ranked(self._by_host),
            "by_client": _ranked(self._by_client),
        }

    def _step(self, policy: str, client: str, step: StoredStep) -> None:
        if step.with_search:
            return
        if (judge := self._judges.get(key := (policy, step.endpoint))) is None:
            draft = self._draft_of(policy)
            assert draft
            # A draft in report mode is shown as it would be once enforced.
            applied = (draft.reported or draft.enforced)[GOVERNED[step.endpoint]]
            judge = self._judges[key] = _Judge(applied, GOVERNED[step.endpoint].fetches_url)
        for _, rows in step.searches:
            self._rows += len(rows)
            for row in rows:
                if (allowed := judge.allows(row)) is row.allowed:
                    continue
                # The caller's own sources are not stored, and may have refused it too.
                known = allowed is False or (allowed and not step.narrowed)
                change = UNDECIDED if not known else ALLOWED if allowed else REFUSED
                self._by_host[change][row.host or row.via or "(none)"] += 1
                self._by_client[change][client] += 1
        if step.omitted:
            self._rows += step.omitted
            self._by_client[UNDECIDED][client] += step.omitted


class _Judge:
    def __init__(self, policy: EndpointPolicy, fetches: bool) -> None:
        self._policy = policy
        self._link = policy.pages.to_fetch if fetches else policy.pages.link
        self._host = lru_cache(maxsize=100_000)(self._allows_host)

    def allows(self, row: Row) -> bool | None:
        """Judge a row. Return None if the verdict depends on something that was not stored."""
        policy = self._policy
        if not policy.permitted or row.rule == INWARD:
            return False
        if not policy.restricted:
            return True
        if row.link and (verdict := self._link(row.link)) is not OPAQUE:
            # A row that was refused for its image may still be, whatever its link gets.
            for_its_link = row.allowed or row.via is None or may_wrap(row.via)
            if for_its_link or not verdict.allowed:
                return verdict.allowed
        if row.via:
            return self._allows_indirect(row.host, row.via, row.allowed)
        if row.host:
            return self._host(row.host)
        if row.rule in (NO_SOURCE.reason, UNSOURCED.reason):
            return not policy.needs_source
        return False if row.rule == MALFORMED.reason else None

    def _allows_indirect(self, host: str | None, via: str, was_allowed: bool) -> bool | None:
        """Judge a row whose verdict was about another page: an archive's target, or an image."""
        pages = self._policy.pages
        if host is None:
            return None if was_allowed else False
        if pages.denies_every_page(host) or pages.denies_every_page(via):
            return False
        if host == via:
            return None
        if was_allowed and self._host(host) is False:
            return False
        return (self._host(host) and self._host(via)) or None

    def _allows_host(self, host: str) -> bool | None:
        pages = self._policy.pages
        if verdict := pages.host(host):
            return verdict.allowed
        return False if pages.denies_every_page(host) else None


def _ranked(counts: dict[str, Counter[str]]) -> list[Json]:
    names = {name for each in counts.values() for name, _ in each.most_common(MAX_NAMES)}
    rows = [{"name": name} | {each: counts[each][name] for each in CHANGES} for name in names]
    return sorted(rows, key=lambda row: (-sum(row[each] for each in CHANGES), row["name"]))
