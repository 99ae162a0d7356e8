"""`workflow-copilot schema`."""

import json

import typer

from workflow_copilot.workflow.json_schema import json_schema

app = typer.Typer()


@app.command("schema")
def schema_command() -> None:
    """Print the workflow format as JSON Schema, for completion and hints in an editor."""
    typer.echo(json.dumps(json_schema(), indent=2))
