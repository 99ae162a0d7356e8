"""Checks, repairs and converts workflow files, and prints their diagnostics."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import typer

from workflow_copilot.cli.choices import CheckFormat, ConvertTo, FailOn, Repairs
from workflow_copilot.cli.files import (
    STANDARD_INPUT,
    FileError,
    WorkflowFile,
    exit_on_file_error,
    in_file,
    is_cases_file,
    limits_from_environment,
    read_files,
    workflow_paths,
    write_file,
)
from workflow_copilot.cli.output import (
    EXIT_BAD_INPUT,
    EXIT_FAILED,
    bad_input,
    github_command,
    print_error,
    write_output,
)
from workflow_copilot.text import plural
from workflow_copilot.workflow import (
    RULE_NAMES,
    Conversion,
    Diagnostic,
    Form,
    Limits,
    Repair,
    RepairMode,
    Severity,
    check,
    convert,
    export,
    load,
    repair,
    split_bundle,
)
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.wording import advice, escaped, nearest, quote

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow"}
_WIDTH = 100


@dataclass(frozen=True)
class Findings:
    """The diagnostics and repairs of one file. `text` is the file's text that the diagnostics' positions refer to."""

    name: str
    text: str
    diagnostics: list[Diagnostic]
    repairs: list[Repair]


def check_files(paths: list[str], output: CheckFormat, fix: bool, ignore: list[str] | None, fail_on: FailOn) -> None:
    ignored, limits = _rule_names(ignore or []), limits_from_environment()
    found, files, unreadable = [], [], False
    for path in paths:
        try:
            files += workflow_paths(path)
        except FileError as error:
            print_error(error)
            unreadable = True
    for path in dict.fromkeys(files):
        if path in paths and is_cases_file(Path(path)):  # `check *.yaml` names cases files too.
            print_error(f"skipped {path}, which holds cases; `workflow-copilot test` runs them")
            continue
        try:
            for file in read_files(path):
                fixed, repairs = _fixed(file, limits) if fix else (file.text, [])
                if fix and path == STANDARD_INPUT:
                    typer.echo(file.encode(fixed), nl=False)
                elif repairs:
                    write_file(file, fixed)
                diagnostics = [
                    in_file(diagnostic, document)
                    for document in split_bundle(fixed, limits=limits)
                    for diagnostic in check(document.text, limits=limits).diagnostics
                    if diagnostic.rule not in ignored
                ]
                found.append(Findings(file.name, fixed, diagnostics, repairs))
        except FileError as error:
            print_error(error)
            unreadable = True
    severities = [diagnostic.severity for findings in found for diagnostic in findings.diagnostics]
    failed = Severity.ERROR in severities or (fail_on is FailOn.WARNING and bool(severities))
    if lines := _report(found, output, severities, passed=not failed and not unreadable):
        typer.echo("\n".join(lines), err=fix and STANDARD_INPUT in paths)  # Standard output has the fixed text.
    raise typer.Exit(EXIT_BAD_INPUT if unreadable else EXIT_FAILED if failed else 0)


def _rule_names(options: list[str]) -> set[str]:
    names = {name.strip() for option in options for name in option.split(",")} - {""}
    for name in sorted(names - RULE_NAMES):
        rules = sorted(RULE_NAMES)
        bad_input(f"--ignore: there is no rule {quote(name)}{advice(nearest(name, rules), rules, len(rules))}")
    return names


def _fixed(file: WorkflowFile, limits: Limits) -> tuple[str, list[Repair]]:
    """Return the file's text with the safe repairs made in each of its workflows, and those repairs."""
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


def _report(found: list[Findings], output: CheckFormat, severities: list[Severity], *, passed: bool) -> list[str]:
    if output is CheckFormat.JSON:
        diagnostics = [_as_json(each.name, diagnostic) for each in found for diagnostic in each.diagnostics]
        repairs = [{"file": each.name, **asdict(made)} for each in found for made in each.repairs]
        return [json.dumps({"passed": passed, "diagnostics": diagnostics, "repairs": repairs}, indent=2)]
    lines = [line for each in found for line in (as_text if output is CheckFormat.TEXT else as_annotations)(each)]
    counts = {severity.value: severities.count(severity) for severity in Severity}
    counts["repair"] = sum(len(each.repairs) for each in found)
    totals = ", ".join(plural(number, noun) for noun, number in counts.items() if number) or "No problems"
    return [*lines, f"{totals} in {plural(len(found), 'file')}."] if found else []


@exit_on_file_error()
def convert_file(path: str, to: ConvertTo, mode: Repairs, workflow_id: str) -> None:
    limits, results = limits_from_environment(), []
    for file in read_files(path):
        findings = Findings(file.name, file.text, [], [])
        for document in split_bundle(file.text, limits=limits):
            results.append(result := convert(document.text, RepairMode(mode.value), workflow_id, limits=limits))
            findings.diagnostics.extend(in_file(diagnostic, document) for diagnostic in result.diagnostics)
            findings.repairs.extend(replace(made, line=made.line + document.line - 1) for made in result.repairs)
        for line in as_text(findings):
            typer.echo(line, err=True)
    if not all(result.valid for result in results):
        raise typer.Exit(EXIT_FAILED)
    if to is ConvertTo.DEFINITION:
        definitions: Any = [result.definition for result in results] if len(results) > 1 else results[0].definition
        write_output(json.dumps(definitions, indent=2, ensure_ascii=False) + "\n")
    else:
        texts = [_as_workflow(result, limits) for result in results]
        write_output(texts[0] if len(texts) == 1 else "".join(map(_as_document, texts)))


def _as_workflow(result: Conversion, limits: Limits) -> str:
    return result.text if result.form is Form.WORKFLOW else export(load(result.text, limits=limits))


def _as_document(text: str) -> str:
    return ("" if re.search("^---", text, re.MULTILINE) else "---\n") + text.removesuffix("\n") + "\n"


def as_text(findings: Findings) -> Iterator[str]:
    name = escaped(findings.name)
    for made in sorted(findings.repairs, key=lambda made: made.line):
        verb = typer.style("guessed", "yellow") if made.guessed else typer.style("fixed", "green")
        yield f"{name}:{made.line}: {verb}: {escaped(made.message)} [{made.rule}]"
    # A text that exceeds a limit is not parsed again for its source lines.
    shown = [diagnostic for diagnostic in findings.diagnostics if diagnostic.rule != "limit-exceeded"]
    # Secrets are redacted, since this output ends up in CI logs.
    lines = re.split(r"\r\n?|\n", Secrets(findings.text).redacted) if shown else []
    for diagnostic in findings.diagnostics:
        colour = _COLOURS[diagnostic.severity]
        place = typer.style(f"{name}:{diagnostic.line}:{diagnostic.column}:", bold=True)
        severity = typer.style(diagnostic.severity.value, colour)
        yield f"{place} {severity}: {escaped(diagnostic.message)} [{diagnostic.rule}]"
        if diagnostic.line <= len(lines) and lines[diagnostic.line - 1]:
            yield from _excerpt(lines[diagnostic.line - 1], diagnostic, colour)


def as_annotations(findings: Findings) -> Iterator[str]:
    for made in findings.repairs:
        yield github_command(
            "notice", f"fixed: {escaped(made.message)}", file=findings.name, line=made.line, title=made.rule
        )
    for found in findings.diagnostics:
        # GitHub takes columns only for a range within one line, and its end is inclusive.
        columns = {"col": found.column, "endColumn": max(found.column, found.end_column - 1)}
        place = {"line": found.line, "endLine": found.end_line} | (columns if found.line == found.end_line else {})
        yield github_command(
            found.severity.value, escaped(found.message), file=findings.name, **place, title=found.rule
        )


def _excerpt(line: str, diagnostic: Diagnostic, colour: str) -> Iterator[str]:
    """Yield the source line of a diagnostic, and a line of carets under the faulty part."""
    start = diagnostic.column - 1
    end = diagnostic.end_column - 1 if diagnostic.end_line == diagnostic.line else len(line)
    left = 0 if start < _WIDTH - 20 else start - 40
    right = left + _WIDTH
    before, fault, after = (
        escaped(part.replace("\t", "    "))
        for part in (line[left:start], line[start : min(end, right)], line[end:right])
    )
    before = "..." * (left > 0) + before
    yield f"{diagnostic.line:>5} | {before}{fault}{after}{'...' * (len(line) > right)}"
    yield f"{'':>5} | {' ' * _cells(before)}{typer.style('^' * max(1, _cells(fault)), colour)}"


def _cells(text: str) -> int:
    """Return how many columns of a terminal the text takes."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)
