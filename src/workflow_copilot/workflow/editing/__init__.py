"""Applies a batch of edits to a workflow's text: all of them or none, leaving the rest of the text as it is.

The edits change an editable copy of the data, which is written back into the text once, at the end.

An `add_block` that gives no position puts its block at the top level. If a later edit links to that block from inside a
loop, it belongs in the loop, since no link can enter or leave one. The batch is then applied again, with that
`add_block` deferred until the link exists.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..document.source import SourceError
from ..document.splice import SpliceError, rewrite
from ..document.tree import editable_copy
from ..limits import DEFAULT_LIMITS, Limits
from ..model.parts import Form, Workflow
from ..stored_form.from_stored import UNTITLED, unconvert
from ..text import WorkflowText
from . import blocks, fallback, last_page, settings
from .batch import Batch
from .operations import OPERATIONS, AddBlock, Edit, EditError, InvalidEdit, RenameBlock, parse_edits

__all__ = ["OPERATIONS", "Edit", "EditError", "apply_edits", "edited", "parse_edits"]

_HANDLERS: dict[str, Callable[[Batch, Any], None]] = {
    "set": blocks.set_field,
    "unset": blocks.unset_field,
    "add_block": blocks.add_block,
    "remove_block": blocks.remove_block,
    "move_block": blocks.move_block,
    "rename_block": blocks.rename_block,
    "put_parameter": settings.put_parameter,
    "remove_parameter": settings.remove_parameter,
    "rename_parameter": settings.rename_parameter,
    "set_setting": settings.set_setting,
    "unset_setting": settings.unset_setting,
    "keep_last_page": last_page.keep_last_page,
    "try_code_first": fallback.try_code_first,
}


def apply_edits(text: str, edits: Sequence[Edit], *, limits: Limits = DEFAULT_LIMITS) -> str:
    """Return the text with the edits applied. Raises EditError."""
    return edited(WorkflowText(text, limits), edits).text


def edited(text: WorkflowText, edits: Sequence[Edit]) -> WorkflowText:
    """Apply the edits, and return the new text, already parsed. Raises EditError.

    An empty text counts as an empty workflow, and an export is turned into a workflow first.
    """
    if not edits:
        return text
    deferred_labels: set[str] = set()
    batch = _apply_batch(text, edits, deferred_labels)
    while found := _misplaced_labels(batch, edits) - deferred_labels:
        deferred_labels |= found
        batch = _apply_batch(text, edits, deferred_labels)
    try:
        batch.finish()
        batch.check_value(batch.workflow.root)
        source, _ = rewrite(text.source, batch.workflow.root)
        result = text.changed_to(source)
        _ = result.workflow  # Reading the blocks raises SourceError if there are now too many.
        return result
    except SourceError as error:
        raise EditError(batch.number, f"after the edits, {error.message}") from None
    except (SpliceError, InvalidEdit) as error:
        raise EditError(batch.number, str(error)) from None


def _apply_batch(text: WorkflowText, edits: Sequence[Edit], deferred_labels: set[str]) -> Batch:
    try:
        batch = Batch(_editable(text))
    except SourceError as error:
        raise EditError(0, f"the workflow cannot be edited until it can be read: {error}") from None
    for number, edit in _in_applying_order(batch, edits, deferred_labels):
        batch.number = number
        try:
            _HANDLERS[edit.op](batch, edit)
        except InvalidEdit as error:
            raise EditError(batch.number, str(error)) from None
        except RecursionError:
            raise EditError(
                batch.number, f"nesting is deeper than the limit of {text.limits.max_depth} levels (max_depth)"
            ) from None
    return batch


def _editable(text: WorkflowText) -> Workflow:
    source = text.source
    if source.root is None:
        return Workflow(source, {"title": UNTITLED, "workflow_definition": {"parameters": [], "blocks": []}})
    form = text.workflow.form
    root = editable_copy(source.root)
    if form is Form.EXPORT:
        unconvert(Workflow(source, root))
    workflow = Workflow(source, root)
    if workflow.has_definition:
        return workflow
    if root.get("workflow_definition") is not None:
        raise EditError(0, "workflow_definition is not a mapping, so the workflow has to be written anew")
    root["workflow_definition"] = {"parameters": [], "blocks": []}
    return Workflow(source, root)


def _misplaced_labels(batch: Batch, edits: Sequence[Edit]) -> set[str]:
    """Return the labels of added blocks that ended up at the top level, although a block in a loop links to them."""
    index, top = batch.index, batch.workflow.top
    return {
        label
        for label in filter(None, map(_unplaced_label, edits))
        if index.in_scope(top, label) and any(scope.loop for scope in index.scopes_linking_to(label))
    }


def _in_applying_order(batch: Batch, edits: Sequence[Edit], deferred_labels: set[str]) -> Iterator[tuple[int, Edit]]:
    """Yield each edit with its index, in the order to apply them. The caller must apply one before taking the next.

    Adding a block whose label is in `deferred_labels` waits until some block links to it. So does each edit that needs
    a block which is waiting.
    """
    todo = deque(enumerate(edits))
    deferred: list[tuple[int, Edit]] = []
    missing: set[str] = set()
    while todo:
        number, edit = todo.popleft()
        label = _unplaced_label(edit)
        if (label in deferred_labels and not batch.index.scopes_linking_to(label)) or missing & _labels_needed_by(edit):
            deferred.append((number, edit))
            missing.update(_labels_added_by(edit))
            continue
        yield number, edit
        if any(map(batch.index.scopes_linking_to, missing & deferred_labels)):
            todo.extendleft(reversed(deferred))
            deferred, missing = [], set()
    yield from deferred


def _unplaced_label(edit: Edit) -> str:
    label = edit.block.get("label") if isinstance(edit, AddBlock) and not edit.has_place else ""
    return label if isinstance(label, str) else ""


def _labels_added_by(edit: Edit) -> Iterator[str]:
    if isinstance(edit, RenameBlock):
        yield edit.new_label
    blocks = [edit.block] if isinstance(edit, AddBlock) else []
    for block in blocks:
        yield str(block.get("label"))
        if isinstance(body := block.get("loop_blocks"), list):
            blocks += [inner for inner in body if isinstance(inner, dict)]


def _labels_needed_by(edit: Edit) -> set[str]:
    return {name for field in ("label", "after", "before", "parent") if (name := getattr(edit, field, None))}
