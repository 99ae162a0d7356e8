"""The tools that look at the draft and the format."""

from typing import Any

from pydantic import Field

from workflow_copilot.copilot import draft_jobs
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.llm import section
from workflow_copilot.text import clip
from workflow_copilot.workers.pool import CapExceeded
from workflow_copilot.workflow.format.guide import describe
from workflow_copilot.workflow.simulation.cases.reading import CaseError
from workflow_copilot.workflow.simulation.dry_run import MEMORY_BYTES, SECONDS

MAX_CHARS = 40_000
MAX_HITS = 40


def _found(name: str, text: str) -> ToolOutput:
    more = "\nThat was cut short: ask for less at a time." if len(text) > MAX_CHARS else ""
    return ToolOutput(section(name, clip(text, MAX_CHARS)) + more, "Done", masked=True)


class ReadBlocks(Tool):
    name = "read_blocks"

    labels: list[str] = Field(min_length=1, max_length=100)

    def summary(self) -> str:
        return f"Read {', '.join(self.labels)}"

    async def run(self, turn: TurnContext) -> ToolOutput:
        return _found("blocks", await turn.draft.work(draft_jobs.read_blocks, self.labels))


class ReadLines(Tool):
    name = "read_lines"

    first: int = Field(ge=1)
    last: int = Field(ge=1)

    def summary(self) -> str:
        return f"Read lines {self.first} to {self.last}"

    async def run(self, turn: TurnContext) -> ToolOutput:
        return _found("lines", await turn.draft.work(draft_jobs.read_lines, self.first, self.last))


class SearchWorkflow(Tool):
    name = "search_workflow"

    query: str = Field(min_length=1)

    def summary(self) -> str:
        return f"Search the workflow for {self.query!r}"

    async def run(self, turn: TurnContext) -> ToolOutput:
        return _found("matches", await turn.draft.work(draft_jobs.find, self.query, MAX_HITS))


class Describe(Tool):
    name = "describe"

    type: str

    def summary(self) -> str:
        return f"Look up {self.type}"

    async def run(self, turn: TurnContext) -> ToolOutput:
        return ToolOutput(describe(self.type), "Done", masked=True)


class DryRun(Tool):
    name = "dry_run"

    case: dict[str, Any] = Field(default_factory=dict)

    def summary(self) -> str:
        return "Walk through the draft with sample values"

    async def run(self, turn: TurnContext) -> ToolOutput:
        inputs = turn.draft.text, self.case, turn.settings.simulate_code
        try:
            walk = await turn.resources.workers.run_capped(
                draft_jobs.simulate, *inputs, seconds=SECONDS, memory_bytes=MEMORY_BYTES
            )
        except CapExceeded as problem:
            return ToolOutput(f"The dry run was stopped: {problem}", f"Stopped: {problem}", ok=False)
        except CaseError as error:
            problem_text = f"{error.field or 'the case'}: {error.message}"
            return ToolOutput(f"The case has a mistake at {problem_text}", "Stopped: the case has a mistake", ok=False)
        return _found("dry_run", walk)
