"""The tools that deal with the chat: to ask the user, to keep notes for later turns, and to read an attachment."""

from pydantic import Field

from workflow_copilot.copilot import attachments
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput
from workflow_copilot.copilot.checkpoint import Question
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.text import plural


class AskUser(Tool):
    """Records a question for the user. The turn ends with it, after the other tool calls of the same reply."""

    name = "ask_user"

    question: str = Field(pattern=r"\S")
    options: list[str] = Field(default_factory=list, max_length=20)

    def summary(self) -> str:
        return "Ask a question"

    async def run(self, turn: TurnContext) -> ToolOutput:
        turn.conversation.question = turn.conversation.question or Question(text=self.question, options=self.options)
        return ToolOutput("Asked.", "Asked")


class KeepNotes(Tool):
    name = "keep_notes"

    notes: str = Field(max_length=4000)

    def summary(self) -> str:
        return "Keep notes for later"

    async def run(self, turn: TurnContext) -> ToolOutput:
        turn.conversation.notes = self.notes
        return ToolOutput("Kept.", "Kept")


class ReadAttachment(Tool):
    name = "read_attachment"

    file: str
    part: int = Field(default=1, ge=1)
    search: str = Field(default="", max_length=200)

    def summary(self) -> str:
        return f"{'Search' if self.search else 'Read'} {self.file}"

    async def run(self, turn: TurnContext) -> ToolOutput:
        rows = await attachments.of_chat(turn)
        if not (row := rows.get(self.file)):
            names = ", ".join(map(repr, rows)) or "none"
            return ToolOutput(f"There is no attachment {self.file!r}. This chat has: {names}", "No such file", ok=False)
        if self.search and not row.media_type.startswith("image/"):
            return ToolOutput(await attachments.search(turn, row, self.search), "Searched", masked=True)
        if self.part > row.parts:
            problem = f"It has {plural(row.parts, 'part')}"
            return ToolOutput(problem, problem, ok=False)
        text, media = await attachments.read_part(turn, row, self.part)
        summary = f"Part {self.part} of {row.parts}" if row.parts > 1 else "Read"
        return ToolOutput(text, summary, masked=True, media=media)
