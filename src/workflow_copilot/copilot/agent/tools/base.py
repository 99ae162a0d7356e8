"""What a tool is."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.json_input import Json


@dataclass(frozen=True)
class ToolOutput:
    content: str
    """For the model."""
    summary: str
    """A line for people."""
    ok: bool = True
    masked: bool = False
    """It was made from the masked draft, so it needs no redaction, which could garble it."""
    media: Sequence[Json] = ()
    """Images and documents that follow the content, from `turn.media.keep`."""


class Tool(BaseModel):
    """A call of a tool: the fields are its input. Its description is in prompts/tools.toml."""

    model_config = ConfigDict(extra="forbid")

    name: ClassVar[str]
    changes_draft: ClassVar[bool] = False
    """If so, a call that is refused counts as a failed attempt."""

    @abstractmethod
    def summary(self) -> str:
        """What it is about to do, in a line for people."""

    @abstractmethod
    async def run(self, turn: TurnContext) -> ToolOutput:
        """After a takeover it may run again, from the last checkpoint that was saved."""
