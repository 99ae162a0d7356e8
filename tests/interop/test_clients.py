"""The Go and TypeScript examples, built from a clean copy and run against the real service."""

import asyncio
import re
import shutil
import sys
from subprocess import PIPE

import pytest

from tests.support.paths import ROOT
from tests.support.programs import example_script, require, run, run_beside
from tests.support.relay import Relay
from tests.support.service import environment
from tests.support.turns import told
from workflow_copilot.client import Client
from workflow_copilot.store import organizations
from workflow_copilot.v1.copilot_pb2 import GetChatHistoryRequest, ListChatsRequest, Sender
from workflow_copilot.v1.workflow_pb2 import GetWorkflowRequest, ListWorkflowsRequest, UpdateWorkflowRequest

WORKFLOW = ROOT / "examples/invoices.yaml"
ARGUMENTS = [WORKFLOW, "Retry each download"]


def clean_copy(folder):
    for part in ("examples/clients", "protos", "src/workflow_copilot/client"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("gen", "dist", "node_modules"))
    shutil.copy(ROOT / "buf.yaml", folder)
    return folder / "examples/clients"


def build_go(folder):
    require("go", "buf")
    run("go", "generate", cwd=folder)
    run("go", "build", cwd=folder)
    assert run("gofmt", "-l", ".", cwd=folder) == ""
    return [folder / "copilot-client"]


def build_typescript(folder):
    require("npm")
    run("npm", "ci", "--no-audit", "--prefer-offline", cwd=folder)
    run("npm", "run", "build", cwd=folder)
    return ["node", folder / "dist/main.js"]


@pytest.fixture(scope="module", params=["go", "typescript"])
def example(request, tmp_path_factory):
    build = {"go": build_go, "typescript": build_typescript}[request.param]
    return build(clean_copy(tmp_path_factory.mktemp("clients")) / request.param)


@pytest.fixture
async def key(service, model):
    model.script = example_script()
    return await service.database.write(organizations.create_key, "acme", "", "edit")


def settings(address, key):
    return environment(WORKFLOW_COPILOT_SERVER=address, WORKFLOW_COPILOT_API_KEY=key)


async def test_a_turn_is_retried_resumed_and_accepted_though_the_connection_keeps_dropping(
    example, service, model, key
):
    lost = [
        b"wf_",  # The first event: SendMessage is repeated with its request id.
        b"Going on",  # The first event of RetryTurn, which has taken effect.
        b"Going on",  # The same for ResumeTurn.
        b"gives up.",  # The end of the reply: WatchTurn goes on from there.
        b"# Edited meanwhile",  # The answer to AcceptProposal: the service config repeats it.
    ]
    async with Relay(service.address, lost) as relay, Client(service.address, api_key=key) as colleague:
        child = await asyncio.create_subprocess_exec(
            *example, *ARGUMENTS, env=settings(relay.address, key), stdin=PIPE, stdout=PIPE
        )
        try:
            child.stdin.write(b"y\nThe block is download_invoice\n")
            before = (await child.stdout.readuntil(b"Accept? [y/N] ")).decode()
            (workflow,) = (await colleague.workflows.ListWorkflows(ListWorkflowsRequest())).workflows
            edited = "# Edited meanwhile\n" + WORKFLOW.read_text()
            await colleague.workflows.UpdateWorkflow(
                UpdateWorkflowRequest(workflow_id=workflow.workflow_id, yaml=edited, base_version=1)
            )
            after = (await child.communicate(b"y\n"))[0].decode()
        finally:
            if child.returncode is None:
                child.kill()
        stored = (await colleague.workflows.GetWorkflow(GetWorkflowRequest(workflow_id=workflow.workflow_id))).workflow
        (chat,) = (await colleague.copilot.ListChats(ListChatsRequest())).chats
        history = await colleague.copilot.GetChatHistory(GetChatHistoryRequest(chat_id=chat.chat_id))

    assert relay.cues == []
    assert child.returncode == 0
    assert after == f"The workflow has changed meanwhile: merging.\nStored as version 3 of {workflow.workflow_id}.\n"
    assert stored.yaml == edited + "          max_retries: 3\n"
    assert [message.sender for message in history.messages].count(Sender.SENDER_ASSISTANT) == 1

    steps = example_script().steps
    assert len(model.requests) == len(steps)
    assert "The block is download_invoice" in told(model.requests[-2])
    # Each event was shown once.
    assert before.count(steps[-1].text) == before.count("Retry?") == before.count("Guidance") == 1
    assert before.count("Let me lo") == before.count("[taken back]") == 4
    assert len(re.findall(r"\[.*fetch_invoice.*\]\n", before)) == 3
    assert "+          max_retries: 3\n" in before


async def test_no_guidance_stops_a_paused_turn(example, service, key):
    error = await run_beside(*example, *ARGUMENTS, env=settings(service.address, key), input="y\n\n", status=1)
    assert "the turn was stopped" in error


async def test_a_refusal_shows_its_reason(example, service, model, key):
    error = await run_beside(*example, WORKFLOW, " ", env=settings(service.address, key), status=1)
    assert error.endswith(" INVALID_FIELD\n")
    error = await run_beside(*example, *ARGUMENTS, env=settings(service.address, "wrong"), status=1)
    assert error.endswith(" UNAUTHENTICATED\n")
    assert model.requests == []


def test_lock_files_hold_no_download_addresses():
    assert '"resolved"' not in (ROOT / "examples/clients/typescript/package-lock.json").read_text()
    for name in ("requirements.txt", "requirements-dev.txt", "examples/clients/go/go.sum"):
        assert "://" not in (ROOT / name).read_text()


async def test_the_python_example_of_the_docs_works(service):
    program, _ = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/clients.md").read_text())
    assert program.count("localhost:50051") == 1
    output = await run_beside(sys.executable, "-c", program.replace("localhost:50051", service.address))
    assert output.endswith("Stored as version 2\n")
