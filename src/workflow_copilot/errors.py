"""ServiceError, which fails a call for an expected reason. `server.statuses` turns it into a gRPC status."""

from workflow_copilot.v1.errors_pb2 import ErrorReason


class ServiceError(Exception):
    """An error for the client, with a machine-readable `reason`. Values in the message also go into `metadata`."""

    def __init__(
        self, reason: ErrorReason.ValueType, message: str, *, retry_after: float | None = None, **metadata: object
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.retry_after = retry_after
        self.metadata = {key: str(value) for key, value in metadata.items()}


def invalid(field: str, problem: str) -> ServiceError:
    """Return the INVALID_FIELD error. Its message is the name of the field, followed by `problem`."""
    return ServiceError(ErrorReason.ERROR_REASON_INVALID_FIELD, f"{field} {problem}", field=field)


def too_large(field: str, size: int, limit: int, unit: str) -> ServiceError:
    message = f"{field} has {size:,} {unit}; the limit is {limit:,}"
    return ServiceError(ErrorReason.ERROR_REASON_LIMIT_EXCEEDED, message, field=field, size=size, limit=limit)


def not_found(kind: str, identifier: str) -> ServiceError:
    """Return the NOT_FOUND error for a kind of thing, such as a chat. Another organization's id gets the same error."""
    reason = ErrorReason.Value(f"ERROR_REASON_{kind.upper()}_NOT_FOUND")
    error = ServiceError(reason, f"There is no {kind} {identifier!r}")
    error.metadata[f"{kind}_id"] = identifier
    return error
