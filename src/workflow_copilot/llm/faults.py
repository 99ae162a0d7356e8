"""The one classifier of model faults: by exception type, status and error type, and last by text."""

import math
import re
import time
from email.utils import parsedate_to_datetime

import anthropic
import httpx2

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
        "The model provider refused this service's credentials. Its operator should check the API key."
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

_BY_ERROR_TYPE = {
    "authentication_error": Code.ERROR_CODE_MODEL_AUTHENTICATION,
    "permission_error": Code.ERROR_CODE_MODEL_AUTHENTICATION,
    "billing_error": Code.ERROR_CODE_NO_CREDIT,
    "not_found_error": Code.ERROR_CODE_MODEL_NOT_FOUND,
    "request_too_large": Code.ERROR_CODE_PROMPT_TOO_LONG,
    "exceed_context_size_error": Code.ERROR_CODE_PROMPT_TOO_LONG,
    "rate_limit_error": Code.ERROR_CODE_RATE_LIMITED,
    "timeout_error": Code.ERROR_CODE_MODEL_TIMEOUT,
    "overloaded_error": Code.ERROR_CODE_MODEL_OVERLOADED,
}
_BY_STATUS = {
    401: Code.ERROR_CODE_MODEL_AUTHENTICATION,
    402: Code.ERROR_CODE_NO_CREDIT,
    403: Code.ERROR_CODE_MODEL_AUTHENTICATION,
    404: Code.ERROR_CODE_MODEL_NOT_FOUND,
    408: Code.ERROR_CODE_MODEL_TIMEOUT,
    409: Code.ERROR_CODE_MODEL_UNAVAILABLE,
    413: Code.ERROR_CODE_PROMPT_TOO_LONG,
    429: Code.ERROR_CODE_RATE_LIMITED,
    499: Code.ERROR_CODE_CONNECTION_LOST,
    529: Code.ERROR_CODE_MODEL_OVERLOADED,
}
# Some 400s differ only in their words, and some gateways pass on nothing but words.
_BY_TEXT = {
    Code.ERROR_CODE_CONNECTION_LOST: (
        r"econnreset|socket connection was closed unexpectedly|connection was forcibly closed"
        r"|network socket disconnected|connection reset|socket hang up"
    ),
    Code.ERROR_CODE_PROMPT_TOO_LONG: r"(prompt|input) is too long|exceeds? .{0,30}context (limit|size|window|length)",
    Code.ERROR_CODE_NO_CREDIT: r"credit balance is too low",
    Code.ERROR_CODE_SPEND_LIMIT: r"reached your specified .{0,20}usage limits",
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


def classify(error: Exception) -> ModelFault | None:
    """What `error` means, or None if it is no fault of the model or the way to it."""
    if isinstance(error, ModelFault):
        return error
    raw = f"{type(error).__name__}: {error}" + (f" ({error.__cause__!r})" if error.__cause__ else "")
    if isinstance(error, anthropic.APIStatusError):
        return ModelFault(_code_of_answer(error), raw, _retry_after(error.response.headers.get("retry-after")))
    code = _code_of_exception(error) or _code_of_text(raw)
    return ModelFault(code, raw) if code else None


def _code_of_exception(error: Exception) -> Code.ValueType | None:
    if isinstance(error, anthropic.APITimeoutError | httpx2.TimeoutException | TimeoutError):
        return Code.ERROR_CODE_MODEL_TIMEOUT
    if isinstance(error, anthropic.APIConnectionError | httpx2.RequestError | ConnectionError):
        return Code.ERROR_CODE_CONNECTION_LOST
    if isinstance(error, anthropic.CredentialsError):
        return Code.ERROR_CODE_MODEL_AUTHENTICATION
    return None


def _code_of_answer(error: anthropic.APIStatusError) -> Code.ValueType:
    if "spend_limit" in (error.error_code or ""):  # A 429, but waiting will not help.
        return Code.ERROR_CODE_SPEND_LIMIT
    # An error event inside a stream comes with the status 200.
    ours = 400 <= error.status_code < 500 or error.type == "invalid_request_error"
    return (
        _BY_ERROR_TYPE.get(str(error.type))
        or _BY_STATUS.get(error.status_code)
        or _code_of_text(str(error))
        or (Code.ERROR_CODE_MODEL_REJECTED_REQUEST if ours else Code.ERROR_CODE_MODEL_UNAVAILABLE)
    )


def _code_of_text(text: str) -> Code.ValueType | None:
    return next((code for code, pattern in _BY_TEXT.items() if re.search(pattern, text, re.IGNORECASE)), None)


def _retry_after(header: str | None) -> float | None:
    if header is None:
        return None
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return None
    return min(max(seconds, 0), 86_400) if math.isfinite(seconds) else None
