"""The tool that reads what the user attached."""

from pydantic import Field

from workflow_copilot.copilot.agent.tools.base import Answer, Tool
from workflow_copilot.copilot.turn import attached
from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.text import plural


class ReadAttachment(Tool):
    name = "read_attachment"

    file: str
    part: int = Field(default=1, ge=1)
    search: str = Field(default="", max_length=200)

    def summary(self) -> str:
        return f"{'Search' if self.search else 'Read'} {self.file}"

    async def run(self, turn: TurnContext) -> Answer:
        rows = await attached.of_chat(turn)
        if not (row := rows.get(self.file)):
            names = ", ".join(map(repr, rows)) or "none"
            return Answer(f"There is no attachment {self.file!r}. This chat has: {names}", "No such file", ok=False)
        if self.search and not row.media_type.startswith("image/"):
            return Answer(await attached.search(turn, row, self.search), "Searched", masked=True)
        if self.part > row.parts:
            problem = f"It has {plural(row.parts, 'part')}"
            return Answer(problem, problem, ok=False)
        text, media = await attached.part(turn, row, self.part)
        return Answer(text, f"Part {self.part} of {row.parts}" if row.parts > 1 else "Read", masked=True, media=media)
