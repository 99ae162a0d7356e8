"""The one mapping from errors to gRPC statuses."""

from datetime import timedelta

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from workflow_copilot import telemetry
from workflow_copilot.errors import ServiceError
from workflow_copilot.text import clip
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.workers.pool import CapExceeded

DOMAIN = "workflow-copilot"

_REASONS = {
    grpc.StatusCode.INVALID_ARGUMENT: (
        "INVALID_FIELD LIMIT_EXCEEDED CHAT_WORKFLOW_MISMATCH REQUEST_ID_REUSED EDIT_REFUSED"
    ),
    grpc.StatusCode.NOT_FOUND: (
        "WORKFLOW_NOT_FOUND VERSION_NOT_FOUND CHAT_NOT_FOUND TURN_NOT_FOUND PROPOSAL_NOT_FOUND RUN_NOT_FOUND "
        "SKYVERN_WORKFLOW_NOT_FOUND INCIDENT_NOT_FOUND ORGANIZATION_NOT_FOUND KEY_NOT_FOUND"
    ),
    grpc.StatusCode.ALREADY_EXISTS: "EXTERNAL_ID_TAKEN SKYVERN_WORKFLOW_TAKEN",
    grpc.StatusCode.ABORTED: "STALE_VERSION STALE_CASES MERGE_CONFLICT STALE_SEQUENCE STALE_TURN SKYVERN_COPY_CHANGED",
    grpc.StatusCode.FAILED_PRECONDITION: (
        "TURN_IN_PROGRESS TURN_NOT_PAUSED TURN_NOT_RETRYABLE PROPOSAL_NOT_PENDING MODEL_NOT_CONFIGURED "
        "SKYVERN_NOT_CONFIGURED SKYVERN_REFUSED WORKFLOW_INVALID PUBLISH_HAS_WARNINGS TURN_ENDED "
        "PUBLISH_REFUSED ENCRYPTION_NOT_CONFIGURED"
    ),
    grpc.StatusCode.OUT_OF_RANGE: "EVENTS_EXPIRED CURSOR_EXPIRED",
    grpc.StatusCode.UNAUTHENTICATED: "UNAUTHENTICATED",
    grpc.StatusCode.PERMISSION_DENIED: "SCOPE_DENIED ADMIN_CLOSED",
    grpc.StatusCode.RESOURCE_EXHAUSTED: "TOO_MANY_TURNS TOKEN_QUOTA_SPENT STORAGE_FULL OVER_SHARE TOO_MANY_VERSIONS",
    grpc.StatusCode.UNAVAILABLE: "OVERLOADED DRAINING DATABASE_UNAVAILABLE SKYVERN_UNAVAILABLE",
    grpc.StatusCode.INTERNAL: "INTERNAL",
}
CODES = {reason: code for code, reasons in _REASONS.items() for reason in reasons.split()}
# The counters start at zero, or Prometheus would not see the first of each as a rise.
_REFUSALS = {reason: telemetry.REFUSALS.labels(reason) for reason in CODES}


def to_status(error: Exception) -> grpc.Status:
    """Return the gRPC status for an error. An unexpected one is logged, and the caller gets only its id in the log."""
    if isinstance(error, CapExceeded):
        message = f"Work on this request was stopped: {error}"
        error = ServiceError(ErrorReason.ERROR_REASON_LIMIT_EXCEEDED, message, field="request", limit=error.cap)
    if not isinstance(error, ServiceError):
        reference = telemetry.new_reference()
        telemetry.log.error("call failed", reference=reference, exc_info=error)
        message = f"Something went wrong on our side (reference {reference})"
        error = ServiceError(ErrorReason.ERROR_REASON_INTERNAL, message, reference=reference)
    reason = ErrorReason.Name(error.reason).removeprefix("ERROR_REASON_")
    _REFUSALS[reason].inc()
    metadata = {key: _clip_bytes(value, 400) for key, value in error.metadata.items()}
    status = status_pb2.Status(code=CODES[reason].value[0], message=_clip_bytes(error.message, 1000))
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain=DOMAIN, metadata=metadata))
    if error.retry_after is not None:
        status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay=timedelta(seconds=error.retry_after)))
    return rpc_status.to_status(status)


def _clip_bytes(text: str, max_bytes: int) -> str:
    """Cut a text to about `max_bytes`. Clients drop trailers over 8 KB, and the message is in them twice."""
    return clip(text, max_bytes).encode(errors="replace")[: max_bytes + 2].decode(errors="ignore")
