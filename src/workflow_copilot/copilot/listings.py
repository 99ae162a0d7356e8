"""Bounded lists of findings and repairs, as the model and the user read them."""

from collections.abc import Sequence

from workflow_copilot.text import clip
from workflow_copilot.workflow import Diagnostic, Repair, Severity

MAX_LISTED = 30


def errors_first(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    return sorted(diagnostics, key=lambda diagnostic: diagnostic.severity is not Severity.ERROR)


def of_diagnostics(diagnostics: Sequence[Diagnostic]) -> str:
    return bullets([f"{diagnostic.severity.name.lower()} {diagnostic}" for diagnostic in errors_first(diagnostics)])


def of_repairs(repairs: Sequence[Repair]) -> str:
    return bullets([repair.message for repair in repairs])


def bullets(items: list[str]) -> str:
    more = [f"and {len(items) - MAX_LISTED:,} more"] if len(items) > MAX_LISTED else []
    return "\n".join(f"- {clip(item, 1000)}" for item in items[:MAX_LISTED] + more)
