"""What the rest of the service knows of a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from workflow_copilot.json_input import Json
from workflow_copilot.v1.turn_pb2 import Usage

# Messages stay in the API's own shape: a thinking block must go back to the model verbatim.


@dataclass(frozen=True)
class ModelRequest:
    model: str
    system: str
    messages: Sequence[Json]
    max_tokens: int
    tools: Sequence[Json] = ()
    effort: str = "none"
    output_schema: Json | None = None
    cache: bool = False
    """Mark the whole request for caching, since a later one will begin with it."""


@dataclass
class ModelReply:
    content: list[Json]
    """The blocks to send back in later requests."""
    text: str
    """What the model said to the user, as the listener heard it."""
    stop_reason: str
    usage: Usage
    malformed_calls: list[str] = field(default_factory=list)
    """Ids of tool calls whose input was no JSON object. In `content` their input is empty."""


class Listener:
    """Hears a model call as it goes. This one ignores it."""

    def text(self, text: str) -> None:
        pass

    def used(self, usage: Usage) -> None:
        """A try has ended, perhaps badly: one that broke or was cancelled costs tokens too."""

    async def retrying(self, attempt: int, max_attempts: int, delay: float) -> None:
        """The call starts over in `delay` seconds, and the text so far is void."""


class Model(Protocol):
    async def complete(self, request: ModelRequest, listener: Listener | None = None) -> ModelReply:
        """Make one call, retrying transient faults. Raises ModelFault."""

    async def close(self) -> None: ...


def prompt_tokens(usage: Usage) -> int:
    """The whole prompt, cached or not."""
    return usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens


def billed_tokens(usage: Usage) -> int:
    """Tokens as budgets and quotas count them: a cache read counts a tenth, whatever it costs on the model."""
    return usage.input_tokens + usage.output_tokens + usage.cache_write_tokens + usage.cache_read_tokens // 10
