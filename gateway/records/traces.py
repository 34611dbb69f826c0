"""OpenTelemetry spans, made from a finished request. It needs the otel extra."""

import os
import time
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway import __version__
from gateway.core.endpoints import ANSWER, Json
from gateway.core.money import to_dollars
from gateway.records.audit import audit_entry
from gateway.request import Request
from gateway.steps import Step

_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


class Traces:
    def __init__(self) -> None:
        """Start the exporters, or raise LookupError for one that is not installed."""
        resource = Resource.create()
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: "serpgate"}))
        # Libraries would add spans that quote their arguments to the global provider.
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        for name in (os.environ.get("OTEL_TRACES_EXPORTER") or "otlp").split(","):
            self._provider.add_span_processor(BatchSpanProcessor(_exporter(name.strip())))
        self._tracer = self._provider.get_tracer("serpgate", __version__)

    def close(self) -> None:
        self._provider.shutdown()

    def add(self, request: Request) -> None:
        parent = TraceContextTextMapPropagator().extract(
            {"traceparent": request.traceparent} if request.traceparent else {}, Context()
        )
        fields = {k: v for k, v in audit_entry(request).items() if not isinstance(v, list | dict)}
        times, error = (request.time, request.seconds), request.code
        inside = self._span(request.endpoint, SpanKind.SERVER, parent, times, fields, error)
        if trace.get_current_span(inside).get_span_context().trace_flags.sampled:
            for step in request.steps:
                self._step(step, inside)

    def _step(self, step: Step, parent: Context) -> None:
        epoch = time.time() - time.monotonic()
        if step.outcome:
            times = epoch + step.began, max(step.ended - step.began, 0)
            fields: Json = {"by": step.upstream}
            parent = self._span("read", SpanKind.INTERNAL, parent, times, fields, step.outcome)
        for each in step.attempts:
            name, times = f"call {each.upstream}", (epoch + each.began, each.seconds)
            fields = {"credits": each.credits, "cost": to_dollars(each.cost)}
            if step.endpoint is ANSWER:
                fields |= {"tokens_in": step.tokens[0], "tokens_out": step.tokens[1]}
            self._span(name, SpanKind.CLIENT, parent, times, fields, each.outcome)

    def _span(
        self,
        name: str,
        kind: SpanKind,
        parent: Context,
        times: tuple[float, float],
        fields: Json,
        outcome: str | None,
    ) -> Context:
        attributes = {f"serpgate.{k}": v for k, v in fields.items() if v is not None}
        began = int(times[0] * 1e9)
        span = self._tracer.start_span(name, parent, kind, attributes, start_time=began)
        if outcome not in (None, "ok"):
            span.set_status(StatusCode.ERROR, outcome)
        span.end(began + int(times[1] * 1e9))
        return trace.set_span_in_context(span, parent)


def _exporter(name: str) -> Any:
    if name == "otlp":
        variables = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
        protocol = next(filter(None, map(os.environ.get, variables)), "http/protobuf")
        name = _OTLP.get(protocol, protocol)
    return entry_points(group="opentelemetry_traces_exporter")[name].load()()
