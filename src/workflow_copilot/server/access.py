"""Authentication and authorization: finds out who is calling, and whether their key's scope allows the RPC."""

import secrets
from collections.abc import Mapping

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.revocation import organization_deleted
from workflow_copilot.server import fields
from workflow_copilot.settings import ENV_PREFIX, Settings
from workflow_copilot.store import Database, organizations
from workflow_copilot.store.organizations import Organization, Scope
from workflow_copilot.v1.errors_pb2 import ErrorReason


async def identify(database: Database, settings: Settings, metadata: Mapping[str, str], own_key: str) -> Caller:
    """Return the caller that a call's headers name, or raise ServiceError.

    Nothing is cached, so a new key, a revoked key and a changed setting all hold from the next call.
    """
    caller = await _find_caller(database, settings, metadata, own_key)
    if caller.organization.being_deleted:
        raise organization_deleted()
    return caller


async def _find_caller(database: Database, settings: Settings, metadata: Mapping[str, str], own_key: str) -> Caller:
    actor = _actor_in(metadata)
    if settings.organization_header and (name := metadata.get(settings.organization_header)):
        if not organizations.NAME.fullmatch(name):
            raise invalid(settings.organization_header, "is not one organization's name")
        return Caller(await _from_mesh(database, settings, name), actor)
    if (key := _key_in(metadata)) and (found := await database.read_committed(organizations.find_by_key, key)):
        organization, scope, key_id = found
        return Caller(organization, actor, scope, key_id)
    if own_key:
        admitted = secrets.compare_digest(key.encode(), own_key.encode())
    else:
        admitted = _may_be_anonymous(settings) and not await database.read_committed(organizations.any_key_was_created)
    if admitted:
        return Caller(await database.read_committed(organizations.get, organizations.DEFAULT), actor)
    message = (
        "The API key is unknown, revoked or expired" if key else "Send an API key, as x-api-key or as a bearer token"
    )
    raise ServiceError(ErrorReason.ERROR_REASON_UNAUTHENTICATED, message)


def identify_operator(settings: Settings, metadata: Mapping[str, str]) -> Caller:
    """Return the caller of AdminService, or raise ServiceError unless the headers hold an operator's key."""
    if not settings.operator_key:
        message = "AdminService is closed, since the service has no operator's key"
        raise ServiceError(ErrorReason.ERROR_REASON_ADMIN_CLOSED, message, setting=f"{ENV_PREFIX}OPERATOR_KEY")
    sent = _key_in(metadata).encode()
    if not any(secrets.compare_digest(sent, key.encode()) for key in settings.operator_key.split(",")):
        raise ServiceError(ErrorReason.ERROR_REASON_UNAUTHENTICATED, "AdminService takes only the operator's key")
    return Caller.operator(_actor_in(metadata), key_id="operator")


def _may_be_anonymous(settings: Settings) -> bool:
    return not settings.organization_header and (settings.allow_unauthenticated or not settings.operator_key)


async def _from_mesh(database: Database, settings: Settings, name: str) -> Organization:
    """Return the organization that a service mesh named in --organization-header.

    The --mesh-* quotas are saved in its row, so that they also apply to its background jobs.
    """
    defaults = {
        "daily_token_quota": settings.mesh_daily_token_quota,
        "max_concurrent_turns": settings.mesh_max_concurrent_turns,
        "max_versions": settings.mesh_max_versions,
    }
    quotas = {quota: limit for quota, limit in defaults.items() if limit is not None}
    organization = await database.read_committed(organizations.get, name)
    if organization.mesh_quotas != quotas and not organization.being_deleted:
        organization = await database.write(organizations.update, name, mesh_quotas=quotas)
    return organization


def _actor_in(metadata: Mapping[str, str]) -> str:
    return fields.name("x-actor", metadata.get("x-actor", ""))


def _key_in(metadata: Mapping[str, str]) -> str:
    scheme, _, token = metadata.get("authorization", "").partition(" ")
    return (metadata.get("x-api-key") or (token if scheme.lower() == "bearer" else "")).strip()


SCOPES: tuple[Scope, ...] = ("convert", "read", "edit", "full")
"""The scopes that a key can have. Each includes those before it."""

REQUIRED_SCOPES: dict[str, Scope] = {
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
    "GetCaller": "read",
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
    "PublishWorkflow": "edit",  # Only with validate_only; see `authorize_publishing`.
    # AccountService
    "ListSkyvernWorkflows": "read",
    "GetSkyvernWorkflow": "read",
    "ListReleases": "read",
    "RollBackWorkflow": "edit",  # Only with validate_only; see `authorize_publishing`.
    # EventService
    "StreamEvents": "read",
    # ActivityService
    "RecordRun": "edit",
    "GetRun": "read",
    "ListRuns": "read",
    "ReplayRuns": "read",
    "GetCosts": "read",
    "DeleteRun": "full",
    "GenerateActivityStatus": "edit",
    "BackfillActivityStatuses": "edit",
    "SyncRuns": "edit",
    "ListIncidents": "read",
    "GetIncident": "read",
    "UpdateIncident": "edit",
    "RerunIncident": "full",
}
"""The narrowest scope that may call each RPC. No organization may call an RPC that is missing here."""


def authorize(scope: Scope, method: str) -> None:
    """Raise SCOPE_DENIED unless a key with this scope may call the RPC."""
    # During a rolling upgrade, a key may have a scope that only newer replicas know.
    is_known = scope in SCOPES and method in REQUIRED_SCOPES
    if not is_known or SCOPES.index(scope) < SCOPES.index(REQUIRED_SCOPES[method]):
        raise _denied(scope, method)


def authorize_publishing(scope: Scope, method: str, validate_only: bool) -> None:
    """Raise SCOPE_DENIED for a change to Skyvern unless the key's scope is `full`, or the call is `validate_only`."""
    if scope != "full" and not validate_only:
        raise _denied(scope, method, " except with validate_only")


def _denied(scope: Scope, method: str, exception: str = "") -> ServiceError:
    message = f"A key with the scope {scope!r} may not call {method}{exception}"
    return ServiceError(ErrorReason.ERROR_REASON_SCOPE_DENIED, message, scope=scope, method=method)
