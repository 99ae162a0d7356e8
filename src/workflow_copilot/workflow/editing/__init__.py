"""Applies a batch of edits to a text. All are applied or none, and they change only what they name and must.

The edits change an editable copy of the data, which is spliced back into the text once, at the end.

A block may be added with no place, ahead of the edit that links to it from inside a loop. No link can enter or leave a
loop, so that block belongs in the loop, but this shows only once the link is there. The batch is then applied again,
and this time the block is held back until its link exists.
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
from . import blocks, settings
from .batch import Batch
from .operations import OPERATIONS, AddBlock, Edit, EditError, Refusal, RenameBlock, parse_edits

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
}


def apply_edits(text: str, edits: Sequence[Edit], *, limits: Limits = DEFAULT_LIMITS) -> str:
    """Return the text with the edits applied. Raises EditError."""
    return edited(WorkflowText(text, limits), edits).text


def edited(text: WorkflowText, edits: Sequence[Edit]) -> WorkflowText:
    """Apply the edits, and return the new text as it was already read. Raises EditError.

    An empty text counts as an empty workflow, and an export is turned into a workflow first.
    """
    if not edits:
        return text
    held_back: set[str] = set()
    batch = _applied(text, edits, held_back)
    while found := _misplaced_labels(batch, edits) - held_back:
        held_back |= found
        batch = _applied(text, edits, held_back)
    try:
        batch.finish()
        batch.checked_copy(batch.workflow.root)
        source, _ = rewrite(text.source, batch.workflow.root)
        result = text.changed_to(source)
        _ = result.workflow  # Reading the blocks raises SourceError if there are now too many.
        return result
    except SourceError as error:
        raise EditError(batch.number, f"after the edits, {error.message}") from None
    except (SpliceError, Refusal) as error:
        raise EditError(batch.number, str(error)) from None


def _applied(text: WorkflowText, edits: Sequence[Edit], held_back: set[str]) -> Batch:
    try:
        batch = Batch(_editable(text))
    except SourceError as error:
        raise EditError(0, f"the workflow cannot be edited until it can be read: {error}") from None
    for number, edit in _in_order(batch, edits, held_back):
        batch.number = number
        try:
            _HANDLERS[edit.op](batch, edit)
        except Refusal as refusal:
            raise EditError(batch.number, str(refusal)) from None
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
    """Return the labels of new blocks that went to the top level, although a link in a loop names them."""
    index, top = batch.index, batch.workflow.top
    return {
        label
        for label in filter(None, map(_unplaced_label, edits))
        if index.in_scope(top, label) and any(scope.loop for scope in index.scopes_linking_to(label))
    }


def _in_order(batch: Batch, edits: Sequence[Edit], held_back: set[str]) -> Iterator[tuple[int, Edit]]:
    """Yield each edit with its index. The caller must apply it before asking for the next.

    The blocks in `held_back` wait until a link names them, and so does each edit that needs a block which waits.
    """
    todo = deque(enumerate(edits))
    held: list[tuple[int, Edit]] = []
    missing: set[str] = set()
    while todo:
        number, edit = todo.popleft()
        label = _unplaced_label(edit)
        if (label in held_back and not batch.index.scopes_linking_to(label)) or missing & _needed_by(edit):
            held.append((number, edit))
            missing.update(_made_by(edit))
            continue
        yield number, edit
        if any(map(batch.index.scopes_linking_to, missing & held_back)):
            todo.extendleft(reversed(held))
            held, missing = [], set()
    yield from held


def _unplaced_label(edit: Edit) -> str:
    label = edit.block.get("label") if isinstance(edit, AddBlock) and not edit.has_place else ""
    return label if isinstance(label, str) else ""


def _made_by(edit: Edit) -> Iterator[str]:
    if isinstance(edit, RenameBlock):
        yield edit.new_label
    blocks = [edit.block] if isinstance(edit, AddBlock) else []
    for block in blocks:
        yield str(block.get("label"))
        if isinstance(body := block.get("loop_blocks"), list):
            blocks += [inner for inner in body if isinstance(inner, dict)]


def _needed_by(edit: Edit) -> set[str]:
    return {name for field in ("label", "after", "before", "parent") if (name := getattr(edit, field, None))}
