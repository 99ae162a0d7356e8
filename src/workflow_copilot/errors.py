"""ServiceError, which fails a call for an expected reason. `server.statuses` turns it into a gRPC status."""

from workflow_copilot.v1.errors_pb2 import ErrorReason

_KINDS_OF_ID = {
    "wf_": ("this service's id of a workflow", "workflow_id"),
    "wpid_": ("Skyvern's id of a workflow", "skyvern_workflow_id"),
    "w_": ("Skyvern's id of one version of a workflow", ""),
    "wr_": ("Skyvern's id of a run", "run_id"),
    "wrb_": ("Skyvern's id of one block of a run", ""),
    "chat_": ("the id of a chat", "chat_id"),
    "turn_": ("the id of a turn", "turn_id"),
    "prop_": ("the id of a proposal", "proposal_id"),
    "inc_": ("the id of an incident", "incident_id"),
}
"""What an id is by its prefix, and the request field that takes it."""
_HOW_TO_GET = {
    ("wpid_", "workflow_id"): "GetWorkflow or ImportWorkflow with it as skyvern_workflow_id gives the workflow_id",
    ("w_", "workflow_id"): "give ImportWorkflow the workflow's wpid_ id, which is in its address in Skyvern",
    ("wr_", "workflow_id"): "GetRun with it as run_id gives the run's workflow_id",
    ("wf_", "skyvern_workflow_id"): "use the wpid_ id, which is in the workflow's address in Skyvern",
    ("w_", "skyvern_workflow_id"): "use the wpid_ id, which is in the workflow's address in Skyvern",
    ("wr_", "skyvern_workflow_id"): "use the wpid_ id of the run's workflow, which is in its address in Skyvern",
    ("wpid_", "run_id"): "use the wr_ id of one of its runs, which Skyvern and ListRuns show",
    ("wf_", "run_id"): "use the id of one of its runs, which ListRuns shows",
    ("wrb_", "run_id"): "use the run's own id, which begins with wr_",
    ("inc_", "run_id"): "use the id of one of its runs, which `incidents` and ListIncidents show",
    ("wr_", "incident_id"): "`incidents` and ListIncidents show the incidents, whose ids begin with inc_",
}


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


def invalid(field: str, problem: str, subject: str = "") -> ServiceError:
    """Return the INVALID_FIELD error. Its message is the name of the field, followed by `problem`.

    If a person can cause the error, and not only a program, give a `subject` in their words to replace that name.
    """
    return ServiceError(ErrorReason.ERROR_REASON_INVALID_FIELD, f"{subject or field} {problem}", field=field)


def too_large(field: str, size: int, limit: int, unit: str, subject: str = "") -> ServiceError:
    """Return the LIMIT_EXCEEDED error. `subject` is as for `invalid`."""
    message = f"{subject or field} has {size:,} {unit}; the limit is {limit:,}"
    return ServiceError(ErrorReason.ERROR_REASON_LIMIT_EXCEEDED, message, field=field, size=size, limit=limit)


def not_found(kind: str, identifier: str) -> ServiceError:
    """Return the NOT_FOUND error for a kind of thing, such as a chat. Another organization's id gets the same error."""
    reason = ErrorReason.Value(f"ERROR_REASON_{kind.upper()}_NOT_FOUND")
    error = ServiceError(reason, f"There is no {kind} {identifier!r}{wrong_kind_hint(f'{kind}_id', identifier)}")
    error.metadata[f"{kind}_id"] = identifier
    return error


def wrong_kind_hint(field: str, identifier: str) -> str:
    """If an id's prefix shows that it does not belong in `field`, return sentences to append to its error, or "".

    It goes by the id's form alone, so it tells nothing of what any organization has.
    """
    prefix = "".join(identifier.strip().partition("_")[:2])
    what, own_field = _KINDS_OF_ID.get(prefix, ("", field))
    if own_field == field:
        return ""
    advice = _HOW_TO_GET.get((prefix, field)) or (own_field and f"it belongs in {own_field}")
    return f". That looks like {what}{f'; {advice}' if advice else ''}"


def draining() -> ServiceError:
    """Return the error that ends calls and streams when the replica shuts down."""
    return ServiceError(ErrorReason.ERROR_REASON_DRAINING, "This replica is shutting down", retry_after=0.1)
