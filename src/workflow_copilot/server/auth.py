"""Who is calling, and what they may call."""

import secrets
from collections.abc import Mapping

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.server import fields
from workflow_copilot.settings import Settings
from workflow_copilot.store import Tx, organizations
from workflow_copilot.store.organizations import Scope
from workflow_copilot.v1.errors_pb2 import ErrorReason

FULL_SCOPE_ONLY = {"PublishWorkflow", "LinkWorkflow", "DeleteWorkflow", "DeleteChat"}


async def identify(tx: Tx, settings: Settings, metadata: Mapping[str, str], own_key: str = "") -> Caller:
    """Nothing is cached, so a new key, a revoked key and a changed setting hold from the next call."""
    actor = fields.name("x-actor", metadata.get("x-actor", ""))
    if settings.organization_header and (name := metadata.get(settings.organization_header)):
        if not organizations.NAME.fullmatch(name):
            raise invalid(settings.organization_header, "is not one organization's name")
        return Caller(await organizations.get(tx, name), actor)
    if (key := _key_in(metadata)) and (found := await organizations.find_by_key(tx, key)):
        return Caller(found[0], actor, found[1])
    if own_key:
        admitted = secrets.compare_digest(key.encode(), own_key.encode())
    else:
        admitted = not settings.organization_header and not await organizations.any_key_was_created(tx)
    if admitted:
        return Caller(await organizations.get(tx, organizations.DEFAULT), actor)
    message = "The API key is unknown or revoked" if key else "Send an API key, as x-api-key or as a bearer token"
    raise ServiceError(ErrorReason.ERROR_REASON_UNAUTHENTICATED, message)


def _key_in(metadata: Mapping[str, str]) -> str:
    scheme, _, token = metadata.get("authorization", "").partition(" ")
    return (metadata.get("x-api-key") or (token if scheme.lower() == "bearer" else "")).strip()


def authorize(scope: Scope, service: str, method: str) -> None:
    if scope == "full" or service == "ConversionService" or (scope == "edit" and method not in FULL_SCOPE_ONLY):
        return
    message = f"A key with the scope {scope!r} may not call {method}"
    raise ServiceError(ErrorReason.ERROR_REASON_SCOPE_DENIED, message, scope=scope, method=method)
