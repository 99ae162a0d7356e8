"""The command `add-case`, which turns a real run into a test case."""

from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli.options import DatabaseOption, ServerOption

app = typer.Typer()


@app.command("add-case")
def add_case(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The workflow. The case goes into its cases file.")],
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="The id of a run in the service or in Skyvern.")],
    name: Annotated[str, typer.Option(help="The case's name. By default, `run RUN`.")] = "",
    as_it_ran: Annotated[
        bool, typer.Option("--as-it-ran", help="Expect the run's failure instead of success, or its wrong data.")
    ] = False,
    pages: Annotated[
        bool, typer.Option(help="Write the pages that the run saw beside the case, so that page code is run on them.")
    ] = True,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Write a test case from a real run, with its secrets removed, and run it.

    Exits with 0 once the case is written, whether or not it passes.
    """
    from workflow_copilot.cli.actions import add_case as action

    action.add_case(path, run_id, name, as_it_ran, pages, server, database)
