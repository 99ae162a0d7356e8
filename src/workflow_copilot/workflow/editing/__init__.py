"""Applies a batch of edits to a text: all or nothing, changing only what they name and what must follow."""

from collections.abc import Callable, Sequence
from typing import Any

from ..document.source import SourceError
from ..document.splice import SpliceError, rewrite
from ..document.tree import thaw
from ..limits import DEFAULT_LIMITS, Limits
from ..model.parts import Form, Workflow
from ..stored_form.from_stored import UNTITLED, unconvert
from ..text import WorkflowText
from . import blocks, order, settings
from .batch import Batch
from .operations import OPERATIONS, Edit, EditError, parse_edits
from .paths import Refusal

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
    return edited(WorkflowText(text, limits), edits).text


def edited(text: WorkflowText, edits: Sequence[Edit]) -> WorkflowText:
    """An empty text is an empty workflow, and an export is made a workflow first. Raises EditError."""
    if not edits:
        return text
    early: set[str] = set()
    batch = _applied(text, edits, early)
    while found := order.strays(batch, edits) - early:
        early |= found
        batch = _applied(text, edits, early)
    try:
        batch.finish()
        batch.own(batch.workflow.root)
        source, _ = rewrite(text.source, batch.workflow.root)
        result = text.changed_to(source)
        _ = result.workflow  # It may now be past a limit.
        return result
    except SourceError as error:
        raise EditError(batch.number, f"after the edits, {error.message}") from None
    except (SpliceError, Refusal) as error:
        raise EditError(batch.number, str(error)) from None


def _applied(text: WorkflowText, edits: Sequence[Edit], early: set[str]) -> Batch:
    try:
        batch = Batch(_editable(text))
    except SourceError as error:
        raise EditError(0, f"the workflow cannot be edited until it can be read: {error}") from None
    for number, edit in order.in_order(batch, edits, early):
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
    root = thaw(source.root)
    if form is Form.EXPORT:
        unconvert(Workflow(source, root))
    workflow = Workflow(source, root)
    if workflow.has_definition:
        return workflow
    if root.get("workflow_definition") is not None:
        raise EditError(0, "workflow_definition is not a mapping, so the workflow has to be written anew")
    root["workflow_definition"] = {"parameters": [], "blocks": []}
    return Workflow(source, root)
