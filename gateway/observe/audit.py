"""The audit line: one JSON object per request."""

from typing import Any

import orjson

from gateway.observe.output import timestamp
from gateway.observe.record import Record, Refusal

MAX_REFUSALS = 200
MAX_QUERY = 2000


def audit_entry(record: Record) -> dict[str, Any]:
    entry = {
        "time": timestamp(record.time),
        "request_id": record.id,
        "client": record.client,
        "endpoint": record.endpoint,
        "policy": record.policy,
        "config_version": record.config_version,
        "status": record.status,
        "code": record.code,
        "upstream": record.upstream,
        "attempts": record.attempts,
        "cache": record.cache,
        "credits": record.credits,
        "delivered": record.delivered,
        "filtered": record.filtered,
        "unresolved": record.unresolved,
        "refused": _refusals(record.refused),
        "duration_ms": int(record.seconds * 1e5) / 100,
        "upstream_ms": int(record.upstream_seconds * 1e5) / 100,
    }
    if record.would_refuse:
        entry["would_refuse"] = _refusals(record.would_refuse)
    if record.query is not None:
        entry["query"] = record.query[:MAX_QUERY]
    return entry


def audit_line(record: Record) -> bytes:
    return orjson.dumps(audit_entry(record), option=orjson.OPT_APPEND_NEWLINE)


def _refusals(refusals: list[Refusal]) -> list[dict[str, str | None]]:
    return [{"host": host, "rule": rule} for host, rule in refusals[:MAX_REFUSALS]]
