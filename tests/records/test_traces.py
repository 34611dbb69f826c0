"""Spans, as a real OTLP exporter sends them."""

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.model import answer_table, says
from tests.support.upstream import Answer
from tests.support.web import Web, html

TRACE, PARENT = "a" * 32, "b" * 16


@pytest.mark.parametrize("log_queries", ["false", "true"])
async def test_an_answer_is_one_tree_of_spans(site, spawn, upstream, new_upstream, log_queries):
    web, model, collector = Web(await new_upstream()), await new_upstream(), await new_upstream()
    web["ok/a"] = html()
    upstream.returns(web.url("ok/a"))
    model.answers(says("In forests [1]."))
    collector.answers(Answer(b""))
    reader = web.reader("obey_robots = false")
    site.configure(answer_table(model), reader=reader, server=f"log_queries = {log_queries}")
    gateway = await spawn(env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url})
    await gateway.post(
        "/answer", {"q": "private foxes"}, headers={"traceparent": f"00-{TRACE}-{PARENT}-01"}
    )
    await gateway.stop()

    sent = b"".join(seen.body for seen in collector.seen)
    resources = ExportTraceServiceRequest.FromString(sent).resource_spans
    spans = [span for each in resources for scope in each.scope_spans for span in scope.spans]
    names = {span.span_id.hex(): span.name for span in spans} | {PARENT: "caller"}
    assert {span.name: names[span.parent_span_id.hex()] for span in spans} == {
        "answer": "caller",
        "call main": "answer",
        "read": "answer",
        "call reader": "read",
        "call model": "answer",
    }
    assert {span.trace_id.hex() for span in spans} == {TRACE}
    assert all(span.start_time_unix_nano < span.end_time_unix_nano for span in spans)
    assert (b"private foxes" in sent) == (log_queries == "true")


@pytest.mark.parametrize("given", [f"00-{'0' * 32}-{PARENT}-01", f"00-{TRACE}-{PARENT}-01 secret"])
async def test_a_malformed_traceparent_is_not_logged(gateway, given):
    await gateway.search(headers={"traceparent": given})
    assert not hasattr(gateway.last, "traceparent")
