"""The operator's commands, `keys` and `organizations`.

The flags of `organizations set` are generated from the fields of Organization.
"""

import inspect
from typing import Annotated, Any, get_type_hints

import typer

from workflow_copilot.cli import CommandGroup
from workflow_copilot.cli.options import DatabaseOption
from workflow_copilot.settings import ENV_PREFIX
from workflow_copilot.store.organizations import NAME, NAME_IN_WORDS, SETTINGS, Organization, Scope

OperatorServerOption = Annotated[
    str | None,
    typer.Option(
        "--server",
        metavar="ADDRESS",
        help=f"A running service to call, instead of using --database. The key is read from {ENV_PREFIX}OPERATOR_KEY.",
    ),
]


def checked_name(name: str | None) -> str | None:
    if name is not None and not NAME.fullmatch(name):
        raise typer.BadParameter(f"use {NAME_IN_WORDS}")
    return name


keys = typer.Typer(
    no_args_is_help=True, help="Manage API keys. Once a key has been created, every call to the service needs one."
)
app = typer.Typer()
app.add_typer(keys, name="keys")

SCOPES = (
    "What the key may do. full: everything in its organization. edit: everything except publishing and deleting. "
    "read: read, with secrets masked, and convert. convert: call ConversionService only."
)


@keys.command()
def create(
    organization: Annotated[
        str,
        typer.Option(
            callback=checked_name,
            help="The organization that the key belongs to. Data stored before any key existed belongs to `default`.",
        ),
    ],
    scope: Annotated[Scope, typer.Option(help=SCOPES)] = "full",
    name: Annotated[str, typer.Option(help="A description of what the key is for.")] = "",
    expires: Annotated[
        str | None,
        typer.Option(
            help="When the key expires: after a duration, such as 90d or 12h, or at a UTC time, such as 2030-01-31."
        ),
    ] = None,
    server: OperatorServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Create an API key and print it. Only its hash is stored, so it cannot be shown again."""
    from workflow_copilot.cli.actions import admin as action

    action.create_key(organization, scope, name, expires, server, database)


@keys.command("list")
def list_keys(
    organization: Annotated[str | None, typer.Option(help="List only this organization's keys.")] = None,
    server: OperatorServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """List API keys, one a line.

    The columns, separated by tabs, are: id, organization, scope, creation time, state, name, and expiry if any.
    """
    from workflow_copilot.cli.actions import admin as action

    action.list_keys(organization, server, database)


@keys.command()
def revoke(
    key: Annotated[str, typer.Argument(help="The key's id from `keys list`, or the key itself.")],
    server: OperatorServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Revoke an API key. Calls still need a key after the last one is revoked."""
    from workflow_copilot.cli.actions import admin as action

    action.revoke_key(key, server, database)


organizations = typer.Typer(
    cls=CommandGroup, no_args_is_help=True, help="Manage each organization's own settings, and see its usage."
)
app.add_typer(organizations, name="organizations")

Name = Annotated[
    str, typer.Argument(callback=checked_name, help="The organization. Until a key exists, all calls use `default`.")
]


def set_settings(
    name: Name, server: OperatorServerOption = None, database: DatabaseOption = None, **flags: Any
) -> None:
    """Change the given settings of an organization, and print all its settings."""
    from workflow_copilot.cli.actions import admin as action

    action.set_settings(name, server, database, flags)


def _signature() -> inspect.Signature:
    """Build the signature of `organizations set`, with an option for each setting that is not secret."""
    name, *where, _ = inspect.signature(set_settings).parameters.values()
    types, options = get_type_hints(Organization), []
    for setting, field in SETTINGS.items():
        if field.repr:  # A secret gets no flag, since other users can see a command line.
            annotation: Any = Annotated[types[setting] | None, typer.Option(help=field.description)]
            options.append(where[0].replace(name=setting, annotation=annotation))
    return inspect.Signature([name, *options, *where])


set_settings.__signature__ = _signature()  # type: ignore[attr-defined]
organizations.command("set")(set_settings)


@organizations.command()
def unset(
    name: Name,
    settings: Annotated[
        list[str], typer.Argument(help="The settings to reset, named like the flags of `set`: daily-token-quota.")
    ],
    server: OperatorServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Reset settings of an organization to their defaults."""
    from workflow_copilot.cli.actions import admin as action

    action.unset_settings(name, settings, server, database)


@organizations.command()
def delete(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    server: OperatorServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Permanently erase an organization, with its keys, settings, workflows, chats, runs, events and usage."""
    from workflow_copilot.cli.actions import admin as action

    action.delete_organization(name, yes, server, database)


@organizations.command("list")
def list_organizations(server: OperatorServerOption = None, database: DatabaseOption = None) -> None:
    """Print each organization that has a key, a setting or a workflow, as one JSON object a line."""
    from workflow_copilot.cli.actions import admin as action

    action.list_organizations(server, database)


@organizations.command()
def usage(
    name: Annotated[str | None, typer.Argument(callback=checked_name, help="Show only this organization.")] = None,
    first_day: Annotated[
        str, typer.Option(help="The first UTC day, such as 2026-03-01. By default, 30 days are shown.")
    ] = "",
    last_day: Annotated[str, typer.Option(help="The last UTC day. By default, today.")] = "",
    server: OperatorServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Print turns, accepted proposals and tokens, as one JSON object for each organization and UTC day."""
    from workflow_copilot.cli.actions import admin as action

    action.show_usage(name, first_day, last_day, server, database)
