"""The command `costs`, which shows what each block of a workflow costs."""

from typing import Annotated

import typer

from workflow_copilot.cli.options import DatabaseOption, ServerOption

app = typer.Typer()


@app.command()
def costs(
    given: Annotated[
        str,
        typer.Argument(
            metavar="FILE|ID", help="A file that a skyvern.lock lists, or the workflow's id in Skyvern or the service."
        ),
    ],
    sync: Annotated[bool, typer.Option("--sync", help="First fetch the latest runs from Skyvern.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the CostReport as JSON.")] = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Show each block's seconds, model steps and tokens over the stored runs, and whether it always does the same."""
    from workflow_copilot.cli.actions import costs as action

    action.costs(given, sync, as_json, server, database)
