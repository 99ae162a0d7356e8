"""`workflow-copilot check`."""

import json
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli import inputs
from workflow_copilot.cli.files import STANDARD_INPUT, FileError, WorkflowFile, write_file
from workflow_copilot.cli.folders import is_cases_file, workflow_paths
from workflow_copilot.cli.output import Findings, as_annotations, as_text
from workflow_copilot.text import plural
from workflow_copilot.workflow import RULE_NAMES, Diagnostic, Limits, Repair, Severity, check, repair, split_bundle
from workflow_copilot.workflow.wording import advice, nearest, quote

app = typer.Typer()


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"


class FailOn(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@app.command("check")
def check_command(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH", help="YAML, JSON, ZIP or a folder; - is standard input.")
    ],
    output: Annotated[Format, typer.Option("--format", help="`github` writes annotations for Actions.")] = Format.TEXT,
    fix: Annotated[bool, typer.Option("--fix", help="Make the safe repairs in place, then check.")] = False,
    ignore: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Leave out a rule. Can be repeated.")] = None,
    fail_on: Annotated[FailOn, typer.Option(help="The mildest finding that fails the check.")] = FailOn.ERROR,
) -> None:
    """Find what Skyvern would refuse, and what would go wrong in a run.

    Exits with 0 if the check passes, 1 if it does not, and 2 if a file cannot be read or written.
    """
    ignored, limits = _rule_names(ignore or []), inputs.limits_from_environment()
    found, files, trouble = [], [], False
    for path in paths:
        try:
            files += workflow_paths(path)
        except FileError as error:
            inputs.complain(error)
            trouble = True
    for path in dict.fromkeys(files):
        if path in paths and is_cases_file(Path(path)):  # As `check *.yaml` names them.
            inputs.complain(f"passed over {path}, which holds cases; `workflow-copilot test` runs them")
            continue
        try:
            for file in inputs.read_files(path):
                fixed, repairs = _fixed(file, limits) if fix else (file.text, [])
                if fix and path == STANDARD_INPUT:
                    typer.echo(file.encode(fixed), nl=False)
                elif repairs:
                    write_file(file, fixed)
                diagnostics = [
                    inputs.in_file(diagnostic, document)
                    for document in split_bundle(fixed, limits=limits)
                    for diagnostic in check(document.text, limits=limits).diagnostics
                    if diagnostic.rule not in ignored
                ]
                found.append(Findings(file.name, fixed, diagnostics, repairs))
        except FileError as error:
            inputs.complain(error)
            trouble = True
    severities = [diagnostic.severity for findings in found for diagnostic in findings.diagnostics]
    failed = Severity.ERROR in severities or (fail_on is FailOn.WARNING and bool(severities))
    if lines := _report(found, output, severities, passed=not failed and not trouble):
        typer.echo("\n".join(lines), err=fix and STANDARD_INPUT in paths)  # Standard output has the fixed text.
    raise typer.Exit(inputs.EXIT_TROUBLE if trouble else inputs.EXIT_FINDINGS if failed else 0)


def _rule_names(options: list[str]) -> set[str]:
    names = {name.strip() for option in options for name in option.split(",")} - {""}
    for name in sorted(names - RULE_NAMES):
        rules = sorted(RULE_NAMES)
        inputs.complain(f"--ignore: there is no rule {quote(name)}{advice(nearest(name, rules), rules, len(rules))}")
        raise typer.Exit(inputs.EXIT_TROUBLE)
    return names


def _fixed(file: WorkflowFile, limits: Limits) -> tuple[str, list[Repair]]:
    parts, repairs, position = [], [], 0
    for document in split_bundle(file.text, limits=limits):
        repaired = repair(document.text, limits=limits)
        parts += [file.text[position : document.start], repaired.text]
        repairs += [replace(made, line=made.line + document.line - 1) for made in repaired.repairs]
        position = document.end
    return "".join(parts) + file.text[position:], repairs


def _as_json(file: str, diagnostic: Diagnostic) -> dict[str, object]:
    fields = {"file": file, **asdict(diagnostic), "severity": diagnostic.severity.value}
    del fields["identity"]
    return fields


def _report(found: list[Findings], output: Format, severities: list[Severity], *, passed: bool) -> list[str]:
    if output is Format.JSON:
        diagnostics = [_as_json(each.name, diagnostic) for each in found for diagnostic in each.diagnostics]
        repairs = [{"file": each.name, **asdict(made)} for each in found for made in each.repairs]
        return [json.dumps({"passed": passed, "diagnostics": diagnostics, "repairs": repairs}, indent=2)]
    lines = [line for each in found for line in (as_text if output is Format.TEXT else as_annotations)(each)]
    counts = {severity.value: severities.count(severity) for severity in Severity}
    counts["repair"] = sum(len(each.repairs) for each in found)
    totals = ", ".join(plural(number, noun) for noun, number in counts.items() if number) or "No problems"
    return [*lines, f"{totals} in {plural(len(found), 'file')}."] if found else []
