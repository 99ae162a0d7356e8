"""The errors of calls to Skyvern, and what each says about whether to try again."""

from workflow_copilot.errors import ServiceError
from workflow_copilot.v1.errors_pb2 import ErrorReason

NOT_ACTED = {"acted": "no"}
"""The metadata of an error after which the request surely had no effect."""


def unexpected_answer() -> ServiceError:
    """Build the error for an answer that does not have the form of Skyvern's API."""
    return refused("The answer from Skyvern's address is not one that Skyvern's API gives", 200)


def is_skyvern_error(error: ServiceError) -> bool:
    """Tell whether an error is about Skyvern, and not about this service."""
    return is_transient(error) or error.reason == ErrorReason.ERROR_REASON_SKYVERN_REFUSED


def is_transient(error: ServiceError) -> bool:
    """Tell whether Skyvern was unreachable, busy or failing, so that a later request may succeed."""
    return error.reason == ErrorReason.ERROR_REASON_SKYVERN_UNAVAILABLE


def is_rate_limit(error: ServiceError) -> bool:
    """Tell whether Skyvern answered HTTP 429, which means that it did not act on the request."""
    return error.metadata.get("http_status") == "429"


def may_still_act(error: ServiceError) -> bool:
    """Tell whether Skyvern may still be working on the request, because we or a gateway gave up waiting for it."""
    return "timeout_seconds" in error.metadata or error.metadata.get("http_status") == "504"


def surely_did_not_act(error: ServiceError) -> bool:
    """Tell whether a request never left, or was turned down. After any other error it may have taken effect."""
    status = int(error.metadata.get("http_status", 0))
    return "acted" in error.metadata or (400 <= status < 499 and status not in (408, 409))


def is_blocked(error: ServiceError) -> bool:
    """Tell whether a gateway, or this release of Skyvern, does not let requests through to a route."""
    status = error.metadata.get("http_status")
    return status in ("403", "405", "501") or (status == "404" and is_transient(error))


def unavailable(message: str, retry_after: float | None = None, **metadata: object) -> ServiceError:
    return ServiceError(ErrorReason.ERROR_REASON_SKYVERN_UNAVAILABLE, message, retry_after=retry_after or 2, **metadata)


def refused(message: str, status: int) -> ServiceError:
    return ServiceError(ErrorReason.ERROR_REASON_SKYVERN_REFUSED, message, http_status=status)
