"""Gets the product's verdict on code, from `ReplayRuns`. The service reads a recording from a stand-in for Skyvern."""

import contextlib
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass

import yaml

from conformance.page_replay.flows import Flow
from conformance.page_replay.recording import Recording
from tests.support.service import Process
from tests.support.skyvern import KEY, FakeSkyvern, Reading
from workflow_copilot.v1.activity_pb2 import GetRunRequest, ReplayRunsRequest
from workflow_copilot.v1.replay_pb2 import RunReplay
from workflow_copilot.v1.workflow_pb2 import ImportWorkflowRequest

PATIENT = {"page_replay_seconds": 120, "replay_seconds": 60}
"""Settings under which busy cores turn no verdict into UNKNOWN."""


@dataclass(frozen=True)
class Replayer:
    service: Process
    flow: Flow
    workflow_id: str

    async def replay(self, code: str) -> RunReplay:
        text = yaml.safe_dump(self.flow.document_with(code), sort_keys=False)
        request = ReplayRunsRequest(workflow_id=self.workflow_id, workflow_yaml=text)
        (run,) = (await self.service.activity.ReplayRuns(request)).report.runs
        return run


@contextlib.asynccontextmanager
async def replayer(flow: Flow, recording: Recording) -> AsyncIterator[Replayer]:
    """Start a service that has the flow's workflow, and the recording as its one run."""
    with FakeSkyvern() as skyvern, tempfile.TemporaryDirectory() as scratch:
        skyvern_id, state = skyvern.save(flow.document()), recording.read("run")
        artifacts = [artifact | {"content": recording.content_of(artifact)} for artifact in recording.read("artifacts")]
        reading = Reading(state["status"], recording.read("timeline"), fields={"output": state["output"]})
        run_id = skyvern.add_run(
            skyvern_id, reading, parameters=state["run_request"]["parameters"], artifacts=artifacts
        )
        database = f"sqlite:///{scratch}/copilot.sqlite3"
        async with Process(database, env={"SKYVERN_API_KEY": KEY}, skyvern_url=skyvern.url, **PATIENT) as service:
            imported = await service.workflows.ImportWorkflow(ImportWorkflowRequest(skyvern_workflow_id=skyvern_id))
            await service.activity.GetRun(GetRunRequest(run_id=run_id))
            yield Replayer(service, flow, imported.workflow.workflow_id)
