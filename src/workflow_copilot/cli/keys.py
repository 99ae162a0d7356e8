"""`keys create | list | revoke`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from workflow_copilot.cli.organizations import checked_name
from workflow_copilot.cli.running import DatabaseOption, fail, on_database
from workflow_copilot.store import organizations
from workflow_copilot.store.organizations import Scope
from workflow_copilot.text import one_line

keys = typer.Typer(no_args_is_help=True, help="Manage API keys. Once one has been created, every call needs one.")
app = typer.Typer()
app.add_typer(keys, name="keys")

SCOPES = "full: every RPC. edit: all but publishing and deleting. convert: ConversionService alone."


@keys.command()
def create(
    organization: Annotated[
        str, typer.Option(callback=checked_name, help="What was stored before any key existed is in `default`.")
    ],
    scope: Annotated[Scope, typer.Option(help=SCOPES)] = "full",
    name: Annotated[str, typer.Option(help="What the key is for.")] = "",
    database: DatabaseOption = None,
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    name = one_line(name, 100)
    typer.echo(on_database(database, lambda tx: organizations.create_key(tx, organization, name, scope), create=True))


@keys.command("list")
def list_keys(
    organization: Annotated[str | None, typer.Option(help="Only this one's.")] = None, database: DatabaseOption = None
) -> None:
    """List keys, one a line: id, organization, scope, creation time, state and name, with tabs between."""
    for key in on_database(database, lambda tx: organizations.list_keys(tx, organization)):
        created = datetime.fromtimestamp(key.create_time / 1e6, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        state = "revoked" if key.revoke_time else "active"
        typer.echo("\t".join([key.id, key.organization, key.scope, created, state, key.name]))


@keys.command()
def revoke(
    key: Annotated[str, typer.Argument(help="Its id from `keys list`, or the key itself.")],
    database: DatabaseOption = None,
) -> None:
    """Revoke a key. Revoking the last one leaves the service closed."""
    if not on_database(database, lambda tx: organizations.revoke_key(tx, one_line(key, 200))):
        fail("there is no such key; `keys list` shows their ids")
