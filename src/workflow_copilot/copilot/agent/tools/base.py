"""The base class of the model's tools, and what a tool returns."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel

from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.connection import connect


@dataclass(frozen=True)
class ToolOutput:
    """What a tool returns: `content` for the model, and a `summary` of one line for the user."""

    content: str
    summary: str
    ok: bool = True
    masked: bool = False
    """Whether the content is already free of the draft's secrets. It is then not redacted, which could garble it."""
    media: Sequence[Json] = ()
    """Images and PDFs to show the model after the content, as `attachments.save_media` returns them."""


class Unavailable(Exception):
    """A tool cannot do what the model asked of it. The message tells the model and the user why.

    `advice` is for the model alone, and may name tools and ids.
    """

    def __init__(self, why: str, advice: str = "") -> None:
        super().__init__(why)
        self.advice = advice


class Tool(BaseModel, extra="forbid"):
    """The base class of tools. An instance is one call, and its fields are the call's input.

    The model reads each tool's description in prompts/tools.toml.
    """

    name: ClassVar[str]
    changes_draft: ClassVar[bool] = False
    """Whether the tool edits the draft. If so, a call that cannot be run counts as a failed attempt."""

    @abstractmethod
    def summary(self) -> str:
        """Tell the user in one line what the call is about to do."""

    @abstractmethod
    async def run(self, turn: TurnContext) -> ToolOutput:
        """Run the call, or raise Unavailable. It must be safe to repeat, since after a takeover it may run again."""


def connect_to_skyvern(turn: TurnContext) -> Skyvern:
    """Return a client for the organization's Skyvern. Raises Unavailable if the organization has none."""
    try:
        return connect(turn.resources, turn.organization)
    except ServiceError as error:
        raise Unavailable(error.message) from None
