"""`organizations set | unset | delete | list | usage`. The flags of `set` are made from the fields of Organization."""

import inspect
import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import typer

from workflow_copilot.cli.operating import Operator, OperatorServerOption, checked_name
from workflow_copilot.cli.running import DatabaseOption, fail
from workflow_copilot.errors import ServiceError
from workflow_copilot.server import admin
from workflow_copilot.settings import flag
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.usage import TOKEN_KINDS
from workflow_copilot.v1 import admin_pb2 as pb

commands = typer.Typer(no_args_is_help=True, help="Manage each organization's own settings, and see its usage.")
app = typer.Typer()
app.add_typer(commands, name="organizations")

Name = Annotated[
    str, typer.Argument(callback=checked_name, help="The organization. With no keys, calls use `default`.")
]


def set_settings(
    name: Name, server: OperatorServerOption = None, database: DatabaseOption = None, **flags: Any
) -> None:
    """Change the settings that are given, and print them all."""
    operator = Operator(server, database, create=True)
    given = {setting: value for setting, value in flags.items() if value is not None}
    try:
        admin.checked(given)
    except ServiceError as error:
        setting, _, problem = error.message.removeprefix("settings.").partition(" ")
        fail(f"{flag(setting)} {problem}", 2)
    if "skyvern_key_file" in given and not operator.server:
        # Links stay as they are, since a mounted secret is one.
        given["skyvern_key_file"] = os.path.normpath(Path(given["skyvern_key_file"]).absolute())
    if "skyvern_url" in given and "skyvern_key_file" not in given:
        key = os.environ.get("SKYVERN_API_KEY") or fail("set SKYVERN_API_KEY, or give --skyvern-key-file", 2)
        given["skyvern_key"] = key
    _update(operator, name, given)


def _signature() -> inspect.Signature:
    name, *where, _ = inspect.signature(set_settings).parameters.values()
    types, options = get_type_hints(Organization), []
    for setting, field in admin.SETTINGS.items():
        if field.repr:  # A secret is no flag, since other users can see those.
            annotation: Any = Annotated[types[setting] | None, typer.Option(help=field.description)]
            options.append(where[0].replace(name=setting, annotation=annotation))
    return inspect.Signature([name, *options, *where])


set_settings.__signature__ = _signature()  # type: ignore[attr-defined]
commands.command("set")(set_settings)


@commands.command()
def unset(
    name: Name,
    settings: Annotated[list[str], typer.Argument(help="Named like the flags of `set`, such as daily-token-quota.")],
    server: OperatorServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Put settings back to their defaults."""
    names = [setting.replace("-", "_") for setting in settings]
    if unknown := [setting for setting in names if setting not in admin.SETTINGS]:
        fail(f"there is no setting {unknown[0]!r}; there are: {', '.join(admin.SETTINGS).replace('_', '-')}", 2)
    operator = Operator(server, database)
    operator.call("GetOrganization", pb.GetOrganizationRequest(organization=name))  # A mistyped one is not created.
    _update(operator, name, dict.fromkeys(names))


@commands.command()
def delete(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first, as it does at a terminal.")] = False,
    server: OperatorServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Erase an organization for good, with its keys, settings, workflows, chats, runs, events and usage."""
    operator = Operator(server, database)
    if sys.stdin.isatty() and not yes:
        typer.confirm(f"Erase all that is stored for {name!r}? It cannot be undone.", abort=True, err=True)
    deleted = operator.call("DeleteOrganization", pb.DeleteOrganizationRequest(organization=name))
    for skyvern_id in deleted.scratch_workflow_ids_left:
        typer.echo(f"The scratch workflow {skyvern_id} could not be removed from Skyvern. Delete it there.", err=True)


@commands.command("list")
def list_organizations(server: OperatorServerOption = None, database: DatabaseOption = None) -> None:
    """Print each organization that has a key, a setting or a workflow, as one JSON object a line."""
    for page in Operator(server, database).pages("ListOrganizations", pb.ListOrganizationsRequest()):
        for organization in page.organizations:
            _show(organization)


@commands.command()
def usage(
    name: Annotated[str | None, typer.Argument(callback=checked_name, help="Only this organization's.")] = None,
    first_day: Annotated[str, typer.Option(help="Such as 2026-03-01. By default, 30 days in all.")] = "",
    last_day: Annotated[str, typer.Option(help="By default, today.")] = "",
    server: OperatorServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Print turns, accepted proposals and tokens, as one JSON object for each organization and UTC day."""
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
    line = {"name": organization.name, **admin.plain(organization.settings)}
    if organization.mesh_quotas:
        line["mesh_quotas"] = dict(sorted(organization.mesh_quotas.items()))
    typer.echo(json.dumps(line))
