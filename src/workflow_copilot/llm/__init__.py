"""The interface to the language model: its requests, replies and errors, and how to quote untrusted text in a prompt.

Messages stay in the Messages API's own JSON, because a thinking block must go back to the model verbatim.
`claude` implements the interface. The SDK takes over a second to import, so only `connection` imports that module.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from workflow_copilot.json_input import Json
from workflow_copilot.text import one_line
from workflow_copilot.v1.turn_pb2 import ErrorCode as Code
from workflow_copilot.v1.turn_pb2 import Usage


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
    """Whether to mark the whole request for prompt caching, because a later request will begin with it."""


@dataclass
class ModelReply:
    content: list[Json]
    """The reply's content blocks, in the form in which later requests must repeat them."""
    text: str
    """The text for the user, exactly as it was streamed to the listener."""
    stop_reason: str
    usage: Usage
    malformed_calls: list[str] = field(default_factory=list)
    """The ids of the tool calls whose input was not a JSON object. In `content` their input is empty."""


class Listener:
    """Receives the progress of a model call. This base class ignores it."""

    def text(self, text: str) -> None:
        """Receive the next piece of the reply's text."""

    def used(self, usage: Usage) -> None:
        """Receive the tokens that one attempt used. An attempt that failed or was cancelled is billed too."""

    async def retrying(self, attempt: int, max_attempts: int, delay: float) -> None:
        """Be told that the call will be retried in `delay` seconds, so its text so far must be discarded."""


class Model(Protocol):
    async def complete(self, request: ModelRequest, listener: Listener | None = None) -> ModelReply:
        """Make one call, retrying transient faults. Raises ModelFault."""

    async def close(self) -> None: ...


def prompt_tokens(usage: Usage) -> int:
    """Return the size of the whole prompt in tokens, cached or not."""
    return usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens


def billed_tokens(usage: Usage) -> int:
    """Return the tokens that count against budgets and quotas. A read from the prompt cache counts a tenth."""
    return usage.input_tokens + usage.output_tokens + usage.cache_write_tokens + usage.cache_read_tokens // 10


def section(name: str, text: str) -> str:
    """Wrap untrusted text in XML-like tags for a prompt.

    The tag's name ends in a hash of the text, so the text cannot contain its own closing tag.
    """
    tag = f"{name}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"
    return f"<{tag}>\n{text}\n</{tag}>"


# What users are told of each fault. A transient fault is retried, and a lasting one is not.
TRANSIENT = {
    Code.ERROR_CODE_CONNECTION_LOST: "Anthropic connection interrupted — please retry",
    Code.ERROR_CODE_MODEL_TIMEOUT: "The model stopped responding — please retry",
    Code.ERROR_CODE_RATE_LIMITED: "The model's rate limit was reached — please retry shortly",
    Code.ERROR_CODE_MODEL_OVERLOADED: "The model is overloaded — please retry shortly",
    Code.ERROR_CODE_MODEL_UNAVAILABLE: "The model's service had an error — please retry",
}
LASTING = {
    Code.ERROR_CODE_MODEL_AUTHENTICATION: (
        "The model provider refused this service's credentials, or it has none. Its operator should check them."
    ),
    Code.ERROR_CODE_NO_CREDIT: "The model provider account has no credit left. Its operator needs to add some.",
    Code.ERROR_CODE_SPEND_LIMIT: "The model provider account has reached its spend limit. Its operator can raise it.",
    Code.ERROR_CODE_REFUSAL: "The model declined this request. Try wording it differently.",
    Code.ERROR_CODE_PROMPT_TOO_LONG: "The request is too long for the model. Send a shorter message.",
    Code.ERROR_CODE_MODEL_NOT_FOUND: (
        "The model provider does not know the configured model. This service's operator should check its id."
    ),
    Code.ERROR_CODE_MODEL_REJECTED_REQUEST: (
        "The model provider rejected the request. This service's operator can find the reason in the log."
    ),
}


class ModelFault(Exception):
    """A failed model call. `message` is for users; `raw` is for the log only."""

    def __init__(self, code: Code.ValueType, raw: str, retry_after: float | None = None) -> None:
        self.code = code
        self.raw = raw[:1000]
        self.retry_after = retry_after
        self.retryable = code in TRANSIENT
        self.message = TRANSIENT.get(code) or LASTING[code]
        super().__init__(self.message)

    @property
    def name(self) -> str:
        return Code.Name(self.code).removeprefix("ERROR_CODE_").lower()


class CallTooLong(ModelFault):
    """The call exceeded --model-call-seconds. It is not retried automatically, since each attempt is billed."""

    def __init__(self, seconds: float) -> None:
        super().__init__(Code.ERROR_CODE_MODEL_TIMEOUT, f"the call passed --model-call-seconds ({seconds:g})")


class Refusal(ModelFault):
    """The model declined the request. The user is told the category and the explanation, if the API gave them."""

    def __init__(self, stop_details: object) -> None:
        details = stop_details if isinstance(stop_details, dict) else {}
        parts = details.get("category"), details.get("explanation")
        reason = one_line(": ".join(part for part in parts if isinstance(part, str) and part), 400)
        super().__init__(Code.ERROR_CODE_REFUSAL, f"stop_reason refusal, category {details.get('category')!r}")
        if reason:
            self.message += f" Its reason: {reason}"


class ConversationRefused(ModelFault):
    """The API rejected an earlier reply in the request, such as for a bad thinking signature. Starting afresh works."""

    def __init__(self, raw: str) -> None:
        super().__init__(Code.ERROR_CODE_MODEL_REJECTED_REQUEST, raw)


def malformed(problem: str) -> ModelFault:
    """Return the fault for a stream that breaks the API's format. It is retried like a lost connection."""
    return ModelFault(Code.ERROR_CODE_CONNECTION_LOST, f"the stream is malformed: {problem}")
