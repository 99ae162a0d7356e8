"""What a key may call."""

from workflow_copilot.errors import ServiceError
from workflow_copilot.store.organizations import Scope
from workflow_copilot.v1.errors_pb2 import ErrorReason

NARROWEST_FIRST: tuple[Scope, ...] = ("convert", "read", "edit", "full")
"""Each scope includes those before it."""

NEEDED: dict[str, Scope] = {
    # ConversionService
    "ConvertYaml": "convert",
    "ExportYaml": "convert",
    "EditYaml": "convert",
    "DiffYaml": "convert",
    "DryRun": "convert",
    # CopilotService
    "SendMessage": "edit",
    "WatchTurn": "read",
    "RetryTurn": "edit",
    "ResumeTurn": "edit",
    "SteerTurn": "edit",
    "CancelTurn": "edit",
    "GetTurn": "read",
    "GetChatHistory": "read",
    "ListChats": "read",
    "UpdateChat": "edit",
    "DeleteChat": "full",
    "GetProposal": "read",
    "AcceptProposal": "edit",
    "RejectProposal": "edit",
    # WorkflowService
    "CreateWorkflow": "edit",
    "GetWorkflow": "read",
    "UpdateWorkflow": "edit",
    "ListWorkflows": "read",
    "ListWorkflowVersions": "read",
    "RestoreWorkflowVersion": "edit",
    "GetCases": "read",
    "UpdateCases": "edit",
    "DeleteWorkflow": "full",
    "ImportWorkflow": "edit",
    "LinkWorkflow": "full",
    "PublishWorkflow": "edit",  # For validate_only; see `authorize_for_real`.
    # AccountService
    "ListSkyvernWorkflows": "read",
    "GetSkyvernWorkflow": "read",
    "ListReleases": "read",
    "RollBackWorkflow": "edit",  # Likewise.
    # EventService
    "StreamEvents": "read",
    # ActivityService
    "RecordRun": "edit",
    "GetRun": "read",
    "ListRuns": "read",
    "ReplayRuns": "read",
    "DeleteRun": "full",
    "GenerateActivityStatus": "edit",
    "BackfillActivityStatuses": "edit",
    "SyncRuns": "edit",
    "ListIncidents": "read",
    "GetIncident": "read",
    "UpdateIncident": "edit",
}
"""The narrowest scope that may call each RPC. One that is missing here is open to no organization."""


def authorize(scope: Scope, method: str) -> None:
    # During a rolling upgrade, a key may have a scope that only newer replicas know.
    is_known = scope in NARROWEST_FIRST and method in NEEDED
    if not is_known or NARROWEST_FIRST.index(scope) < NARROWEST_FIRST.index(NEEDED[method]):
        raise _denied(scope, method)


def authorize_for_real(scope: Scope, method: str, validate_only: bool) -> None:
    """Changing Skyvern takes the full scope. Asking what would change does not."""
    if scope != "full" and not validate_only:
        raise _denied(scope, method, " but with validate_only")


def _denied(scope: Scope, method: str, exception: str = "") -> ServiceError:
    message = f"A key with the scope {scope!r} may not call {method}{exception}"
    return ServiceError(ErrorReason.ERROR_REASON_SCOPE_DENIED, message, scope=scope, method=method)
