"""The script of the scripted model: what it answers to each request, and how it fails."""

import random
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

StreamFault = Literal["reset", "cut", "stall", "pings", "error_event", "empty"]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ToolUse(_Strict):
    """A tool call that the scripted model makes."""

    name: str
    input: dict[str, Any] | str = Field(default_factory=dict)
    """The tool's input. A string is sent as it is, so it can be truncated or malformed JSON."""


class Step(_Strict):
    """The scripted model's answer to one request."""

    text: str = ""
    thinking: str = ""
    update: str = ""
    """Text before the tool calls, sent in a thinking block of its own, as some models write it."""
    tools: list[ToolUse] = Field(default_factory=list)
    stop_reason: str = ""
    """The answer's stop reason. By default it is tool_use if there are tools, and else end_turn."""
    input_tokens: int | None = Field(None, ge=0)
    """The input tokens to report. By default, a quarter of the request's bytes."""
    events: list[Any] | None = None
    """Raw stream events, sent as they are instead of what the fields above describe."""

    delay: float = Field(0, ge=0)
    """Seconds before the answer begins."""
    pings: float = Field(0, ge=0)
    """Seconds for which only pings are sent once the answer has begun, as during long thinking."""
    chunk_chars: int = Field(16, gt=0)
    interval: float = Field(0, ge=0)
    """Seconds between deltas."""

    fault: StreamFault | None = None
    """How the stream breaks. The fault comes after the text, and before any tool call."""
    status: int = Field(200, ge=200, le=599)
    """The HTTP status. Any but 200 gives an error response, which the next four fields describe."""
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
    """The scripted model's answers, in order. Calling it with a request's body returns the Step that answers it."""

    steps: list[Step] = Field(default_factory=list)
    per_turn: bool = False
    """If true, every conversation plays the steps from the first. Otherwise each request uses up one step."""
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
