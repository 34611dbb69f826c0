"""A request is stored as one line of JSON: its audit entry, and then its steps.

The order of the fields here is the stored format. New ones go last, with a default.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from gateway.core.endpoints import Json
from gateway.core.money import to_dollars
from gateway.policy.decisions import Decisions, fates
from gateway.policy.hosts import ORDINARY_LINK
from gateway.policy.verdict import Verdict
from gateway.steps import Step

MAX_ROWS = 10_000
"""The most rows stored for one request. The rest are only counted."""
_MAX_LINK = 2048
_MOVES = {-1: "up", 1: "down"}


class Row(Struct, array_like=True, omit_defaults=True, gc=False):
    host: str | None
    """The host that the verdict is about."""
    allowed: bool
    rule: str
    rank: int = 0
    via: str | None = None
    """The link's own host where the link stands for another page, or was refused for one."""
    link: str | None = None


class StoredStep(Struct, array_like=True):
    endpoint: str
    with_search: bool
    narrowed: bool
    outcome: str | None
    attempts: list[tuple[str, str, float, float, int]]
    """Upstream, outcome, milliseconds, credits and cost."""
    searches: list[tuple[int, list[Row]]]
    """For each search or page: how many rows were delivered, and all its rows."""
    would_remove: list[tuple[str | None, str]]
    omitted: int


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(tuple[dict[str, Any], list[StoredStep]]).decode


def stored_steps(steps: Sequence[Step], hosts: set[str | None], *, links: bool) -> list[StoredStep]:
    """Convert steps to their stored form, and add every host that they name to `hosts`."""
    stored, room = [], MAX_ROWS
    for step in steps:
        searches, omitted = [], 0
        for decisions in step.decisions:
            rows = _stored_rows(decisions, room, hosts, links)
            searches.append((decisions.delivered, rows))
            room, omitted = room - len(rows), omitted + len(decisions.rows) - len(rows)
        attempts = [
            (each.upstream, each.outcome, int(each.seconds * 1e4) / 10, each.credits, each.cost)
            for each in step.attempts
        ]
        reported = [(each.host, each.reason) for each in step.would_remove[:MAX_ROWS]]
        head = step.endpoint.name, step.with_search, step.narrowed, step.outcome
        stored.append(StoredStep(*head, attempts, searches, reported, omitted))
    return stored


def _stored_rows(decisions: Decisions, room: int, hosts: set[str | None], links: bool) -> list[Row]:
    rows = []
    for link, _, verdict in decisions.rows[:room]:
        row = Row(host := verdict.host, verdict.allowed, verdict.reason, verdict.rank)
        hosts.add(host)
        if verdict.on_wrapper:
            row.via = host
        if type(link) is str:
            # This runs on the loop, so only the plainest links are parsed, and most need not be.
            may_differ = not (host and link.startswith(host, 8))
            parsed = may_differ and ORDINARY_LINK.fullmatch(link[:_MAX_LINK])
            if parsed and parsed[1] != host:
                row.via = parsed[1]
                hosts.add(parsed[1])
            if links and len(link) <= _MAX_LINK:
                row.link = link
        rows.append(row)
    return rows


def to_line(audit_line: bytes, steps: list[StoredStep]) -> bytes:
    return b"[%b,%b]\n" % (audit_line[:-1], _encode(steps))


def from_line(line: bytes) -> Json:
    """Decode a stored line into its audit entry, with `steps` expanded to named fields."""
    entry, steps = _decode(line)
    return entry | {"steps": [_expanded(step) for step in steps]}


def outcomes_of(code: str | None, filtered: bool, reported: bool) -> list[str]:
    """List the outcome words by which a request can be found."""
    words = ["failed", code] if code else ["ok"]
    if filtered:
        words.append("filtered")
    if reported:
        words.append("reported")
    return words


def hosts_in(entry: Json) -> Iterator[str]:
    rows = (row for step in entry["steps"] for row in step["rows"])
    for item in (*entry["refused"], *entry.get("would_refuse", ()), *entry.get("pages", ()), *rows):
        yield from filter(None, (item["host"], item.get("via")))


def _expanded(step: StoredStep) -> Json:
    attempts = [
        {
            "upstream": name,
            "outcome": outcome,
            "ms": ms,
            "credits": credits,
            "cost": to_dollars(cost),
        }
        for name, outcome, ms, credits, cost in step.attempts
    ]
    rows = []
    for delivered, stored in step.searches:
        verdicts = (Verdict(row.allowed, row.rule) for row in stored)
        for row, fate in zip(stored, fates(verdicts, delivered), strict=True):
            more = {"moved": _MOVES.get(row.rank), "via": row.via, "link": row.link}
            shown = {"host": row.host, "verdict": fate.name.lower(), "rule": row.rule}
            rows.append(shown | {name: value for name, value in more.items() if value})
    optional = {
        "outcome": step.outcome,
        "would_remove": [{"host": host, "rule": rule} for host, rule in step.would_remove],
        "rows_omitted": step.omitted,
    }
    present = {name: value for name, value in optional.items() if value}
    return {"endpoint": step.endpoint, "attempts": attempts, "rows": rows} | present
