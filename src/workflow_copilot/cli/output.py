"""Diagnostics and repairs as text for people, and as annotations for GitHub Actions."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import typer

from workflow_copilot.workflow import Diagnostic, Repair, Severity
from workflow_copilot.workflow.secrets.found import Secrets
from workflow_copilot.workflow.wording import escaped

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow"}
_WIDTH = 100


@dataclass(frozen=True)
class Findings:
    """What was found in one file. The diagnostics' positions are in `text`."""

    name: str
    text: str
    diagnostics: list[Diagnostic]
    repairs: list[Repair]


def as_text(findings: Findings) -> Iterator[str]:
    name = escaped(findings.name)
    for repair in sorted(findings.repairs, key=lambda repair: repair.line):
        verb = typer.style("guessed", "yellow") if repair.guessed else typer.style("fixed", "green")
        yield f"{name}:{repair.line}: {verb}: {escaped(repair.message)} [{repair.rule}]"
    # A text past a limit is not looked at again.
    shown = [diagnostic for diagnostic in findings.diagnostics if diagnostic.rule != "limit-exceeded"]
    # A check's output ends up in CI logs.
    lines = re.split(r"\r\n?|\n", Secrets(findings.text).starred) if shown else []
    for diagnostic in findings.diagnostics:
        colour = _COLOURS[diagnostic.severity]
        place = typer.style(f"{name}:{diagnostic.line}:{diagnostic.column}:", bold=True)
        severity = typer.style(diagnostic.severity.value, colour)
        yield f"{place} {severity}: {escaped(diagnostic.message)} [{diagnostic.rule}]"
        if diagnostic.line <= len(lines) and lines[diagnostic.line - 1]:
            yield from _excerpt(lines[diagnostic.line - 1], diagnostic, colour)


def as_annotations(findings: Findings) -> Iterator[str]:
    for repair in findings.repairs:
        yield github_command(
            "notice", f"fixed: {escaped(repair.message)}", file=findings.name, line=repair.line, title=repair.rule
        )
    for found in findings.diagnostics:
        # GitHub takes columns only for a range within one line, and its end is inclusive.
        columns = {"col": found.column, "endColumn": max(found.column, found.end_column - 1)}
        place = {"line": found.line, "endLine": found.end_line} | (columns if found.line == found.end_line else {})
        yield github_command(
            found.severity.value, escaped(found.message), file=findings.name, **place, title=found.rule
        )


def github_command(level: str, message: str, **properties: object) -> str:
    """An annotation. The message may have several lines."""

    def percent_encoded(value: object, special: str) -> str:
        return re.sub(f"[{special}]", lambda match: f"%{ord(match[0]):02X}", escaped(str(value)))

    listed = ",".join(f"{name}={percent_encoded(value, '%:,')}" for name, value in properties.items())
    return f"::{level} {listed}::" + "%0A".join(percent_encoded(line, "%") for line in message.split("\n"))


def _excerpt(line: str, diagnostic: Diagnostic, colour: str) -> Iterator[str]:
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
    """How wide a terminal shows it."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)


def in_words(enum: Any, value: int) -> str:
    """Such as "out of credits". Empty for no value, and for one that only a newer service knows."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return enum.Name(value).removeprefix(prefix).replace("_", " ").lower() if value in enum.values()[1:] else ""
