"""The audit line: one JSON object per request."""

from typing import Any

import orjson
from msgspec import structs

from gateway.core.money import to_dollars
from gateway.records.output import timestamp
from gateway.request import Request
from gateway.steps import Refusals


def audit_entry(request: Request) -> dict[str, Any]:
    totals = request.summary
    entry: dict[str, Any] = {
        "time": timestamp(request.time),
        "request_id": request.id,
        "client": request.client.name or None,
        "endpoint": request.endpoint,
        "policy": request.client.policy.name or None,
        "config_version": request.snapshot.version,
        "status": request.status,
        "code": request.code,
        "upstream": totals.upstream,
        "attempts": totals.attempts,
        "cache": totals.cache,
        "counted": request.counted,
        "credits": totals.credits,
        "cost": to_dollars(totals.cost),
        "delivered": totals.delivered,
        "filtered": totals.filtered,
        "unresolved": totals.unresolved,
        "refused": _refusals(totals.refused),
        "duration_ms": int(request.seconds * 1e5) / 100,
        "upstream_ms": int(totals.upstream_seconds * 1e5) / 100,
    }
    if team := request.client.team:
        entry["team"] = team.name
    if totals.cut:
        entry["cut"] = totals.cut
    if totals.pages:
        entry["pages"] = [structs.asdict(page) for page in totals.pages]
    if totals.tokens_in or totals.tokens_out:
        entry["tokens"] = {"in": totals.tokens_in, "out": totals.tokens_out}
    if totals.by_breadcrumb:
        entry["by_breadcrumb"] = totals.by_breadcrumb
    if totals.would_refuse:
        entry["would_refuse"] = _refusals(totals.would_refuse)
        entry["would_remove"] = totals.would_remove
    if request.guarded:
        entry["guard"] = [{"kind": kind, "action": action} for kind, action in request.guarded]
    if request.logged_query is not None:
        entry["query"] = request.logged_query
    if request.address:
        entry["address"] = request.address
    if request.traceparent:
        entry["traceparent"] = request.traceparent
    return entry


def audit_line(request: Request) -> bytes:
    return orjson.dumps(audit_entry(request), option=orjson.OPT_APPEND_NEWLINE)


def _refusals(refusals: Refusals) -> list[dict[str, str | None]]:
    return [{"host": host, "rule": rule} for host, rule in refusals]
