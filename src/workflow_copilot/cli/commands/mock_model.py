"""The command `mock-model`, which serves the scripted model of the testing package."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command("mock-model")
def mock_model(
    script: Annotated[Path, typer.Argument(help="A YAML or JSON file: a list of steps, or a mapping with `steps`.")],
    listen: Annotated[
        str, typer.Option(help="The HOST:PORT to listen on. Port 0 picks a free one.")
    ] = "127.0.0.1:8090",
) -> None:
    """Serve a fake Anthropic API that answers from a script, for testing clients. Prints its URL."""
    from workflow_copilot.cli.actions import mock_model as action

    action.mock_model(script, listen)
