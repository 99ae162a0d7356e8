"""The commands `diff` and `graph`, which compare and draw workflow files."""

from typing import Annotated

import typer

from workflow_copilot.cli.choices import DiffFormat

app = typer.Typer()


@app.command("diff")
def diff_command(
    before: Annotated[str, typer.Argument(help="The older file; - is standard input.")],
    after: Annotated[str, typer.Argument(help="The newer file.")],
    output: Annotated[
        DiffFormat, typer.Option("--format", help="The output format. `unified` is a patch, and `mermaid` a diagram.")
    ] = DiffFormat.TEXT,
) -> None:
    """Show which blocks, parameters and settings differ between two files, ignoring their formatting.

    Exits with 0 if nothing differs, 1 if something does, and 2 if a file cannot be read.
    """
    from workflow_copilot.cli.actions import diff as action

    action.diff(before, after, output)


@app.command("graph")
def graph_command(
    path: Annotated[str, typer.Argument(metavar="FILE", help="A YAML, JSON or ZIP file; - is standard input.")],
) -> None:
    """Print the order in which blocks run as a Mermaid flowchart, one for each workflow in the file."""
    from workflow_copilot.cli.actions import diff as action

    action.graph(path)
