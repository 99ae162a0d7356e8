"""Serves AdminService: organizations and their settings, API keys, and usage.

The `keys` and `organizations` commands also call it directly, with no server between, when they are given a database.
"""

import asyncio
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any, get_args

from google.protobuf.struct_pb2 import Struct
from pydantic import ValidationError

from workflow_copilot import encryption, revocation
from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.resources import Resources
from workflow_copilot.server import fields
from workflow_copilot.store import Tx, deletion, event_log, organizations, scratch_runs, usage
from workflow_copilot.store.database import is_outage, now_micros, timestamp
from workflow_copilot.store.organizations import SETTINGS, ApiKey, Organization, Scope
from workflow_copilot.telemetry import log
from workflow_copilot.text import one_line, without_pydantic_prefix
from workflow_copilot.v1 import admin_pb2 as pb
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.event_pb2 import Event, KeyCreated, KeyRevoked, OrganizationChanged
from workflow_copilot.workers import fairness

STORED = "(stored)"
"""What is shown in place of a stored Skyvern key."""
_KEY_SETTINGS = ("skyvern_key", "skyvern_key_file")
NOTICE_SECONDS = 5 * revocation.POLL_SECONDS
"""How long replicas get to notice that an organization is being deleted, and to end its open calls."""
USAGE_DAYS = 30
LAST_SECOND = 253_402_300_799  # A Timestamp ends with the year 9999.


class AdminService:
    def __init__(self, resources: Resources, key_folder: Path | None) -> None:
        """`key_folder` is the only folder in which an organization's skyvern_key_file may lie."""
        self._resources = resources
        self._database = resources.database
        self._key_folder = key_folder

    async def ListOrganizations(self, request: pb.ListOrganizationsRequest, _: Caller) -> pb.ListOrganizationsResponse:
        found, token = await self._database.read(organizations.list_all, fields.page(request))
        return pb.ListOrganizationsResponse(organizations=map(_organization_to_wire, found), next_page_token=token)

    async def GetOrganization(self, request: pb.GetOrganizationRequest, _: Caller) -> pb.GetOrganizationResponse:
        name = _checked_name(request.organization)
        if not await self._database.read(organizations.exists, name):
            reason = ErrorReason.ERROR_REASON_ORGANIZATION_NOT_FOUND
            raise ServiceError(reason, f"There is no organization {name!r}", organization=name)
        found = await self._database.read(organizations.get, name)
        return pb.GetOrganizationResponse(organization=_organization_to_wire(found))

    async def UpdateOrganization(
        self, request: pb.UpdateOrganizationRequest, caller: Caller
    ) -> pb.UpdateOrganizationResponse:
        name, wanted = _checked_name(request.organization), validate_settings(settings_to_dict(request.settings))

        async def update(tx: Tx) -> Organization:
            is_new = await organizations.lock(tx, name)
            before = await organizations.get(tx, name)
            values = _with_one_skyvern_key(wanted, before)
            if skyvern_key := values.get("skyvern_key"):
                encrypted = encryption.encrypt(self._resources.settings, skyvern_key, before.skyvern_key)
                values = values | {"skyvern_key": encrypted}
            after = await organizations.update(tx, name, **values)
            changed = [setting for setting in SETTINGS if getattr(before, setting) != getattr(after, setting)]
            if after.skyvern_key_file and {"skyvern_key_file", "skyvern_url"}.intersection(changed):
                _require_key_file_in(self._key_folder, after.skyvern_key_file)
            if changed or is_new:
                event = Event(organization_changed=OrganizationChanged(settings=changed))
                await event_log.append(tx, name, caller.author, event)
            return after

        return pb.UpdateOrganizationResponse(organization=_organization_to_wire(await self._database.write(update)))

    async def DeleteOrganization(
        self, request: pb.DeleteOrganizationRequest, _: Caller
    ) -> pb.DeleteOrganizationResponse:
        left = await _delete_organization(self._resources, _checked_name(request.organization))
        return pb.DeleteOrganizationResponse(scratch_workflow_ids_left=left)

    async def CreateKey(self, request: pb.CreateKeyRequest, caller: Caller) -> pb.CreateKeyResponse:
        name, scope = _checked_name(request.organization), _checked_scope(request.scope or "full")
        expire_time = _expire_time(request)

        async def create(tx: Tx) -> pb.CreateKeyResponse:
            secret = await organizations.create_key(tx, name, one_line(request.name, 100), scope, expire_time)
            key = _key_to_wire(await organizations.get_key(tx, secret))
            created = KeyCreated(key_id=key.key_id, scope=scope)
            if expire_time:
                created.expire_time.CopyFrom(key.expire_time)
            await event_log.append(tx, name, caller.author, Event(key_created=created))
            return pb.CreateKeyResponse(key=key, secret=secret)

        return await self._database.write(create)

    async def ListKeys(self, request: pb.ListKeysRequest, _: Caller) -> pb.ListKeysResponse:
        name, page = request.organization and _checked_name(request.organization), fields.page(request)
        found, token = await self._database.read(organizations.list_keys, name, page)
        return pb.ListKeysResponse(keys=map(_key_to_wire, found), next_page_token=token)

    async def RevokeKey(self, request: pb.RevokeKeyRequest, caller: Caller) -> pb.RevokeKeyResponse:
        id_or_key = one_line(request.key, 200)

        async def revoke(tx: Tx) -> ApiKey:
            was_revoked_now = await organizations.revoke_key(tx, id_or_key)
            key = await organizations.get_key(tx, id_or_key)
            if was_revoked_now:
                event = Event(key_revoked=KeyRevoked(key_id=key.id))
                await event_log.append(tx, key.organization, caller.author, event)
            return key

        return pb.RevokeKeyResponse(key=_key_to_wire(await self._database.write(revoke)))

    async def ListUsage(self, request: pb.ListUsageRequest, _: Caller) -> pb.ListUsageResponse:
        name, page = request.organization and _checked_name(request.organization), fields.page(request)
        last = _parse_day("last_day", request.last_day) if request.last_day else usage.today()
        first = _parse_day("first_day", request.first_day) if request.first_day else last - USAGE_DAYS + 1
        if first > last:
            raise invalid("first_day", "is after the last day")
        days, token = await self._database.read(usage.list_days, name, first, last, page)
        return pb.ListUsageResponse(days=days, next_page_token=token)


def settings_to_dict(settings: Struct) -> dict[str, Any]:
    """Convert a Struct of settings to a dict in the order of SETTINGS, with whole floats turned back into integers."""
    names = [name for name in SETTINGS if name in settings] + sorted(settings.fields.keys() - SETTINGS.keys())
    values = {name: settings[name] if settings.fields[name].WhichOneof("kind") else None for name in names}
    return {name: int(it) if isinstance(it, float) and it.is_integer() else it for name, it in values.items()}


def validate_settings(given: Mapping[str, object]) -> dict[str, Any]:
    """Check changes to an organization's settings, and return the values to store. None asks for the default."""
    if unknown := sorted(given.keys() - SETTINGS.keys()):
        raise invalid("settings", f"has no {one_line(unknown[0], 60)!r}; there are: {', '.join(SETTINGS)}")
    values = {name: value for name, value in given.items() if value is not None}
    try:
        valid = Organization.model_validate({"name": "", **values}, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        problem = without_pydantic_prefix(first["msg"]).removeprefix("Input ").removeprefix("String ")
        raise invalid(f"settings.{first['loc'][0]}", problem) from None
    return {name: getattr(valid, name) for name in given}


def _with_one_skyvern_key(changes: dict[str, Any], before: Organization) -> dict[str, Any]:
    """Return `changes`, extended so that setting `skyvern_key` or `skyvern_key_file` clears the other.

    Raises ServiceError for a new `skyvern_url` with no new key, so that the old key is never sent to another server.
    """
    if changes.get("skyvern_key") == STORED:  # Settings that were read are being written back.
        changes = {name: value for name, value in changes.items() if name != "skyvern_key"}
    keys = [name for name in _KEY_SETTINGS if changes.get(name)]
    if len(keys) > 1:
        raise invalid("settings.skyvern_key", "cannot go with skyvern_key_file")
    url = changes.get("skyvern_url", before.skyvern_url)
    if url and url != before.skyvern_url and not keys:
        raise invalid("settings.skyvern_url", "needs skyvern_key or skyvern_key_file with it")
    return dict.fromkeys(_KEY_SETTINGS) | changes if keys or url != before.skyvern_url else changes


def _require_key_file_in(folder: Path | None, file: str) -> None:
    """Raise ServiceError unless `file` is in `folder`, so that an admin call cannot send out any file as a key."""
    if folder is None:
        raise invalid("settings.skyvern_key_file", "can be set over gRPC only if the service has --skyvern-key-folder")
    if ".." in Path(file).parts or not Path(file).is_relative_to(folder.absolute()):
        raise invalid("settings.skyvern_key_file", f"must be in {folder.absolute()}")


async def _delete_organization(resources: Resources, name: str) -> list[str]:
    """Erase all that is stored for the organization. Returns the ids of its scratch workflows that remain in Skyvern.

    Its calls, turns and jobs may be under way on any replica, and would write new rows meanwhile. So it is first marked
    as being deleted and its keys are revoked, which stops that work. Then its data is erased, and last its own row. If
    this is interrupted, the organization stays closed until the deletion is repeated.
    """
    database = resources.database
    marked = await deletion.write(database, deletion.begin_organization, name)
    await asyncio.sleep(NOTICE_SECONDS)
    while await database.read_committed(deletion.has_work_under_way, marked):
        await asyncio.sleep(revocation.POLL_SECONDS)

    try:
        # This comes first, since a test run may still be acting on a real site.
        left = await _remove_scratch_workflows(resources, name)
    finally:
        while await deletion.write(database, deletion.erase_some_of_organization, marked):
            pass
        await database.purge_deleted()
    await deletion.write(database, deletion.finish_organization, marked)
    await database.purge_deleted()
    log.info("organization deleted", organization=name, scratch_workflows_left=left)
    return left


async def _remove_scratch_workflows(resources: Resources, name: str) -> list[str]:
    """Delete the organization's temporary ("scratch") workflows from Skyvern. Returns the ids of those that remain.

    Raises ServiceError instead if the failure is temporary.
    """
    # Skyvern's client is imported late, since it would slow the start of every other admin command.
    from workflow_copilot.runs import scratch
    from workflow_copilot.skyvern.errors import is_transient

    fairness.set_tenant(name)
    organization, left = await resources.database.read(organizations.get, name), []
    for row in await resources.database.read(scratch_runs.list_not_removed, name):
        try:
            await scratch.remove(resources, organization, row)
        except ServiceError as error:
            if is_outage(error):
                raise
            if is_transient(error):
                message = (
                    f"{error.message}. The organization is closed and its data is erased, but a scratch workflow "
                    "is still in Skyvern. Delete it again later, or first unset its skyvern_url to leave that there"
                )
                raise ServiceError(error.reason, message, retry_after=error.retry_after) from None
            if row.scratch_id:
                left.append(row.scratch_id)
    return left


def _checked_name(name: str) -> str:
    if not organizations.NAME.fullmatch(name):
        raise invalid("organization", f"must be {organizations.NAME_IN_WORDS}")
    return name


def _checked_scope(name: str) -> Scope:
    scopes: tuple[Scope, ...] = get_args(Scope)
    if name not in scopes:
        raise invalid("scope", f"must be one of {', '.join(scopes)}")
    return name


def _expire_time(request: pb.CreateKeyRequest) -> int | None:
    if not request.HasField("expire_time"):
        return None
    micros = request.expire_time.seconds * 1_000_000 + request.expire_time.nanos // 1000
    if not now_micros() < micros < (LAST_SECOND + 1) * 1_000_000:
        raise invalid("expire_time", "must be in the future, and before the year 10000")
    return micros


def _parse_day(field: str, text: str) -> int:
    try:
        return (date.fromisoformat(text) - usage.EPOCH).days
    except ValueError:
        raise invalid(field, "is not a day, such as 2026-03-01") from None


def _organization_to_wire(organization: Organization) -> pb.Organization:
    message = pb.Organization(name=organization.name, mesh_quotas=organization.mesh_quotas)
    message.settings.update(organization.model_dump(exclude_none=True, exclude={"mesh_quotas"}))
    if organization.skyvern_key:
        message.settings["skyvern_key"] = STORED
    return message


def _key_to_wire(key: ApiKey) -> pb.ApiKey:
    message = pb.ApiKey(key_id=key.id, organization=key.organization, name=key.name, scope=key.scope)
    message.create_time.CopyFrom(timestamp(key.create_time))
    message.state = pb.KEY_STATE_ACTIVE
    if key.expire_time:
        message.expire_time.CopyFrom(timestamp(key.expire_time))
        if key.expire_time <= now_micros():
            message.state = pb.KEY_STATE_EXPIRED
    if key.revoke_time:
        message.revoke_time.CopyFrom(timestamp(key.revoke_time))
        message.state = pb.KEY_STATE_REVOKED
    return message
