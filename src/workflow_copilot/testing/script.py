"""What the scripted model says, and how it fails."""

import random
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

StreamFault = Literal["reset", "cut", "stall", "pings", "error_event", "empty"]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ToolUse(_Strict):
    name: str
    input: dict[str, Any] | str = Field(default_factory=dict)
    """A string is sent as it is, so it can be cut or malformed JSON."""


class Step(_Strict):
    """The answer to one request."""

    text: str = ""
    thinking: str = ""
    update: str = ""
    """Words before the tool calls, in a thinking block of their own, as some models write them."""
    tools: list[ToolUse] = Field(default_factory=list)
    stop_reason: str = ""
    """By default tool_use if there are tools, else end_turn."""
    input_tokens: int | None = Field(None, ge=0)
    """By default a quarter of the request's bytes."""
    events: list[Any] | None = None
    """The stream's events, sent as they are in place of all the above."""

    delay: float = Field(0, ge=0)
    """Seconds before the answer begins."""
    pings: float = Field(0, ge=0)
    """Seconds of nothing but pings once it has begun, as in a long think."""
    chunk_chars: int = Field(16, gt=0)
    interval: float = Field(0, ge=0)
    """Seconds between deltas."""

    fault: StreamFault | None = None
    """Strikes after the text, before any tool call."""
    status: int = Field(200, ge=200, le=599)
    """Any but 200 is an HTTP error."""
    error_type: str = ""
    error_message: str = "scripted fault"
    error_code: str = ""
    retry_after: str | float | None = None


RANDOM_FAULTS: list[dict[str, Any]] = [
    {"fault": "reset"},
    {"fault": "cut"},
    {"fault": "empty"},
    {"fault": "error_event"},
    {"status": 429},
    {"status": 500},
    {"status": 529},
]


class Script(_Strict):
    steps: list[Step] = Field(default_factory=list)
    per_turn: bool = False
    """Every conversation plays the steps from the top. Otherwise each request uses one up."""
    fault_rate: float = Field(0, ge=0, le=1)
    """The share of requests that get a random transient fault in place of their step."""
    seed: int = 0

    _used: int = PrivateAttr(0)
    _random: random.Random = PrivateAttr()

    def model_post_init(self, _context: object) -> None:
        self._random = random.Random(self.seed)

    def __call__(self, request: dict[str, Any]) -> Step:
        position = (
            sum(message["role"] == "assistant" for message in request["messages"]) if self.per_turn else self._used
        )
        if position >= len(self.steps):
            return Step(status=400, error_message=f"the script has no step {position + 1}")
        step = self.steps[position]
        if self._random.random() < self.fault_rate:
            return step.model_copy(update=self._random.choice(RANDOM_FAULTS))
        self._used += 1
        return step
