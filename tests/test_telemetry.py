"""Logs, traces and metrics, from a real process."""

import grpc
import httpx2
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from tests.support.ports import free_port
from tests.support.service import Process
from tests.support.turns import DONE, send, set_wait
from workflow_copilot.testing import Step

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    async def Export(self, request, context):
        self.spans += [span for batch in request.resource_spans for scope in batch.scope_spans for span in scope.spans]
        return trace_service_pb2.ExportTraceServiceResponse()


@pytest.mark.slow
async def test_logs_traces_and_metrics_follow_a_turn_without_its_text(sqlite_url, model):
    collector, server = Collector(), grpc.aio.server()
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(collector, server)
    exporting = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"}
    await server.start()
    metrics = f"127.0.0.1:{free_port()}"
    model.play(Step(status=529), set_wait(10), DONE)
    caller = [("traceparent", f"00-{TRACE_ID}-00f067aa0ba902b7-01"), ("x-request-id", "r-1")]
    async with Process(sqlite_url, model.url, exporting, metrics_listen=metrics, model_backoff_seconds=0.01) as service:
        turn_id = (await send(service, "A private wish", metadata=caller))[0].turn_id
        page = httpx2.get(f"http://{metrics}/metrics").text
        await service.stop()
        logs = service.logs()
    await server.stop(0)

    (line,) = [line for line in logs if line.get("method") == "SendMessage"]
    assert (line["request_id"], line["turn_id"], line["trace_id"], line["code"]) == ("r-1", turn_id, TRACE_ID, "OK")
    assert [line["trace_id"] for line in logs if line["event"] == "turn stopped running"] == [TRACE_ID]

    names = {span.span_id: span.name for span in collector.spans}
    assert {span.trace_id.hex() for span in collector.spans} == {TRACE_ID}
    assert {(span.name, names.get(span.parent_span_id)) for span in collector.spans} == {
        ("workflow_copilot.v1.CopilotService/SendMessage", None),
        ("turn", "workflow_copilot.v1.CopilotService/SendMessage"),
        ("chat claude-sonnet-5-6", "turn"),
        ("execute_tool edit_workflow", "turn"),
    }
    for sample in (
        'turns_total{outcome="completed"} 1.0',
        "first_text_seconds_count 1.0",
        'model_retries_total{code="model_overloaded"} 1.0',
        'tokens_total{kind="cache_read"}',
    ):
        assert f"workflow_copilot_{sample}" in page
    assert "private" not in f"{logs}{collector.spans}{page}"
