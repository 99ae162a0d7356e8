"""AdminService. The commands call it too, with no server between, when they are given the database."""

from datetime import date
from pathlib import Path
from typing import get_args

from workflow_copilot import encryption
from workflow_copilot.admin import changes
from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, event_log, organizations, usage
from workflow_copilot.store.database import now_micros, timestamp
from workflow_copilot.store.organizations import ApiKey, Organization, Scope
from workflow_copilot.store.paging import Page
from workflow_copilot.text import one_line
from workflow_copilot.v1 import admin_pb2 as pb
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.event_pb2 import Event, KeyCreated, KeyRevoked, OrganizationChanged

USAGE_DAYS = 30
LAST_SECOND = 253_402_300_799  # Of the year 9999, where a Timestamp ends.


class AdminService:
    def __init__(self, resources: Resources, key_folder: Path | None) -> None:
        """`key_folder` is where an organization's skyvern_key_file may be."""
        self._resources = resources
        self._database = resources.database
        self._key_folder = key_folder

    async def ListOrganizations(self, request: pb.ListOrganizationsRequest, _: Caller) -> pb.ListOrganizationsResponse:
        found, token = await self._database.read(organizations.list_all, Page(request.page_size, request.page_token))
        return pb.ListOrganizationsResponse(organizations=map(_organization, found), next_page_token=token)

    async def GetOrganization(self, request: pb.GetOrganizationRequest, _: Caller) -> pb.GetOrganizationResponse:
        name = _name(request.organization)
        if not await self._database.read(organizations.exists, name):
            reason = ErrorReason.ERROR_REASON_ORGANIZATION_NOT_FOUND
            raise ServiceError(reason, f"There is no organization {name!r}", organization=name)
        found = await self._database.read(organizations.get, name)
        return pb.GetOrganizationResponse(organization=_organization(found))

    async def UpdateOrganization(
        self, request: pb.UpdateOrganizationRequest, caller: Caller
    ) -> pb.UpdateOrganizationResponse:
        name, wanted = _name(request.organization), changes.checked(changes.plain(request.settings))

        async def update(tx: Tx) -> Organization:
            is_new = await organizations.lock(tx, name)
            before = await organizations.get(tx, name)
            values = changes.with_one_skyvern_key(wanted, before)
            if skyvern_key := values.get("skyvern_key"):
                encrypted = encryption.encrypt(self._resources.settings, skyvern_key, before.skyvern_key)
                values = values | {"skyvern_key": encrypted}
            after = await organizations.update(tx, name, **values)
            changed = [setting for setting in changes.SETTINGS if getattr(before, setting) != getattr(after, setting)]
            if after.skyvern_key_file and {"skyvern_key_file", "skyvern_url"}.intersection(changed):
                changes.require_key_file_in(self._key_folder, after.skyvern_key_file)
            if changed or is_new:
                event = Event(organization_changed=OrganizationChanged(settings=changed))
                await event_log.append(tx, name, caller.author, event)
            return after

        return pb.UpdateOrganizationResponse(organization=_organization(await self._database.write(update)))

    async def DeleteOrganization(
        self, request: pb.DeleteOrganizationRequest, _: Caller
    ) -> pb.DeleteOrganizationResponse:
        # Imported here, since it brings in Skyvern's client, which would slow the start of every other command.
        from workflow_copilot.admin.deletion import delete_organization

        left = await delete_organization(self._resources, _name(request.organization))
        return pb.DeleteOrganizationResponse(scratch_workflow_ids_left=left)

    async def CreateKey(self, request: pb.CreateKeyRequest, caller: Caller) -> pb.CreateKeyResponse:
        name, scope, expire_time = _name(request.organization), _scope(request.scope or "full"), _expire_time(request)

        async def create(tx: Tx) -> pb.CreateKeyResponse:
            secret = await organizations.create_key(tx, name, one_line(request.name, 100), scope, expire_time)
            key = _key(await organizations.get_key(tx, secret))
            created = KeyCreated(key_id=key.key_id, scope=scope)
            if expire_time:
                created.expire_time.CopyFrom(key.expire_time)
            await event_log.append(tx, name, caller.author, Event(key_created=created))
            return pb.CreateKeyResponse(key=key, secret=secret)

        return await self._database.write(create)

    async def ListKeys(self, request: pb.ListKeysRequest, _: Caller) -> pb.ListKeysResponse:
        name, page = request.organization and _name(request.organization), Page(request.page_size, request.page_token)
        found, token = await self._database.read(organizations.list_keys, name, page)
        return pb.ListKeysResponse(keys=map(_key, found), next_page_token=token)

    async def RevokeKey(self, request: pb.RevokeKeyRequest, caller: Caller) -> pb.RevokeKeyResponse:
        id_or_key = one_line(request.key, 200)

        async def revoke(tx: Tx) -> ApiKey:
            was_revoked_now = await organizations.revoke_key(tx, id_or_key)
            key = await organizations.get_key(tx, id_or_key)
            if was_revoked_now:
                event = Event(key_revoked=KeyRevoked(key_id=key.id))
                await event_log.append(tx, key.organization, caller.author, event)
            return key

        return pb.RevokeKeyResponse(key=_key(await self._database.write(revoke)))

    async def ListUsage(self, request: pb.ListUsageRequest, _: Caller) -> pb.ListUsageResponse:
        name, page = request.organization and _name(request.organization), Page(request.page_size, request.page_token)
        last = _day("last_day", request.last_day) if request.last_day else usage.today()
        first = _day("first_day", request.first_day) if request.first_day else last - USAGE_DAYS + 1
        if first > last:
            raise invalid("first_day", "is after the last day")
        days, token = await self._database.read(usage.list_days, name, first, last, page)
        return pb.ListUsageResponse(days=days, next_page_token=token)


def _name(name: str) -> str:
    if not organizations.NAME.fullmatch(name):
        raise invalid("organization", f"must be {organizations.NAME_IN_WORDS}")
    return name


def _scope(name: str) -> Scope:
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


def _day(field: str, text: str) -> int:
    try:
        return (date.fromisoformat(text) - usage.EPOCH).days
    except ValueError:
        raise invalid(field, "is not a day, such as 2026-03-01") from None


def _organization(organization: Organization) -> pb.Organization:
    message = pb.Organization(name=organization.name, mesh_quotas=organization.mesh_quotas)
    message.settings.update(changes.shown(organization))
    return message


def _key(key: ApiKey) -> pb.ApiKey:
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
