"""The audit line: one JSON object per request."""

from typing import Any

import orjson

from gateway.core.money import to_dollars
from gateway.records.output import timestamp
from gateway.records.record import Record, Refusals


def audit_entry(record: Record) -> dict[str, Any]:
    totals = record.totals
    entry: dict[str, Any] = {
        "time": timestamp(record.time),
        "request_id": record.id,
        "client": record.client,
        "endpoint": record.endpoint,
        "policy": record.policy,
        "config_version": record.config_version,
        "status": record.status,
        "code": record.code,
        "upstream": totals.upstream,
        "attempts": totals.attempts,
        "cache": totals.cache,
        "counted": record.counted,
        "credits": totals.credits,
        "cost": to_dollars(totals.cost),
        "delivered": totals.delivered,
        "filtered": totals.filtered,
        "unresolved": totals.unresolved,
        "refused": _refusals(totals.refused),
        "duration_ms": int(record.seconds * 1e5) / 100,
        "upstream_ms": int(totals.upstream_seconds * 1e5) / 100,
    }
    if record.team:
        entry["team"] = record.team
    if totals.cut:
        entry["cut"] = totals.cut
    if totals.pages:
        entry["pages"] = totals.pages
    if totals.tokens_in or totals.tokens_out:
        entry["tokens"] = {"in": totals.tokens_in, "out": totals.tokens_out}
    if totals.by_breadcrumb:
        entry["by_breadcrumb"] = totals.by_breadcrumb
    if totals.would_refuse:
        entry["would_refuse"] = _refusals(totals.would_refuse)
        entry["would_remove"] = totals.would_remove
    if record.guarded:
        entry["guard"] = [{"kind": kind, "action": action} for kind, action in record.guarded]
    if record.query is not None:
        entry["query"] = record.query
    if record.address:
        entry["address"] = record.address
    if record.traceparent:
        entry["traceparent"] = record.traceparent
    return entry


def audit_line(record: Record) -> bytes:
    return orjson.dumps(audit_entry(record), option=orjson.OPT_APPEND_NEWLINE)


def _refusals(refusals: Refusals) -> list[dict[str, str | None]]:
    return [{"host": host, "rule": rule} for host, rule in refusals]
