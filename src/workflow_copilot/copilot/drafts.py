"""What a turn does with workflow text. These are pure functions, so that workers can run them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from workflow_copilot import wire
from workflow_copilot.text import clip, plural
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.workflow import (
    BlockNode,
    Diagnostic,
    Limits,
    Repair,
    Repaired,
    RepairMode,
    Severity,
    SourceError,
    apply_edits,
    block_nodes,
    check,
    load,
    new_errors,
    parse_edits,
    read_workflow,
    repair,
)
from workflow_copilot.workflow.diff import Kind, Subject, changes, unified_diff
from workflow_copilot.workflow.dry_run import dry_run
from workflow_copilot.workflow.masking import mask, renumbered, restore
from workflow_copilot.workflow.merge import merge
from workflow_copilot.workflow.outline import block_source, search
from workflow_copilot.workflow.risk import risks
from workflow_copilot.workflow.source import BOM

MAX_LISTED = 30


class NoSingleMatch(Exception):
    """The message is for the model."""


def read_blocks(text: str, labels: list[str]) -> str:
    return block_source(mask(text), labels)


def read_lines(text: str, first: int, last: int) -> str:
    lines = mask(text).split("\n")
    return "\n".join(lines[first - 1 : last]) or f"The draft has {plural(len(lines), 'line')}."


def find(text: str, query: str, max_hits: int) -> str:
    return search(mask(text), query, max_hits)


def walk(text: str, parameters: dict[str, Any], outputs: dict[str, Any], limits: Limits) -> str:
    # Masked first: a template could respell a secret, and redaction would then miss it.
    return str(dry_run(mask(text), parameters, outputs, limits=limits))


def diagnose(text: str, limits: Limits) -> Sequence[Diagnostic]:
    return check(text, whole=True, limits=limits).diagnostics


def errors_among(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    return [diagnostic for diagnostic in diagnostics if diagnostic.severity is Severity.ERROR]


def old_diagnostics(text: str, limits: Limits) -> list[Diagnostic]:
    """What is wrong with `text` through no fault of a turn, including what shows only once it is repaired."""
    as_written = list(diagnose(text, limits))
    return as_written + new_errors(as_written, mend(text, limits).errors) if errors_among(as_written) else as_written


def mend(text: str, limits: Limits) -> Repaired:
    return repair(text, RepairMode.SAFE, whole=True, positions_in_result=True, limits=limits)


def edit(text: str, edits: list[dict[str, Any]], limits: Limits) -> Repaired:
    """Raises EditError or MaskError."""
    text, earlier = _readable(text, limits)
    return _settle(apply_edits(text, parse_edits(edits), limits=limits), text, earlier, limits)


def replace(text: str, new_text: str, limits: Limits) -> Repaired:
    """Raises MaskError."""
    new_text, earlier = _readable(_saved_like(text, new_text), limits)
    return _settle(new_text, text, earlier, limits)


def replace_part(text: str, old: str, new: str, limits: Limits) -> Repaired:
    """Raises NoSingleMatch or MaskError."""
    masked = mask(text)
    if "\r\n" in masked:
        old, new = _with_crlf(old), _with_crlf(new)
    if (count := masked.count(old)) != 1:
        raise NoSingleMatch(f'"old" occurs {count} times in the draft, and must occur once')
    return replace(text, masked.replace(old, new), limits)


def what_changed(before: str, after: str, limits: Limits) -> str:
    """Shows the model the references that followed its edits, and where the blocks that they touched now lead."""
    try:
        load(before, limits=limits)
        nodes = {node.label: node for node in block_nodes(read_workflow(after, limits=limits))}
    except SourceError:  # There is nothing to compare.
        return ""
    lines = []
    for change in changes(before, after):
        rewired = change.kind in (Kind.ADDED, Kind.MOVED) or any("block_label" in f.field for f in change.fields)
        node = nodes.get(change.name) if rewired and change.subject is Subject.BLOCK else None
        lines.append(f"{change} ({_links(node)})" if node else str(change))
    return _bullets(lines)


def shifted_placeholders(before: str, after: str) -> str:
    """Without this, a later edit that used the numbers as the model last saw them would swap two secrets."""
    return _bullets(renumbered(before, after))


def _links(node: BlockNode) -> str:
    if node.block_type == "terminate":
        return "ends the run"
    end = f"the end of a pass of {node.parent_label}" if node.parent_label else "the end"
    return ", ".join(f"{edge.kind.value} -> {edge.target or end}" for edge in node.edges) or f"next -> {end}"


def _saved_like(text: str, new_text: str) -> str:
    """A model writes neither a byte order mark nor CRLF, and was not asked to take them away."""
    if 0 < text.count("\r\n") == text.count("\n"):
        new_text = _with_crlf(new_text)
    return BOM + new_text.removeprefix(BOM) if text.startswith(BOM) else new_text


def _with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def _readable(text: str, limits: Limits) -> tuple[str, Sequence[Repair]]:
    """Edits and placeholders need text that parses, so slips of syntax are mended before them."""
    try:
        load(text, limits=limits)
    except SourceError:
        mended = mend(text, limits)
        return mended.text, mended.repairs
    return text, ()


def _settle(new_text: str, previous_text: str, earlier: Sequence[Repair], limits: Limits) -> Repaired:
    result = mend(restore(new_text, previous_text), limits)
    return dataclasses.replace(result, repairs=(*earlier, *result.repairs))


def errors_first(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    return sorted(diagnostics, key=lambda diagnostic: diagnostic.severity is not Severity.ERROR)


def listing(diagnostics: Sequence[Diagnostic]) -> str:
    return _bullets([f"{diagnostic.severity.name.lower()} {diagnostic}" for diagnostic in errors_first(diagnostics)])


def repair_listing(repairs: Sequence[Repair]) -> str:
    return _bullets([repair.message for repair in repairs])


def _bullets(items: list[str]) -> str:
    more = [f"and {len(items) - MAX_LISTED:,} more"] if len(items) > MAX_LISTED else []
    return "\n".join(f"- {clip(item, 1000)}" for item in items[:MAX_LISTED] + more)


def compare(base: str, draft: str, limits: Limits) -> bytes:
    """The computed part of a Proposal, serialized."""
    return Proposal(
        unified_diff=unified_diff(base, draft),
        changes=wire.changes(changes(base, draft)),
        diagnostics=wire.diagnostics(diagnose(draft, limits)),
        risks=wire.risks(risks(base, draft)),
    ).SerializeToString()


def merge_checked(base: str, proposed: str, latest: str, limits: Limits) -> tuple[str, str]:
    """The merged text, and what is wrong with it if it must not be stored."""
    merged = merge(base, proposed, latest)
    if merged is None:
        return "", "both changed the same lines"
    # An error may stay only if the newer version has it too: the merge must not add one to what is stored.
    if added := new_errors(diagnose(latest, limits), diagnose(merged, limits)):
        return "", f"merging them would add an error: {clip(str(added[0]), 500)}"
    return merged, ""
