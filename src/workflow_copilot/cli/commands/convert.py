"""`workflow-copilot convert`."""

import json
import re
from dataclasses import replace
from enum import StrEnum
from typing import Annotated, Any

import typer

from workflow_copilot.cli import inputs
from workflow_copilot.cli.output import Findings, as_text
from workflow_copilot.workflow import Conversion, Form, Limits, RepairMode, convert, export, load, split_bundle

app = typer.Typer()


class Target(StrEnum):
    DEFINITION = "definition"
    WORKFLOW = "workflow"


@app.command("convert")
def convert_command(
    path: Annotated[str, typer.Argument(metavar="FILE", help="YAML, JSON or ZIP; - is standard input.")],
    to: Annotated[
        Target,
        typer.Option(help="Skyvern's converted definition as JSON, or the workflow text that its create API takes."),
    ] = Target.DEFINITION,
    mode: Annotated[RepairMode, typer.Option("--repair", help="`best-effort` also guesses.")] = RepairMode.SAFE,
    workflow_id: Annotated[str, typer.Option(help="The id that the definition's parameters carry.")] = "",
) -> None:
    """Repair a workflow and print it converted. Repairs and diagnostics go to standard error.

    If errors are left, it prints no result and exits with 1.
    """
    limits, results = inputs.limits_from_environment(), []
    with inputs.exit_on_file_error():
        files = inputs.read_files(path)
    for file in files:
        findings = Findings(file.name, file.text, [], [])
        for document in split_bundle(file.text, limits=limits):
            results.append(result := convert(document.text, mode, workflow_id, limits=limits))
            findings.diagnostics.extend(inputs.in_file(diagnostic, document) for diagnostic in result.diagnostics)
            findings.repairs.extend(replace(made, line=made.line + document.line - 1) for made in result.repairs)
        for line in as_text(findings):
            typer.echo(line, err=True)
    if not all(result.valid for result in results):
        raise typer.Exit(inputs.EXIT_FINDINGS)
    if to is Target.DEFINITION:
        definitions: Any = [result.definition for result in results] if len(results) > 1 else results[0].definition
        inputs.write_output(json.dumps(definitions, indent=2, ensure_ascii=False) + "\n")
    else:
        texts = [_as_workflow(result, limits) for result in results]
        inputs.write_output(texts[0] if len(texts) == 1 else "".join(map(_as_document, texts)))


def _as_workflow(result: Conversion, limits: Limits) -> str:
    return result.text if result.form is Form.WORKFLOW else export(load(result.text, limits=limits))


def _as_document(text: str) -> str:
    return ("" if re.search("^---", text, re.MULTILINE) else "---\n") + text.removesuffix("\n") + "\n"
