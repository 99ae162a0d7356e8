"""Starting the service: its settings, its ports, health and reflection."""

import asyncio
import json
import subprocess

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from tests.support.calls import collect
from tests.support.paths import ROOT
from tests.support.service import COMMAND, environment
from tests.support.turns import send
from workflow_copilot.cli.connect import connect
from workflow_copilot.server.app import serve
from workflow_copilot.settings import Settings, SettingsError, flag
from workflow_copilot.testing import Step
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest


@pytest.mark.slow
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
    result = subprocess.run(
        [*COMMAND, "serve", *arguments], env=environment(**variables), capture_output=True, text=True
    )
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and names in line and "hunter2" not in line


@pytest.mark.slow
def test_it_warns_of_a_misspelt_variable_and_a_missing_browser_but_not_of_others_variables(sqlite_url):
    names = ["MAX_RETRYS", "CHROMIUM", "SERVER", "API_KEY", "ACTOR", "CLIENT_CERT", "SERVICE_HOST", "PORT"]
    variables = environment(**{f"WORKFLOW_COPILOT_{name}": "/nowhere" for name in names})
    command = [*COMMAND, "serve", "--listen", "127.0.0.1:0", "--database", sqlite_url]
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as process:
        first = json.loads(process.stderr.readline())
        process.terminate()
        logged = [json.loads(line) for line in process.stderr]
    assert first["event"] == "serving"
    assert [(line["event"], line.get("did_you_mean")) for line in logged if line["level"] == "warning"] == [
        ("unknown variable", "WORKFLOW_COPILOT_MAX_RETRIES"),
        ("pages cannot be replayed", None),
    ]


async def test_a_port_in_use_is_refused(start):
    with pytest.raises(Exception, match="cannot listen"):
        await start(listen=(await start()).address)


def test_every_setting_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in Settings.model_fields if f"`{flag(name)}`" not in page] == []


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


async def test_a_quiet_stream_outlives_the_connections_age(start, model):
    service = await start(max_connection_age_seconds=0.3, keepalive_seconds=0.2)
    model.play(Step(text="Done.", delay=1.5))
    assert (await send(service))[-1].completed.message == "Done."


@pytest.mark.slow
async def test_a_second_serve_on_one_file_is_refused_and_other_commands_are_not(start, sqlite_url, tmp_path):
    first = await start()
    (tmp_path / "link").symlink_to(sqlite_url.removeprefix("sqlite:///"))
    for url in (sqlite_url, f"sqlite:///{tmp_path / 'link'}"):
        with pytest.raises(SettingsError, match="another `serve` is already using"):
            async with serve(Settings(database=url, listen="127.0.0.1:0")):
                pass

    async with connect(None, sqlite_url) as client:
        await client.workflows.ListWorkflows(ListWorkflowsRequest())
    keys = await asyncio.create_subprocess_exec(*COMMAND, "keys", "list", "--database", sqlite_url, env=environment())
    assert await keys.wait() == 0

    await first.stop()
    async with connect(None, sqlite_url):
        assert await (await start()).health()
