"""What an operator sees: start-up, health, reflection, logs, traces and metrics."""

import re
import subprocess

import grpc
import httpx2
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from tests.support.calls import collect, refused
from tests.support.paths import ROOT
from tests.support.ports import free_port
from tests.support.service import COMMAND, Process, environment
from tests.support.turns import DONE, send, set_wait
from workflow_copilot.server import statuses
from workflow_copilot.settings import Settings, flag
from workflow_copilot.testing import Step
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


def command(*arguments, **variables):
    return subprocess.run([*COMMAND, *arguments], env=environment(**variables), capture_output=True, text=True)


@pytest.mark.parametrize(
    ("arguments", "variables", "names"),
    [
        (["--listen", "nowhere"], {}, "--listen"),
        ([], {"WORKFLOW_COPILOT_MAX_RETRIES": "many"}, "WORKFLOW_COPILOT_MAX_RETRIES"),
        (["--tls-cert", __file__], {}, "--tls-key"),
        (["--database", "mysql://user:hunter2@127.0.0.1/db"], {}, "sqlite:///PATH"),
        (["--database", "postgresql://user:hunter2@127.0.0.1:9/db"], {}, "cannot connect to PostgreSQL"),
        (["--database", f"sqlite:///{__file__}/db"], {}, "cannot open the database"),
    ],
)
def test_a_wrong_setting_stops_start_up_with_one_line(arguments, variables, names):
    result = command("serve", *arguments, **variables)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and names in line and "hunter2" not in line


async def test_a_port_in_use_is_refused(start):
    with pytest.raises(Exception, match="cannot listen"):
        await start(listen=(await start()).address)


async def test_keys_and_organizations_from_the_command_line(service, sqlite_url):
    database = ("--database", sqlite_url)
    printed = command("keys", "create", "--organization", "acme", "--name", "ci", *database).stdout
    assert re.fullmatch(r"wck_\w+\n", printed)
    key = [("x-api-key", printed.strip())]
    await service.workflows.ListWorkflows(ListWorkflowsRequest(), metadata=key)

    options = ("--max-concurrent-turns", "0", "--skyvern-url", "http://127.0.0.1:9")
    variables = {"SKYVERN_API_KEY": "hunter2", "WORKFLOW_COPILOT_ENCRYPTION_KEY": "e" * 32}
    shown = command("organizations", "set", "acme", *options, *database, **variables).stdout
    assert "127.0.0.1:9" in shown and "hunter2" not in shown
    with refused("RESOURCE_EXHAUSTED", "TOO_MANY_TURNS"):
        await send(service, "/help", metadata=key)
    command("organizations", "unset", "acme", "max-concurrent-turns", *database)
    await send(service, "/help", metadata=key)

    key_id, *rest = command("keys", "list", *database).stdout.split()
    assert (rest[:2], rest[3:]) == (["acme", "full"], ["active", "ci"])
    assert command("keys", "revoke", key_id, *database).returncode == 0
    with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
        await service.workflows.ListWorkflows(ListWorkflowsRequest(), metadata=key)


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
async def test_reflection_lists_healthy_services_and_keeps_comments(service, version):
    ask = service.channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
        ServerReflectionRequest.SerializeToString,
        ServerReflectionResponse.FromString,
    )
    symbol = ServerReflectionRequest(file_containing_symbol="workflow_copilot.v1.CopilotService")
    listed, described = await collect(ask(iter([ServerReflectionRequest(list_services=""), symbol])))
    ours = [entry.name for entry in listed.list_services_response.service if entry.name.startswith("workflow_copilot")]
    assert [await service.health(name) for name in [*ours, "liveness", "readiness"]] == [True] * 9
    file = FileDescriptorProto.FromString(described.file_descriptor_response.file_descriptor_proto[0])
    assert any("starts a turn" in place.leading_comments for place in file.source_code_info.location)


async def test_bytes_that_are_no_request_are_named(service):
    with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
        await service.channel.unary_unary("/workflow_copilot.v1.WorkflowService/CreateWorkflow")(b"\x0a\x02\xff\xfe")


def test_every_reason_has_the_status_that_its_comment_documents():
    proto = (ROOT / "protos/workflow_copilot/v1/errors.proto").read_text()
    documented = {
        reason: code for code, reason in re.findall(r"  // ([A-Z_]+)[:,].*\n(?:  //.*\n)*  ERROR_REASON_(\w+)", proto)
    }
    assert documented == {reason: code.name for reason, code in statuses.CODES.items()}
    assert len(documented) == len(ErrorReason.keys()) - 1


def test_every_setting_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in Settings.model_fields if f"`{flag(name)}`" not in page] == []


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    async def Export(self, request, context):
        self.spans += [span for batch in request.resource_spans for scope in batch.scope_spans for span in scope.spans]
        return trace_service_pb2.ExportTraceServiceResponse()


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


async def test_a_quiet_stream_outlives_the_connections_age(start, model):
    service = await start(max_connection_age_seconds=0.3, keepalive_seconds=0.2)
    model.play(Step(text="Done.", delay=1.5))
    assert (await send(service))[-1].completed.message == "Done."


def test_a_command_can_call_its_own_service_after_a_key_was_created(sqlite_url, tmp_path):
    command("keys", "create", "--organization", "acme", "--database", sqlite_url)
    (tmp_path / "run.json").write_text('{"status": "RUN_STATUS_CANCELLED"}')
    assert command("explain", str(tmp_path / "run.json"), "--database", sqlite_url).returncode == 0


def test_a_mistyped_database_or_organization_is_not_created(sqlite_url, tmp_path):
    assert "there is no database" in command("keys", "list", "--database", sqlite_url).stderr
    assert not list(tmp_path.glob("*.sqlite3"))
    command("organizations", "set", "acme", "--database", sqlite_url)
    assert "no organization" in command("organizations", "unset", "acmee", "model", "--database", sqlite_url).stderr
