"""What a turn does with workflow text. These are pure functions, so that workers can run them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from workflow_copilot import wire
from workflow_copilot.copilot import edit_results
from workflow_copilot.copilot.listings import bullets
from workflow_copilot.text import clip, plural
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.workflow import Diagnostic, Repair, WorkflowText, new_errors
from workflow_copilot.workflow.compare import changes, risk
from workflow_copilot.workflow.compare.lines import merge, unified_diff
from workflow_copilot.workflow.diagnostics import errors_in
from workflow_copilot.workflow.document.source import BOM
from workflow_copilot.workflow.editing import edited, parse_edits
from workflow_copilot.workflow.masking.placeholders import renumbered, restore
from workflow_copilot.workflow.repairs import mended
from workflow_copilot.workflow.simulation.dry_run import dry_run
from workflow_copilot.workflow.views import outline


class NoSingleMatch(Exception):
    """The message is for the model."""


@dataclass(frozen=True)
class Checked:
    """What a turn keeps of a text. The parsed text stays with the worker."""

    text: str
    diagnostics: Sequence[Diagnostic]
    masked: str
    """The same object as `text` if it has no secrets."""

    @property
    def errors(self) -> Sequence[Diagnostic]:
        return errors_in(self.diagnostics)


@dataclass(frozen=True)
class Edited:
    draft: Checked
    repairs: Sequence[Repair]
    changes: str = ""
    """The references that followed the edits, and where the blocks that they touched now lead."""
    shifted_placeholders: str = ""
    """Without this, a later edit that used the numbers as the model last saw them would swap two secrets."""


# Reading


def check(draft: WorkflowText) -> Checked:
    return Checked(draft.text, draft.diagnostics, draft.masked.text)


def old_diagnostics(start: WorkflowText) -> list[Diagnostic]:
    """What is wrong with a text through no fault of a turn, including what shows only once it is repaired."""
    return [*start.diagnostics, *new_errors(start.diagnostics, mended(start)[0].errors)]


def redact(draft: WorkflowText, words: str) -> str:
    return draft.secrets.redactor.redact(words)


def summarize(draft: WorkflowText, max_chars: int) -> str:
    return outline.outline(draft.masked, max_chars)


def read_blocks(draft: WorkflowText, labels: list[str]) -> str:
    return outline.block_source(draft.masked, labels)


def read_lines(draft: WorkflowText, first: int, last: int) -> str:
    lines = draft.masked.text.split("\n")
    return "\n".join(lines[first - 1 : last]) or f"The draft has {plural(len(lines), 'line')}."


def find(draft: WorkflowText, query: str, max_hits: int) -> str:
    return outline.search(draft.masked, query, max_hits)


def walk(
    draft: WorkflowText, parameters: dict[str, Any], outputs: dict[str, Any], case: dict[str, Any], run_code: bool
) -> str:
    """Even an empty case counts as one, so a template that could not be tried makes the outcome unknown."""
    # Masked first: a template could respell a secret, and redaction would then miss it.
    return str(
        dry_run(draft.masked.text, parameters, outputs, json.dumps(case), limits=draft.limits, run_code=run_code)
    )


# Changing


def mend(draft: WorkflowText) -> Edited:
    result, repairs = mended(draft)
    return Edited(check(result), repairs)


def edit(draft: WorkflowText, edits: list[dict[str, Any]]) -> Edited:
    """Raises EditError or MaskError."""
    readable, repairs = _readable(draft)
    return _settle(draft, _with_secrets(edited(readable, parse_edits(edits)), readable), repairs)


def replace(draft: WorkflowText, new_text: str, *, list_changes: bool = False) -> Edited:
    """Raises MaskError."""
    new, repairs = _readable(draft.changed_to(_saved_like(draft.text, new_text)))
    return _settle(draft, _with_secrets(new, draft), repairs, list_changes=list_changes)


def replace_part(draft: WorkflowText, old: str, new: str) -> Edited:
    """Raises NoSingleMatch or MaskError."""
    masked = draft.masked.text
    if "\r\n" in masked:
        old, new = _with_crlf(old), _with_crlf(new)
    if (count := masked.count(old)) != 1:
        raise NoSingleMatch(f'"old" occurs {count} times in the draft, and must occur once')
    return replace(draft, masked.replace(old, new), list_changes=True)


def _saved_like(text: str, new_text: str) -> str:
    """A model writes neither a byte order mark nor CRLF, and was not asked to take them away."""
    if 0 < text.count("\r\n") == text.count("\n"):
        new_text = _with_crlf(new_text)
    return BOM + new_text.removeprefix(BOM) if text.startswith(BOM) else new_text


def _with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def _readable(text: WorkflowText) -> tuple[WorkflowText, Sequence[Repair]]:
    """Edits and placeholders need text that parses, so slips of syntax are mended before them."""
    return (text, ()) if text.parses else mended(text)


def _with_secrets(new: WorkflowText, previous: WorkflowText) -> WorkflowText:
    return new.changed_to(restore(new.text, previous.secrets, lambda text: new.changed_to(text).secrets))


def _settle(before: WorkflowText, new: WorkflowText, repairs: Sequence[Repair], *, list_changes: bool = True) -> Edited:
    after, more_repairs = mended(new)
    is_comparable = list_changes and before.parses and after.workflow_or_empty.root
    changed = edit_results.lines(_changes(before, after), after.workflow_or_empty) if is_comparable else []
    shifted = renumbered(before.secrets, after.secrets)
    return Edited(check(after), (*repairs, *more_repairs), bullets(changed), bullets(shifted))


# Comparing


def _changes(before: WorkflowText, after: WorkflowText) -> Sequence[changes.Change]:
    return changes.changes_between(before.workflow_or_empty, after.workflow_or_empty)


def risks(draft: WorkflowText, base_text: str) -> list[risk.Risk]:
    return risk.risks_between(draft.changed_to(base_text).workflow_or_empty, draft.workflow_or_empty, base_text)


def compare(base: WorkflowText, draft: WorkflowText) -> bytes:
    """The computed part of a Proposal, serialized."""
    return Proposal(
        unified_diff=unified_diff(base.text, draft.text),
        changes=wire.changes(_changes(base, draft)),
        diagnostics=wire.diagnostics(draft.diagnostics),
        risks=wire.risks(risks(draft, base.text)),
    ).SerializeToString()


def merge_checked(latest: WorkflowText, base_text: str, proposed_text: str) -> tuple[str, str]:
    """The merged text, and what is wrong with it if it must not be stored."""
    merged = merge(base_text, proposed_text, latest.text)
    if merged is None:
        return "", "both changed the same lines"
    # An error may stay only if the newer version has it too: the merge must not add one to what is stored.
    if added := new_errors(latest.diagnostics, latest.changed_to(merged).diagnostics):
        return "", f"merging them would add an error: {clip(str(added[0]), 500)}"
    return merged, ""
