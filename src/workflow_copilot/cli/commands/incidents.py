"""The command `incidents`, which lists incidents and changes their state."""

from typing import Annotated, Any

import typer

from workflow_copilot.cli.options import DatabaseOption, ServerOption

app = typer.Typer()


def _ids_option(text: str) -> Any:
    return typer.Option(metavar="ID", help=f"{text} Can be repeated.")


@app.command()
def incidents(
    sync: Annotated[bool, typer.Option("--sync", help="First fetch the latest runs from Skyvern.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Also list muted and resolved incidents.")] = False,
    mute: Annotated[list[str] | None, _ids_option("Mute an incident: count its runs, and do nothing else.")] = None,
    resolve: Annotated[
        list[str] | None, _ids_option("Resolve an incident. It reopens if the failure comes back.")
    ] = None,
    reopen: Annotated[list[str] | None, _ids_option("Reopen a muted or resolved incident.")] = None,
    accept_data: Annotated[
        list[str] | None, _ids_option("Say that an incident's data is right, so that runs like its own are good.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each Incident as one line of JSON.")] = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """List incidents: runs that failed or gave wrong data, grouped by cause, with any proposed fix.

    `chat FILE --incident ID` opens an incident and offers its fix.
    """
    from workflow_copilot.cli.actions import incidents as action

    action.incidents(sync, everything, mute, resolve, reopen, accept_data, as_json, server, database)
