"""The ways in which a model call fails, and what users are told of each."""

from workflow_copilot.text import one_line
from workflow_copilot.v1.turn_pb2 import ErrorCode as Code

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
    """The model was at work the whole time, so the call is paid for. Only the user may have it made again."""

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
    """The API will not take its own earlier replies back, as when a signature fails. A new conversation would do."""

    def __init__(self, raw: str) -> None:
        super().__init__(Code.ERROR_CODE_MODEL_REJECTED_REQUEST, raw)


def malformed(problem: str) -> ModelFault:
    return ModelFault(Code.ERROR_CODE_CONNECTION_LOST, f"the stream is malformed: {problem}")
