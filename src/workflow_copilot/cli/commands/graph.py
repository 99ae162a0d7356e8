"""`workflow-copilot graph`."""

from typing import Annotated

import typer

from workflow_copilot.cli import inputs
from workflow_copilot.cli.files import FileError
from workflow_copilot.workflow import read_workflow
from workflow_copilot.workflow.views.mermaid import mermaid

app = typer.Typer()


@app.command("graph")
def graph_command(
    path: Annotated[str, typer.Argument(metavar="FILE", help="YAML, JSON or ZIP; - is standard input.")],
) -> None:
    """Print the order in which blocks run as a Mermaid flowchart, one for each workflow in the file."""
    with inputs.exit_on_file_error():
        workflows = inputs.readable_workflows(inputs.read_files(path))
        if not any(read_workflow(text, limits=inputs.limits_from_environment()).blocks for _, text in workflows):
            raise FileError(f"{path} has no blocks to draw")
    inputs.write_output("\n".join(mermaid(text) for _, text in workflows))
