"""Calls AdminService for `keys` and `organizations`: on a running service, or in this process on the database."""

import contextlib
import json
import os
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import typer
from google.protobuf.timestamp_pb2 import Timestamp

from workflow_copilot import encryption, telemetry
from workflow_copilot.caller import Caller
from workflow_copilot.cli.output import bad_input, in_words, stderr
from workflow_copilot.cli.running import pages, run
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.server import admin
from workflow_copilot.server.admin import AdminService
from workflow_copilot.settings import ENV_PREFIX, flag, load_settings
from workflow_copilot.store import open_database
from workflow_copilot.store.organizations import SETTINGS, Scope
from workflow_copilot.store.usage import TOKEN_KINDS
from workflow_copilot.text import one_line
from workflow_copilot.v1 import admin_pb2 as pb
from workflow_copilot.workers.pool import Workers


class Operator:
    """Calls an AdminService method by name: over gRPC if there is a `server`, and else in this process.

    With `create`, a SQLite file that --database names is created if it is missing.
    """

    def __init__(self, server: str | None, database: str | None, create: bool = False) -> None:
        if server and database:
            bad_input("give --server or --database, not both")
        # WORKFLOW_COPILOT_SERVER may be set just for other commands, so it counts only with an operator key.
        if not server and not database and os.environ.get(f"{ENV_PREFIX}OPERATOR_KEY"):
            server = os.environ.get(f"{ENV_PREFIX}SERVER")
        self.server = server
        self._database = database
        self._create = create or database is None

    def call(self, method: str, request: Any) -> Any:
        return self.pages(method, request)[0]

    def pages(self, method: str, request: Any) -> list[Any]:
        async def ask() -> list[Any]:
            async with self._remote(method) if self.server else self._direct(method) as call:
                return [page async for page in pages(call, request)]

        return run(ask())

    @contextlib.asynccontextmanager
    async def _remote(self, method: str) -> AsyncIterator[Callable[[Any], Awaitable[Any]]]:
        from workflow_copilot.cli.connect import connect, login_name

        async with connect(self.server, actor=login_name(), key_variable="OPERATOR_KEY") as client:
            yield getattr(client.admin, method)

    @contextlib.asynccontextmanager
    async def _direct(self, method: str) -> AsyncIterator[Callable[[Any], Awaitable[Any]]]:
        telemetry.configure_logs("error")  # Unconfigured logs go to standard output, where scripts read a key.
        settings = load_settings(database=self._database)
        database = await open_database(settings.database, create=self._create)
        workers = Workers(1)  # Its process starts only if it is given a job.
        service = AdminService(Resources(settings, database, workers, model=None), key_folder=Path(Path.cwd().anchor))
        serve = getattr(service, method)
        try:
            await encryption.encrypt_stored_keys(database, settings, is_service=False)
            yield lambda request: serve(request, Caller.operator(os.environ.get(f"{ENV_PREFIX}ACTOR", "")))
        finally:
            await workers.close()
            await database.close()


UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def create_key(
    organization: str, scope: Scope, name: str, expires: str | None, server: str | None, database: str | None
) -> None:
    request = pb.CreateKeyRequest(organization=organization, scope=scope, name=one_line(name, 100))
    if expires is not None:
        request.expire_time.FromDatetime(_parse_expiry(expires))
    typer.echo(Operator(server, database, create=True).call("CreateKey", request).secret)


def list_keys(organization: str | None, server: str | None, database: str | None) -> None:
    for page in Operator(server, database).pages("ListKeys", pb.ListKeysRequest(organization=organization or "")):
        for key in page.keys:
            state = in_words(pb.KeyState, key.state)
            columns = [key.key_id, key.organization, key.scope, _iso_time(key.create_time), state, key.name]
            if key.HasField("expire_time"):
                columns.append(_iso_time(key.expire_time))
            typer.echo("\t".join(columns))


def revoke_key(key: str, server: str | None, database: str | None) -> None:
    Operator(server, database).call("RevokeKey", pb.RevokeKeyRequest(key=one_line(key, 200)))


def _parse_expiry(text: str) -> datetime:
    try:
        if span := re.fullmatch(r"(\d+)([smhd])", text):
            return datetime.now(UTC) + timedelta(**{UNITS[span[2]]: int(span[1])})
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        bad_input("--expires must be a duration, such as 90d, 12h, 30m or 10s, or a time, such as 2030-01-31T12:00Z")


def _iso_time(time: Timestamp) -> str:
    return time.ToDatetime().strftime("%Y-%m-%dT%H:%M:%SZ")


def set_settings(name: str, server: str | None, database: str | None, flags: dict[str, Any]) -> None:
    operator = Operator(server, database, create=True)
    given = {setting: value for setting, value in flags.items() if value is not None}
    try:
        admin.validate_settings(given)
    except ServiceError as error:
        setting, _, problem = error.message.removeprefix("settings.").partition(" ")
        bad_input(f"{flag(setting)} {problem}")
    if "skyvern_key_file" in given and not operator.server:
        # Symbolic links are not resolved, since a mounted secret is a link whose target changes.
        given["skyvern_key_file"] = os.path.normpath(Path(given["skyvern_key_file"]).absolute())
    if "skyvern_url" in given and "skyvern_key_file" not in given:
        key = os.environ.get("SKYVERN_API_KEY") or bad_input("set SKYVERN_API_KEY, or give --skyvern-key-file")
        given["skyvern_key"] = key
    _update(operator, name, given)


def unset_settings(name: str, settings: list[str], server: str | None, database: str | None) -> None:
    names = [setting.replace("-", "_") for setting in settings]
    if unknown := [setting for setting in names if setting not in SETTINGS]:
        bad_input(f"there is no setting {unknown[0]!r}; there are: {', '.join(SETTINGS).replace('_', '-')}")
    operator = Operator(server, database)
    operator.call("GetOrganization", pb.GetOrganizationRequest(organization=name))  # Fails for a mistyped name.
    _update(operator, name, dict.fromkeys(names))


def delete_organization(name: str, yes: bool, server: str | None, database: str | None) -> None:
    operator = Operator(server, database)
    if sys.stdin.isatty() and not yes:
        typer.confirm(f"Erase all that is stored for {name!r}? It cannot be undone.", abort=True, err=True)
    deleted = operator.call("DeleteOrganization", pb.DeleteOrganizationRequest(organization=name))
    for skyvern_id in deleted.scratch_workflow_ids_left:
        stderr(f"The scratch workflow {skyvern_id} could not be removed from Skyvern. Delete it there.")


def list_organizations(server: str | None, database: str | None) -> None:
    for page in Operator(server, database).pages("ListOrganizations", pb.ListOrganizationsRequest()):
        for organization in page.organizations:
            _show(organization)


def show_usage(name: str | None, first_day: str, last_day: str, server: str | None, database: str | None) -> None:
    request = pb.ListUsageRequest(organization=name or "", first_day=first_day, last_day=last_day)
    for page in Operator(server, database).pages("ListUsage", request):
        for day in page.days:
            # Protobuf's own JSON would put the counts in quotes.
            line = {field.name: getattr(day, field.name) for field in day.DESCRIPTOR.fields}
            line["models"] = {used.model: {kind: getattr(used, kind) for kind in TOKEN_KINDS} for used in day.models}
            typer.echo(json.dumps(line))


def _update(operator: Operator, name: str, settings: dict[str, Any]) -> None:
    request = pb.UpdateOrganizationRequest(organization=name)
    request.settings.update(settings)
    _show(operator.call("UpdateOrganization", request).organization)


def _show(organization: pb.Organization) -> None:
    line = {"name": organization.name, **admin.settings_to_dict(organization.settings)}
    if organization.mesh_quotas:
        line["mesh_quotas"] = dict(sorted(organization.mesh_quotas.items()))
    typer.echo(json.dumps(line))
