"""The tools that speak to the user and to later turns."""

from pydantic import Field

from workflow_copilot.copilot.agent.tools.base import Answer, Tool
from workflow_copilot.copilot.checkpoint import Question
from workflow_copilot.copilot.turn.context import TurnContext


class AskUser(Tool):
    """The agent ends the turn with it, once the reply's other calls have run."""

    name = "ask_user"

    question: str = Field(pattern=r"\S")
    options: list[str] = Field(default_factory=list, max_length=20)

    def summary(self) -> str:
        return "Ask a question"

    async def run(self, turn: TurnContext) -> Answer:
        turn.checkpoint.question = turn.checkpoint.question or Question(text=self.question, options=self.options)
        return Answer("Asked.", "Asked")


class KeepNotes(Tool):
    name = "keep_notes"

    notes: str = Field(max_length=4000)

    def summary(self) -> str:
        return "Keep notes for later"

    async def run(self, turn: TurnContext) -> Answer:
        turn.checkpoint.notes = self.notes
        return Answer("Kept.", "Kept")
