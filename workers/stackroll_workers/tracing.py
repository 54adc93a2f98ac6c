"""OpenTelemetry spans. Unless the OTEL_* variables ask for them, the library is not even imported.

Work passes through the store and the broker, so a span's parent is always given, as a W3C `traceparent`.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal

import structlog

if TYPE_CHECKING:
    from opentelemetry import trace

log = structlog.get_logger()

Kind = Literal["INTERNAL", "SERVER", "CLIENT", "CONSUMER"]
Attributes = Mapping[str, str | int]

_export_seconds: float | None = None


@dataclass(slots=True)
class Span:
    traceparent: str | None
    """For its children. With tracing off it is the parent's, so that a trace passes through."""
    error: str | None = None
    """Set it if the work failed. It must hold no secret."""


def be_brief() -> None:
    """For a command, before its first span. Nobody should wait out the retries to a dead collector."""
    global _export_seconds
    if not any(os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("TIMEOUT", "TRACES_TIMEOUT")):
        _export_seconds = 0.75  # Less than the pause before the first retry.


def enabled() -> bool:
    return _tracer() is not None


@contextmanager
def span(name: str, parent: str | None, attributes: Attributes, kind: Kind = "INTERNAL") -> Iterator[Span]:
    if not enabled():
        yield Span(parent)
        return
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    started, carrier = _start(name, parent, attributes, kind, None), dict[str, str]()
    TraceContextTextMapPropagator().inject(carrier, trace.set_span_in_context(started))
    this = Span(carrier["traceparent"])
    try:
        # Current, for the sake of a plug-in's own spans. An exception's text could quote a secret.
        with trace.use_span(started, record_exception=False, set_status_on_exception=False):
            yield this
    except Exception as error:
        this.error = this.error or type(error).__name__
        raise
    finally:
        _end(started, this.error, None)


def record(
    name: str, parent: str | None, attributes: Attributes, times: tuple[float, float], error: str | None
) -> None:
    """A span that is over. The process in which it began may be long gone."""
    start, end = (int(seconds * 1e9) for seconds in times)
    _end(_start(name, parent, attributes, "INTERNAL", start), error, end)


def _start(name: str, parent: str | None, attributes: Attributes, kind: Kind, at: int | None) -> "trace.Span":
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    tracer = _tracer()
    assert tracer
    context = TraceContextTextMapPropagator().extract({"traceparent": parent} if parent else {})
    named = {f"stackroll.{key}": value for key, value in attributes.items()}
    return tracer.start_span(name, context, trace.SpanKind[kind], named, start_time=at)


def _end(started: "trace.Span", error: str | None, at: int | None) -> None:
    from opentelemetry import trace

    if error is not None:
        started.set_status(trace.StatusCode.ERROR, error)
    started.end(at)


def _is_asked_for() -> bool:
    def setting(name: str) -> str:
        return os.environ.get(f"OTEL_{name}", "").strip().lower()

    if setting("SDK_DISABLED") == "true":
        return False
    if exporters := setting("TRACES_EXPORTER"):
        return "otlp" in exporters.split(",")
    return bool(setting("EXPORTER_OTLP_TRACES_ENDPOINT") or setting("EXPORTER_OTLP_ENDPOINT"))


@cache
def _tracer() -> "trace.Tracer | None":
    if not _is_asked_for():
        return None
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:  # The variables may be set for every program on the machine.
        log.warning("OTEL_* asks for traces, which need the extra: pip install 'stackroll[tracing]'")
        return None
    resource = Resource.create({"service.name": "stackroll"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource)  # It sends what is left when the process exits.
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=_export_seconds)))
    return provider.get_tracer("stackroll")
