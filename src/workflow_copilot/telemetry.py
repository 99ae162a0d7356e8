"""Sets up logs, traces and metrics. Users' text reaches them only through `log_content`."""

import logging
import os
import secrets
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from prometheus_client import Counter, Gauge, Histogram

# If structlog finds rich, it imports most of it for coloured tracebacks, which JSON logs do not have. That would take
# a twentieth of a command's time, so rich is marked as absent meanwhile.
_is_rich_hidden = sys.modules.setdefault("rich", None) is None  # type: ignore[arg-type]
try:
    import structlog
    from structlog.typing import EventDict, FilteringBoundLogger
finally:
    if _is_rich_hidden:
        del sys.modules["rich"]

log: FilteringBoundLogger = structlog.get_logger()
_tracer = trace.get_tracer("workflow_copilot")
_propagator = TraceContextTextMapPropagator()
_show_content = False

CALLS = Counter("workflow_copilot_calls", "Finished RPCs", ["method", "code"])
REFUSALS = Counter("workflow_copilot_refusals", "RPCs that the service ended with an error", ["reason"])
TURNS = Counter("workflow_copilot_turns", "Times that a turn ended or paused", ["outcome"])
RUNNING_TURNS = Gauge("workflow_copilot_running_turns", "Turns that this replica is running")
FIRST_TEXT = Histogram(
    "workflow_copilot_first_text_seconds",
    "Time from a turn's start to its first text",
    buckets=(0.25, 0.5, 1, 2, 4, 8, 15, 30, 60),
)
TOKENS = Counter("workflow_copilot_tokens", "Tokens used: input, output, cache_read, cache_write", ["kind"])
MODEL_RETRIES = Counter("workflow_copilot_model_retries", "Model calls that were made again", ["code"])
PAUSES = Counter("workflow_copilot_pauses", "Turns that paused for the user", ["reason"])
TAKEOVERS = Counter("workflow_copilot_takeovers", "Turns taken over from another replica")
CALLS_SAVED = Counter("workflow_copilot_model_calls_saved", "Runs explained by rule, with no model call", ["rule"])
SYNCED_RUNS = Counter("workflow_copilot_synced_runs", "Runs that sync stored or passed_over", ["outcome"])
LOOP_ROUNDS = Counter("workflow_copilot_loop_rounds", "Background rounds: ok, outage, failed", ["loop", "outcome"])
SYNC_LAG = Gauge("workflow_copilot_sync_lag_seconds", "Time since the last whole sync began", ["organization"])


def configure_logs(level: str, show_content: bool = False) -> None:
    """Write one JSON object a line to standard error, for our logs and for our libraries'."""
    global _show_content
    _show_content = show_content
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _describe_exception,
    ]
    structlog.configure(
        processors=[*shared, structlog.processors.JSONRenderer()],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda: structlog.WriteLogger(sys.stderr),
    )
    handler = logging.StreamHandler()
    formatter = structlog.stdlib.ProcessorFormatter
    handler.setFormatter(formatter(structlog.processors.JSONRenderer(), foreign_pre_chain=shared))
    # Below WARNING, libraries log request bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)


def _describe_exception(_logger: object, _name: str, event: EventDict) -> EventDict:
    """A structlog processor that logs an exception's type and stack, and its message only with --log-content."""
    info = event.pop("exc_info", None)
    error = sys.exception() if info is True else info[1] if isinstance(info, tuple) else info
    if isinstance(error, BaseException):
        frames = traceback.extract_tb(error.__traceback__)
        event["exception"] = type(error).__name__
        event["stack"] = [f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames]
        if _show_content:
            event["exception_message"] = str(error)
    return event


def log_content(name: str, content: object) -> None:
    """Log and trace a prompt, message or workflow, but only if --log-content is on."""
    if _show_content:
        log.info(name, content=content)
        trace.get_current_span().add_event(name, {"content": str(content)})


def new_reference() -> str:
    """Return a new id for an error, which a user can quote and an operator can find in the log."""
    return secrets.token_hex(6)


def configure_traces() -> None:
    """Export spans over OTLP/gRPC when OpenTelemetry's own variables name a collector."""
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = os.environ.get("OTEL_SERVICE_NAME", "workflow-copilot")
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


@contextmanager
def span(
    name: str,
    attributes: Mapping[str, str | int] | None = None,
    *,
    parent: Mapping[str, str] | None = None,
    kind: trace.SpanKind = trace.SpanKind.INTERNAL,
) -> Iterator[trace.Span]:
    """Open a trace span under the current one, or under the one that the W3C headers in `parent` name."""
    context: Context | None = None if parent is None else _propagator.extract(parent)
    with _tracer.start_as_current_span(
        name, context, kind, attributes, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except Exception as error:
            current.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise


def trace_headers() -> dict[str, str]:
    """Return the current span as W3C headers, so that another service or replica can continue the trace."""
    headers: dict[str, str] = {}
    _propagator.inject(headers)
    return headers


def bind_log_ids(**ids: str) -> None:
    """Put these ids, and the current trace's id, on every later log line of this task."""
    context = trace.get_current_span().get_span_context()
    if context.is_valid:
        ids["trace_id"] = trace.format_trace_id(context.trace_id)
    structlog.contextvars.bind_contextvars(**ids)
