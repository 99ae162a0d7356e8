"""Maps the exceptions of a model call to ModelFaults: by class, HTTP status and API error type, or else by message."""

import math
import re
import time
from email.utils import parsedate_to_datetime

import anthropic
import httpx2
from anthropic.lib.credentials import WorkloadIdentityError

from workflow_copilot.llm import ConversationRefused, ModelFault
from workflow_copilot.v1.turn_pb2 import ErrorCode as Code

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
# Bedrock's errors, by the status that each stands for. Inside a stream they come with a name alone.
_BEDROCK_STATUSES = {
    "validationexception": 400,
    "accessdeniedexception": 403,
    "expiredtokenexception": 403,
    "unrecognizedclientexception": 403,
    "modeltimeoutexception": 408,
    "servicequotaexceededexception": 429,
    "throttlingexception": 429,
}
_FAILED_DEPENDENCY = 424  # Bedrock's status for a fault of the model behind it.
_CREDENTIAL_LIBRARIES = ("botocore.", "google.auth.")
# Some 400s differ only in their words, and some gateways pass on nothing but words.
_BY_TEXT = {
    Code.ERROR_CODE_CONNECTION_LOST: (
        r"econnreset|socket connection was closed unexpectedly|connection was forcibly closed"
        r"|network socket disconnected|connection reset|socket hang up"
    ),
    Code.ERROR_CODE_PROMPT_TOO_LONG: r"(prompt|input) is too long|exceeds? .{0,30}context (limit|size|window|length)",
    Code.ERROR_CODE_NO_CREDIT: r"credit balance is too low",
    Code.ERROR_CODE_SPEND_LIMIT: r"reached your specified .{0,20}usage limits",
    Code.ERROR_CODE_MODEL_NOT_FOUND: r"model identifier is invalid|on-demand throughput isn.t supported",
    # The SDK and botocore raise these as plain RuntimeErrors and ValueErrors.
    Code.ERROR_CODE_MODEL_AUTHENTICATION: (
        r"could not resolve (aws credentials|api token|project_id)|no project_id was given"
        r"|credentials are still expired"
    ),
}
# A rejected conversation has no error code, and some gateways pass it on under another status than 400.
_REFUSED_CONVERSATION = re.compile(
    r"thinking.{0,80}(signature|cannot be modified|bound to a different)|signature.{0,80}thinking"
    r"|text content blocks must",
    re.IGNORECASE,
)


def classify(error: Exception) -> ModelFault | None:
    """Return the fault that `error` stands for, or None if neither the provider nor the network caused it."""
    if isinstance(error, ModelFault):
        return error
    raw = f"{type(error).__name__}: {error}" + (f" ({error.__cause__!r})" if error.__cause__ else "")
    if isinstance(error, anthropic.APIStatusError):
        if _REFUSED_CONVERSATION.search(str(error)):
            return ConversationRefused(raw)
        return ModelFault(_code_of_response(error), raw, _retry_after(error.response.headers.get("retry-after")))
    code = _code_of_exception(error) or _code_of_text(raw)
    return ModelFault(code, raw) if code else None


def _code_of_exception(error: Exception) -> Code.ValueType | None:
    if isinstance(error, anthropic.APITimeoutError | httpx2.TimeoutException | TimeoutError):
        return Code.ERROR_CODE_MODEL_TIMEOUT
    if isinstance(error, anthropic.APIConnectionError | httpx2.RequestError | ConnectionError):
        return Code.ERROR_CODE_CONNECTION_LOST
    if isinstance(error, WorkloadIdentityError) and ((status := error.status_code or 0) == 429 or status >= 500):
        return _BY_STATUS.get(status, Code.ERROR_CODE_MODEL_UNAVAILABLE)
    if isinstance(error, anthropic.CredentialsError | WorkloadIdentityError):
        return Code.ERROR_CODE_MODEL_AUTHENTICATION
    # The clouds' libraries are optional, so they are matched by name. The SDK wraps their network errors.
    if any(kind.__module__.startswith(_CREDENTIAL_LIBRARIES) for kind in type(error).__mro__):
        is_outage = getattr(error, "retryable", False)
        return Code.ERROR_CODE_MODEL_UNAVAILABLE if is_outage else Code.ERROR_CODE_MODEL_AUTHENTICATION
    return None


def _code_of_response(error: anthropic.APIStatusError) -> Code.ValueType:
    if "spend_limit" in (error.error_code or ""):  # A 429, but waiting will not help.
        return Code.ERROR_CODE_SPEND_LIMIT
    status = _http_status(error)
    is_our_fault = (400 <= status < 500 and status != _FAILED_DEPENDENCY) or error.type == "invalid_request_error"
    return (
        _BY_ERROR_TYPE.get(str(error.type))
        or _BY_STATUS.get(status)
        or _code_of_text(str(error))
        or (Code.ERROR_CODE_MODEL_REJECTED_REQUEST if is_our_fault else Code.ERROR_CODE_MODEL_UNAVAILABLE)
    )


def _http_status(error: anthropic.APIStatusError) -> int:
    """Return the HTTP status that an error stands for. Mid-stream it is 200, and the real one is elsewhere."""
    bedrock_name = error.response.headers.get("x-amzn-errortype", str(error.type)).partition(":")[0]
    if status := _BEDROCK_STATUSES.get(bedrock_name.lower()):
        return status
    match error.body:
        case {"error": {"code": int(status)}} if error.status_code == 200:  # Vertex
            return status
    return error.status_code


def _code_of_text(text: str) -> Code.ValueType | None:
    return next((code for code, pattern in _BY_TEXT.items() if re.search(pattern, text, re.IGNORECASE)), None)


def _retry_after(header: str | None) -> float | None:
    """Return the seconds in a Retry-After header, which holds a number or a date. None means that it has neither."""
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
