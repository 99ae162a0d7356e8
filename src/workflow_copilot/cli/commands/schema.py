"""`workflow-copilot schema`."""

import json

import typer

from workflow_copilot.workflow.format.json_schema import json_schema
from workflow_copilot.workflow.simulation.cases.json_schema import cases_schema

app = typer.Typer()


@app.command("schema")
def schema_command(cases: bool = typer.Option(False, "--cases", help="The format of cases files instead.")) -> None:
    """Print the workflow format as JSON Schema, for completion and hints in an editor."""
    typer.echo(json.dumps(cases_schema() if cases else json_schema(), indent=2))
