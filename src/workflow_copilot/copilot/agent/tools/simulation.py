"""The tools that read the saved cases and offer new ones. None can change or drop a saved case.

The tool that tries the draft on past runs.
"""

from typing import Any

from pydantic import Field

from workflow_copilot.copilot.agent import prompt
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.llm import section
from workflow_copilot.proof.cases.saved import compare_results
from workflow_copilot.proof.report import case_lines, details
from workflow_copilot.text import clip, plural
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.simulation.cases.editing import cases_text
from workflow_copilot.workflow.simulation.cases.judging import Verdict
from workflow_copilot.workflow.simulation.cases.reading import CaseError

MAX_CASES_CHARS = 20_000
MAX_OFFERED_CHARS = 40_000


class ReadCases(Tool):
    name = "read_cases"

    first_line: int = Field(default=1, ge=1)

    def summary(self) -> str:
        return "Read the workflow's cases"

    async def run(self, turn: TurnContext) -> ToolOutput:
        yaml = (await turn.cases.rebased()).change.yaml
        if not yaml:
            return ToolOutput(prompt.notice("no_cases"), "There are none")
        text = turn.resources.text(turn.organization.name, yaml)
        shown = await turn.resources.workers.run(_masked_from, text, self.first_line)
        return ToolOutput(prompt.notice("cases_read", cases=section("cases", shown)), "Done")


class OfferCases(Tool):
    name = "offer_cases"

    cases: list[dict[str, Any]] = Field(max_length=20)

    def summary(self) -> str:
        return f"Offer {plural(len(self.cases), 'new case')}"

    async def run(self, turn: TurnContext) -> ToolOutput:
        if not self.cases:
            turn.checkpoint.offered_cases = ""
            return ToolOutput("No new case is offered.", "None is offered")
        if not all("name" in case and "expect" in case for case in self.cases):
            return _refused('each needs a "name" and an "expect"')
        if len(str(self.cases)) > MAX_OFFERED_CHARS:
            return _refused(f"together they may have {MAX_OFFERED_CHARS:,} characters")
        yaml = await turn.resources.workers.run(cases_text, self.cases)
        try:
            await turn.cases.rebase(yaml)
        except CaseError as error:
            return _refused(error.message)
        result = await turn.cases.saved.run(turn.checkpoint.draft, yaml)
        if result.workflow_errors:
            return _refused("the draft has errors, so fix those first")
        if mistakes := [case.mistake.message for case in result.cases if case.mistake]:
            return _refused("; ".join(mistakes[:5]))
        turn.checkpoint.offered_cases = yaml
        passing = sum(case.verdict is Verdict.PASSED for case in result.cases)
        summary = f"{passing} of {len(self.cases)} pass"
        report = section("results", "\n".join([summary, *case_lines(compare_results(result, result))]))
        return ToolOutput(prompt.notice("cases_offered", report=report), summary)


def _refused(problem: str) -> ToolOutput:
    return ToolOutput(prompt.notice("cases_refused", problem=section("problem", problem)), "Refused", ok=False)


def _masked_from(cases: WorkflowText, first_line: int) -> str:
    rest = "\n".join(cases.masked.text.split("\n")[first_line - 1 :])
    shown = clip(rest, MAX_CASES_CHARS)
    next_line = first_line + max(shown.count("\n"), 1)
    return shown + (f"\n(Cut here. Read on from line {next_line}.)" if shown != rest else "")


class ReplayRuns(Tool):
    name = "replay_runs"

    def summary(self) -> str:
        return "Replay past runs"

    async def run(self, turn: TurnContext) -> ToolOutput:
        report = await turn.replay()
        text = section("replay", "\n".join([report.summary, *details(report)]))
        return ToolOutput(prompt.notice("replayed", report=text), report.summary)
