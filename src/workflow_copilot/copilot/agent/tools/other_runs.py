"""The tool that lists the workflow's stored runs, so that a bad one can be compared with a good one."""

from typing import Literal

from workflow_copilot.copilot.agent.tools.base import Answer, Tool
from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.llm.sections import section
from workflow_copilot.runs.comparing import run_line
from workflow_copilot.store.paging import Page
from workflow_copilot.text import plural
from workflow_copilot.v1.activity_pb2 import RunStatus

LISTED = 20


class ListRuns(Tool):
    name = "list_runs"

    status: Literal["completed", "failed", "terminated", "timed_out"] | None = None

    def summary(self) -> str:
        return "List the workflow's runs"

    async def run(self, turn: TurnContext) -> Answer:
        status = RunStatus.Value(f"RUN_STATUS_{(self.status or 'unspecified').upper()}")
        workflow_id = turn.checkpoint.base.workflow_id
        found, _ = await turn.library.list_headers(turn.organization, workflow_id, status, Page(LISTED))
        return Answer(section("runs", "\n".join(map(run_line, found)) or "None."), plural(len(found), "run"))
