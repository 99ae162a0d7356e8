"""The command `rerun`, which starts an incident's runs again."""

from typing import Annotated, Any

import typer

from workflow_copilot.cli.options import DatabaseOption, ServerOption

app = typer.Typer()


def _repeated(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{text} Can be repeated.")


@app.command()
def rerun(
    incident: Annotated[str, typer.Argument(metavar="INCIDENT", help="The incident's id, as `incidents` shows it.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and start nothing.")] = False,
    runs: Annotated[list[str] | None, _repeated("--run", "RUN", "Leave out the incident's other runs.")] = None,
    anyway: Annotated[list[str] | None, _repeated("--anyway", "RUN", "Start this run although it is held.")] = None,
    safe_blocks: Annotated[
        list[str] | None, _repeated("--safe-block", "LABEL", "This block does no harm if it is done twice.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the RerunIncidentResponse as JSON.")] = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Start an incident's runs again on the published version, except those that would do something twice.

    Each run is started at most once, so the command is safe to repeat. It exits with 1 if any run is left.
    """
    from workflow_copilot.cli.actions import rerun as action

    action.rerun(incident, dry_run, runs, anyway, safe_blocks, as_json, server, database)
