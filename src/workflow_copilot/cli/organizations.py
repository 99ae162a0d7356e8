"""`organizations set | unset | list`. Running services see a change at their next call."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli.running import DatabaseOption, fail, on_database
from workflow_copilot.settings import Effort, http_url
from workflow_copilot.store import organizations
from workflow_copilot.store.organizations import Organization

commands = typer.Typer(no_args_is_help=True, help="Manage each organization's own settings.")
app = typer.Typer()
app.add_typer(commands, name="organizations")


def checked_name(name: str) -> str:
    if not organizations.NAME.fullmatch(name):
        raise typer.BadParameter("use up to 128 letters, digits, spaces and _.@:/-, starting with a letter or digit")
    return name


Name = Annotated[
    str, typer.Argument(callback=checked_name, help="The organization. With no keys, calls use `default`.")
]


@commands.command("set")
def set_settings(
    name: Name,
    model: Annotated[str | None, typer.Option(help="The model that edits its workflows.")] = None,
    effort: Annotated[Effort | None, typer.Option(help="How hard that model thinks.")] = None,
    extra_rules: Annotated[str | None, typer.Option(help="Added to the system prompt, after the service's.")] = None,
    activity_status: Annotated[bool | None, typer.Option(help="Whether its runs are explained.")] = None,
    max_concurrent_turns: Annotated[int | None, typer.Option(min=0, help="Across all replicas.")] = None,
    daily_token_quota: Annotated[int | None, typer.Option(min=0, help="For each UTC day.")] = None,
    skyvern_url: Annotated[
        str | None, typer.Option(help="Its Skyvern. Without --skyvern-key-file, SKYVERN_API_KEY is stored with it.")
    ] = None,
    skyvern_key_file: Annotated[
        Path | None, typer.Option(help="Where each replica finds that Skyvern's key, such as a mounted secret.")
    ] = None,
    database: DatabaseOption = None,
) -> None:
    """Change the settings that are given, and print them all."""
    given: dict[str, object] = {
        "model": model,
        "effort": effort,
        "extra_rules": extra_rules,
        "activity_status": activity_status,
        "max_concurrent_turns": max_concurrent_turns,
        "daily_token_quota": daily_token_quota,
    }
    changes = {setting: value for setting, value in given.items() if value is not None}
    if skyvern_key_file:
        changes |= {"skyvern_key_file": str(skyvern_key_file.absolute()), "skyvern_key": None}
    if skyvern_url is not None:
        try:
            changes["skyvern_url"] = http_url(skyvern_url)
        except ValueError as error:
            fail(f"--skyvern-url {error}", 2)
        if not skyvern_key_file:  # The old server's key must not go to a new address.
            key = os.environ.get("SKYVERN_API_KEY") or fail("set SKYVERN_API_KEY, or give --skyvern-key-file", 2)
            changes |= {"skyvern_key": key, "skyvern_key_file": None}
    _show(on_database(database, lambda tx: organizations.update(tx, name, **changes), create=True))


@commands.command()
def unset(
    name: Name,
    settings: Annotated[list[str], typer.Argument(help="Named like the flags of `set`, such as daily-token-quota.")],
    database: DatabaseOption = None,
) -> None:
    """Put settings back to their defaults."""
    defaults = Organization(name=name).model_dump()
    names = [setting.replace("-", "_") for setting in settings]
    if unknown := [setting for setting in names if setting not in defaults]:
        fail(f"there is no setting {unknown[0]!r}; there are: {', '.join(defaults).replace('_', '-')}", 2)
    if name not in [organizations.DEFAULT, *(known.name for known in on_database(database, organizations.list_all))]:
        fail(f"there is no organization {name!r}")
    if "skyvern_url" in names:
        names += ["skyvern_key", "skyvern_key_file"]
    _show(on_database(database, lambda tx: organizations.update(tx, name, **{key: defaults[key] for key in names})))


@commands.command("list")
def list_organizations(database: DatabaseOption = None) -> None:
    """Print each organization that has a key or a setting, as one JSON object a line."""
    for organization in on_database(database, organizations.list_all):
        _show(organization)


def _show(organization: Organization) -> None:
    settings = organization.model_dump(exclude_none=True)
    if "skyvern_key" in settings:
        settings["skyvern_key"] = "(stored)"
    typer.echo(json.dumps({"name": organization.name, **settings}))
