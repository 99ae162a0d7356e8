"""The command `explain`, which prints the service's explanation of a run (an ActivityStatus)."""

from typing import Annotated

import typer

from workflow_copilot.cli.options import DatabaseOption, ServerOption

app = typer.Typer()


@app.command()
def explain(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="RUN",
            help="A run's id, or a JSON file (- for standard input) with a run from this service, or from Skyvern.",
        ),
    ],
    force: Annotated[bool, typer.Option("--force", help="Explain it again, even if an explanation is stored.")] = False,
    override_disabled: Annotated[
        bool, typer.Option("--override-disabled", help="Answer even if the organization has explanations switched off.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the explanation as JSON.")] = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Explain in plain words how a run went, and what to do next."""
    from workflow_copilot.cli.actions import explain as action

    action.explain(subject, force, override_disabled, as_json, server, database)
