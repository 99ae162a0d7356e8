"""The functions that workers run to check, read, edit and compare a turn's draft, and to describe the results.

They are pure functions, and this module imports little, since every worker process loads it.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from workflow_copilot import wire
from workflow_copilot.text import clip, plural
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.v1.turn_pb2 import DraftChanged
from workflow_copilot.workflow import Diagnostic, Repair, Severity, WorkflowText, new_errors
from workflow_copilot.workflow.compare import risk
from workflow_copilot.workflow.compare.changes import Change, changes_between
from workflow_copilot.workflow.compare.lines import merge, unified_diff
from workflow_copilot.workflow.diagnostics import errors_in
from workflow_copilot.workflow.document.source import BOM
from workflow_copilot.workflow.editing import edited, parse_edits
from workflow_copilot.workflow.repairs import repair_safely
from workflow_copilot.workflow.secrets.masking import renumbered, restore
from workflow_copilot.workflow.secrets.redact import Redactor, redact_message
from workflow_copilot.workflow.simulation.dry_run import dry_run
from workflow_copilot.workflow.text import redactor_for
from workflow_copilot.workflow.views import outline
from workflow_copilot.workflow.views.edit_summary import summarize_edit

MAX_EVENT_BYTES = (64 << 10) - 256  # The rest of 64 KiB is for the event's ids and time.
MAX_LISTED = 30


class NoSingleMatch(Exception):
    """The text to be replaced does not occur exactly once in the draft. The model and the user are told."""


@dataclass(frozen=True)
class Checked:
    """A text with its diagnostics and its masked form. The parsed text is not sent back from the worker."""

    text: str
    diagnostics: Sequence[Diagnostic]
    masked: str
    """The text with placeholders for its secrets. If it has none, this is the same object as `text`."""

    @property
    def errors(self) -> Sequence[Diagnostic]:
        return errors_in(self.diagnostics)


@dataclass(frozen=True)
class Edited:
    """The result of an edit: the new draft, its repairs, and descriptions of the changes for the model."""

    draft: Checked
    repairs: Sequence[Repair]
    changes: str = ""
    """A list of what changed, with the links of each block that was added, moved or relinked."""
    renumbered_placeholders: str = ""
    """A list of the placeholders whose numbers changed. A later edit with the old numbers would swap two secrets."""


# Reading


def check(draft: WorkflowText) -> Checked:
    return Checked(draft.text, draft.diagnostics, draft.masked.text)


def old_diagnostics(start: WorkflowText) -> list[Diagnostic]:
    """Return the diagnostics of a turn's starting text, plus the errors that appear only once it is repaired.

    A syntax error can hide others, and the turn must not be blamed for those.
    """
    return [*start.diagnostics, *new_errors(start.diagnostics, repair_safely(start)[0].errors)]


def redact(draft: WorkflowText, words: str) -> str:
    return draft.secrets.redactor.redact(words)


def read_message(message: str, texts: list[WorkflowText]) -> tuple[str, Redactor]:
    """Return a user's message without the secrets that it reveals by itself, and a redactor for those of `texts`."""
    return redact_message(message), redactor_for(texts)


def read_outline(draft: WorkflowText, max_chars: int) -> str:
    return outline.outline(draft.masked, max_chars)


def read_blocks(draft: WorkflowText, labels: list[str]) -> str:
    return outline.block_source(draft.masked, labels)


def read_lines(draft: WorkflowText, first: int, last: int) -> str:
    lines = draft.masked.text.split("\n")
    return "\n".join(lines[first - 1 : last]) or f"The draft has {plural(len(lines), 'line')}."


def search(draft: WorkflowText, query: str, max_hits: int) -> str:
    return outline.search(draft.masked, query, max_hits)


def simulate(draft: WorkflowText, case: dict[str, Any], run_code: bool) -> str:
    """Simulate the draft on one case, and describe the steps for the model. Raises CaseError.

    Even with an empty case, a template that cannot be rendered makes the outcome unknown.
    """
    # The masked text is run, since a template could respell a secret in a way that redaction would miss.
    return str(dry_run(draft.masked.text, {}, {}, json.dumps(case), limits=draft.limits, run_code=run_code))


# Changing


def repair(draft: WorkflowText) -> Edited:
    result, repairs = repair_safely(draft)
    return Edited(check(result), repairs)


def edit(draft: WorkflowText, edits: list[dict[str, Any]]) -> Edited:
    """Apply the model's edits, then repair and check the result. Raises EditError or MaskError."""
    parsable, repairs = _parsable(draft)
    return _repaired_and_checked(draft, _unmasked(edited(parsable, parse_edits(edits)), parsable), repairs)


def replace(draft: WorkflowText, new_text: str, *, list_changes: bool = False) -> Edited:
    """Replace the whole draft with a masked text, then repair and check the result. Raises MaskError."""
    new, repairs = _parsable(draft.changed_to(_with_encoding_of(draft.text, new_text)))
    return _repaired_and_checked(draft, _unmasked(new, draft), repairs, list_changes=list_changes)


def replace_part(draft: WorkflowText, old: str, new: str) -> Edited:
    """Replace the one occurrence of `old` in the masked draft. Raises NoSingleMatch or MaskError."""
    masked = draft.masked.text
    if "\r\n" in masked:
        old, new = _with_crlf(old), _with_crlf(new)
    if (count := masked.count(old)) != 1:
        raise NoSingleMatch(f"the old text occurs {count} times in the draft, and must occur once")
    return replace(draft, masked.replace(old, new), list_changes=True)


def _with_encoding_of(text: str, new_text: str) -> str:
    """Give a new text the byte order mark and the CRLF line ends of the old one, since a model writes neither."""
    if 0 < text.count("\r\n") == text.count("\n"):
        new_text = _with_crlf(new_text)
    return BOM + new_text.removeprefix(BOM) if text.startswith(BOM) else new_text


def _with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def _parsable(text: WorkflowText) -> tuple[WorkflowText, Sequence[Repair]]:
    """Repair a text if it does not parse, since edits and placeholders work only on one that does."""
    return (text, ()) if text.parses else repair_safely(text)


def _unmasked(new: WorkflowText, previous: WorkflowText) -> WorkflowText:
    """Replace the placeholders in `new` with the secrets that they stand for in `previous`. Raises MaskError."""
    return new.changed_to(restore(new.text, previous.secrets, lambda text: new.changed_to(text).secrets))


def _repaired_and_checked(
    before: WorkflowText, new: WorkflowText, repairs: Sequence[Repair], *, list_changes: bool = True
) -> Edited:
    after, more_repairs = repair_safely(new)
    is_comparable = list_changes and before.parses and after.workflow_or_empty.root
    changed = summarize_edit(before.workflow_or_empty, after.workflow_or_empty) if is_comparable else []
    shifted = renumbered(before.secrets, after.secrets)
    return Edited(check(after), (*repairs, *more_repairs), _bullets(changed), _bullets(shifted))


# Comparing


def _changes(before: WorkflowText, after: WorkflowText) -> Sequence[Change]:
    return changes_between(before.workflow_or_empty, after.workflow_or_empty)


def risks(draft: WorkflowText, base_text: str, trusted: Collection[str] = ()) -> list[risk.Risk]:
    base = draft.changed_to(base_text).workflow_or_empty
    return risk.risks_between(base, draft.workflow_or_empty, base_text, trusted)


def risks_of_a_test(
    draft: WorkflowText, base_text: str, messages: list[str], inputs: dict[str, Any]
) -> list[risk.Risk]:
    """List the risks that keep a draft from being tested. A host in the user's `messages` or `inputs` is none."""
    return risks(draft, base_text, risk.hosts_of_user(draft.workflow_or_empty, messages, inputs))


def compare(base: WorkflowText, draft: WorkflowText) -> bytes:
    """Return a serialized Proposal that holds the diff, the changes, the diagnostics and the risks of a draft."""
    return Proposal(
        unified_diff=unified_diff(base.text, draft.text),
        changes=wire.changes(_changes(base, draft)),
        diagnostics=wire.diagnostics(draft.diagnostics),
        risks=wire.risks(risks(draft, base.text)),
    ).SerializeToString()


def masked_diff(before: WorkflowText, after: WorkflowText) -> str:
    """Return the diff of two texts for the model. Each may quote a secret that is found only in the other."""
    return redact(before, redact(after, unified_diff(before.masked.text, after.masked.text)))


def merge_checked(latest: WorkflowText, base_text: str, proposed_text: str) -> tuple[str, str]:
    """Merge a proposal into the latest version. Returns (the merged text, ""), or ("", why the merge failed)."""
    merged = merge(base_text, proposed_text, latest.text)
    if merged is None:
        return "", "both changed the same lines"
    # An error may stay only if the newer version has it too: the merge must not add one to what is stored.
    if added := new_errors(latest.diagnostics, latest.changed_to(merged).diagnostics):
        return "", f"merging them would add an error: {clip(str(added[0]), 500)}"
    return merged, ""


# Reporting changes to the user


def change_event(draft: WorkflowText, users_text: str, before: str) -> bytes:
    """Return an edit's serialized DraftChanged event, with the changes since `before` and a diff from `users_text`."""
    changes = _changes(draft.changed_to(before), draft)
    event = DraftChanged(unified_diff=unified_diff(users_text, draft.text), changes=wire.changes(changes))
    if event.ByteSize() > MAX_EVENT_BYTES:
        omit_diff(event)
    if event.ByteSize() > MAX_EVENT_BYTES:
        omit_changes(event)
    return event.SerializeToString()


def omit_diff(event: DraftChanged) -> None:
    event.unified_diff, event.diff_omitted = "", True


def omit_changes(event: DraftChanged) -> None:
    event.ClearField("changes")
    event.changes_omitted = True


# Listing diagnostics and repairs


def errors_first(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    return sorted(diagnostics, key=lambda diagnostic: diagnostic.severity is not Severity.ERROR)


def list_diagnostics(diagnostics: Sequence[Diagnostic]) -> str:
    return _bullets([f"{diagnostic.severity.name.lower()} {diagnostic}" for diagnostic in errors_first(diagnostics)])


def list_repairs(repairs: Sequence[Repair]) -> str:
    return _bullets([repair.message for repair in repairs])


def _bullets(items: list[str]) -> str:
    """Write up to MAX_LISTED items as a Markdown list, and say how many more there are."""
    more = [f"and {len(items) - MAX_LISTED:,} more"] if len(items) > MAX_LISTED else []
    return "\n".join(f"- {clip(item, 1000)}" for item in items[:MAX_LISTED] + more)
