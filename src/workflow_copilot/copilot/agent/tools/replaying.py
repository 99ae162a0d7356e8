"""The tool that tries the draft on past runs."""

from workflow_copilot.copilot.agent import prompt
from workflow_copilot.copilot.agent.tools.base import Answer, Tool
from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.llm.sections import section
from workflow_copilot.proof.replay.report import details


class ReplayRuns(Tool):
    name = "replay_runs"

    def summary(self) -> str:
        return "Replay past runs"

    async def run(self, turn: TurnContext) -> Answer:
        report = await turn.replay()
        text = section("replay", "\n".join([report.summary, *details(report)]))
        return Answer(prompt.notice("replayed", report=text), report.summary)
