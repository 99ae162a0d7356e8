"""Diagnostics and repairs as text for people, and as annotations for GitHub Actions."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import typer

from workflow_copilot.workflow import Diagnostic, Repair, Severity
from workflow_copilot.workflow.offsets import Patchwork
from workflow_copilot.workflow.secret_sites import find_sites, read_pieces
from workflow_copilot.workflow.wording import printable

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
    name = printable(findings.name)
    for repair in sorted(findings.repairs, key=lambda repair: repair.line):
        verb = typer.style("guessed", "yellow") if repair.guessed else typer.style("fixed", "green")
        yield f"{name}:{repair.line}: {verb}: {printable(repair.message)} [{repair.rule}]"
    # A text past a limit is not looked at again.
    shown = [diagnostic for diagnostic in findings.diagnostics if diagnostic.rule != "limit-exceeded"]
    lines = re.split(r"\r\n?|\n", _starred(findings.text)) if shown else []
    for diagnostic in findings.diagnostics:
        colour = _COLOURS[diagnostic.severity]
        place = typer.style(f"{name}:{diagnostic.line}:{diagnostic.column}:", bold=True)
        severity = typer.style(diagnostic.severity.value, colour)
        yield f"{place} {severity}: {printable(diagnostic.message)} [{diagnostic.rule}]"
        if diagnostic.line <= len(lines) and lines[diagnostic.line - 1]:
            yield from _excerpt(lines[diagnostic.line - 1], diagnostic, colour)


def as_annotations(findings: Findings) -> Iterator[str]:
    for repair in findings.repairs:
        yield _command("notice", f"fixed: {repair.message}", file=findings.name, line=repair.line, title=repair.rule)
    for found in findings.diagnostics:
        # GitHub takes columns only for a range within one line, and its end is inclusive.
        columns = {"col": found.column, "endColumn": max(found.column, found.end_column - 1)}
        place = {"line": found.line, "endLine": found.end_line} | (columns if found.line == found.end_line else {})
        yield _command(found.severity.value, found.message, file=findings.name, **place, title=found.rule)


def _command(level: str, message: str, **properties: object) -> str:
    def escaped(value: object, special: str) -> str:
        return re.sub(f"[{special}]", lambda match: f"%{ord(match[0]):02X}", printable(str(value)))

    listed = ",".join(f"{name}={escaped(value, '%:,')}" for name, value in properties.items())
    return f"::{level} {listed}::{escaped(message, '%')}"


def _starred(text: str) -> str:
    """With stars for its secrets, at the same columns, because a check's output ends up in CI logs."""
    spans = [(site.start, site.end) for site in find_sites(text, read_pieces(text))]
    return Patchwork.replacing(
        text, [(start, end, re.sub(r"[^\r\n]", "*", text[start:end])) for start, end in spans]
    ).text


def _excerpt(line: str, diagnostic: Diagnostic, colour: str) -> Iterator[str]:
    start = diagnostic.column - 1
    end = diagnostic.end_column - 1 if diagnostic.end_line == diagnostic.line else len(line)
    left = 0 if start < _WIDTH - 20 else start - 40
    right = left + _WIDTH
    before, fault, after = (
        printable(part.replace("\t", "    "))
        for part in (line[left:start], line[start : min(end, right)], line[end:right])
    )
    before = "..." * (left > 0) + before
    yield f"{diagnostic.line:>5} | {before}{fault}{after}{'...' * (len(line) > right)}"
    yield f"{'':>5} | {' ' * _cells(before)}{typer.style('^' * max(1, _cells(fault)), colour)}"


def _cells(text: str) -> int:
    """How wide a terminal shows it."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)
