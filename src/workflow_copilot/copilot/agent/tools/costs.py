"""The tool that tells what each block of the workflow costs."""

from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.llm import section
from workflow_copilot.runs.costs.report import cost_report
from workflow_copilot.runs.costs.text import describe_report
from workflow_copilot.text import plural


class ReadCosts(Tool):
    name = "read_costs"

    def summary(self) -> str:
        return "Read what each block costs"

    async def run(self, turn: TurnContext) -> ToolOutput:
        base = turn.draft.base
        report = await cost_report(turn.resources, turn.organization, base.workflow_id, base.yaml)
        return ToolOutput(section("costs", "\n".join(describe_report(report))), plural(report.run_count, "run"))
