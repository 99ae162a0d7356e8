"""Starts the service on a scratch database, and stores the demo's data through its API."""

import asyncio
import contextlib
import json
import os
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from unittest import mock

from google.protobuf.json_format import ParseDict

from scripts.panel import account
from scripts.panel.page import EXAMPLES
from scripts.panel.script import PanelScript
from workflow_copilot.browser.chromium import PATH_VARIABLE
from workflow_copilot.client import Client
from workflow_copilot.server.app import Serving, serve
from workflow_copilot.settings import ENV_PREFIX, load_settings
from workflow_copilot.store import organizations
from workflow_copilot.testing import ScriptedModel
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.copilot_pb2 import SendMessageRequest
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest, ImportWorkflowRequest

COLLEAGUE = "ana"
DAILY_FIX_LIMIT = 3
"""Four incidents call for a fix, so the one with the fewest runs stays queued."""
_UNFINISHED = (pb.FIX_STATE_QUEUED, pb.FIX_STATE_DRAFTING)


@dataclass(frozen=True)
class Demo:
    """A running service with the demo's data."""

    address: str
    workflow_ids: dict[str, str] = field(default_factory=dict)
    """The id of each scripted workflow, by its title."""
    messages: dict[str, list[str]] = field(default_factory=dict)
    """The messages that the script can answer, as `add_page` takes them."""

    async def settled(self) -> None:
        """Wait until the turns that the demo began have ended."""
        async with Client(self.address) as client:
            while True:
                listed = await client.activity.ListIncidents(pb.ListIncidentsRequest())
                unfinished = [one.fix_state for one in listed.incidents if one.fix_state in _UNFINISHED]
                if unfinished == [pb.FIX_STATE_QUEUED]:  # The daily limit holds one back.
                    break
                await asyncio.sleep(0.1)
            async for _ in client.send(_request_for_code(self.workflow_ids)):  # A repeat only follows the first turn.
                pass


@contextlib.asynccontextmanager
async def with_real_model() -> AsyncIterator[Demo]:
    """Serve two examples, of which one has an incident. A rule explains it and no fix is drafted, so it is free."""
    async with _scratch_service() as service, Client(service.address) as client:
        for name in ("invoices.yaml", "replay/orders.yaml"):
            made = await client.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=(EXAMPLES / name).read_text()))
        for recorded in json.loads((EXAMPLES / "replay/runs.json").read_text()):
            run = ParseDict(recorded, pb.Run(workflow_id=made.workflow.workflow_id))
            await client.activity.RecordRun(pb.RecordRunRequest(run=run))
        yield Demo(service.address)


@contextlib.asynccontextmanager
async def scripted_demo() -> AsyncIterator[Demo]:
    """Serve the whole demo, with a script for the model and a stand-in for Skyvern. Its turns may still be running."""
    script = PanelScript()
    async with contextlib.AsyncExitStack() as stack:
        model = await stack.enter_async_context(ScriptedModel(script, record=False))
        skyvern = stack.enter_context(account.DemoSkyvern())
        stack.enter_context(mock.patch.dict(os.environ, _environment(model.url, skyvern.key), clear=True))
        quick = {"model_backoff_seconds": 0.3, "sync_interval_seconds": 3}  # That is how often reruns are followed.
        service = await stack.enter_async_context(_scratch_service(skyvern_url=skyvern.url, **quick))
        await service.resources.database.write(
            lambda tx: organizations.update(tx, "default", draft_fixes=True, daily_fix_limit=DAILY_FIX_LIMIT)
        )
        async with Client(service.address, actor=COLLEAGUE) as client:
            workflow_ids = await _store(client, skyvern)
        yield Demo(service.address, workflow_ids, script.messages)


def _environment(model_url: str, skyvern_key: str) -> dict[str, str]:
    """Return the environment without the user's own settings, so that no real model or Skyvern can be reached."""
    own = ("ANTHROPIC_", "SKYVERN_", ENV_PREFIX)
    kept = {name: value for name, value in os.environ.items() if name == PATH_VARIABLE or not name.startswith(own)}
    return kept | {"ANTHROPIC_BASE_URL": model_url, "ANTHROPIC_API_KEY": "unused", "SKYVERN_API_KEY": skyvern_key}


@contextlib.asynccontextmanager
async def _scratch_service(**given: object) -> AsyncIterator[Serving]:
    with tempfile.TemporaryDirectory(prefix="workflow-copilot-") as folder:
        settings = load_settings(listen="127.0.0.1:0", database=f"sqlite:///{folder}/panel.sqlite3", **given)
        private = dict.fromkeys(["tls_cert", "tls_key", "tls_client_ca", "organization_header", "metrics_listen"])
        async with serve(settings.model_copy(update=private)) as service:
            yield service


async def _store(client: Client, skyvern: account.DemoSkyvern) -> dict[str, str]:
    """Import and sync the account, and do what a colleague has done since. Returns the workflows' ids by title."""
    workflow_ids = {}
    for skyvern_id, story in skyvern.stories.items():
        request = ImportWorkflowRequest(skyvern_workflow_id=skyvern_id, yaml=story.text)
        workflow = (await client.workflows.ImportWorkflow(request)).workflow
        workflow_ids[story.title] = workflow.workflow_id
    await client.activity.SyncRuns(pb.SyncRunsRequest(explain=True))

    states = {"sign_in": pb.INCIDENT_STATE_RESOLVED, "read_balance": pb.INCIDENT_STATE_MUTED}
    of_the_bank = pb.ListIncidentsRequest(workflow_id=workflow_ids["Read the bank balance"])
    for incident in (await client.activity.ListIncidents(of_the_bank)).incidents:
        update = pb.UpdateIncidentRequest(incident_id=incident.incident_id, state=states[incident.failed_block_label])
        await client.activity.UpdateIncident(update)
    async with contextlib.aclosing(client.send(_request_for_code(workflow_ids))) as events:
        await anext(events)  # The turn goes on in the service.
    return workflow_ids


def _request_for_code(workflow_ids: dict[str, str]) -> SendMessageRequest:
    workflow_id = workflow_ids["Post an invoice to the ledger"]
    return SendMessageRequest(message="Make this cheaper to run", workflow_id=workflow_id, request_id="demo")
