"""Applies a batch of edits to a text: all or nothing, changing only what they name and what must follow."""

from collections.abc import Callable, Sequence
from typing import Any

from ..checking import analyse
from ..exporting import UNTITLED, form_of, unconvert
from ..limits import DEFAULT_LIMITS, Limits
from ..model import Form, Workflow
from ..source import Source, SourceError
from ..splice import SpliceError, rewrite
from ..tree import thaw
from . import blocks, settings
from .batch import Batch
from .operations import OPERATIONS, Edit, EditError, parse_edits
from .paths import Refusal

__all__ = ["OPERATIONS", "Edit", "EditError", "apply_edits", "parse_edits"]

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
    """The edited text. An empty text is an empty workflow, and an export is made a workflow first. Raises EditError."""
    if not edits:
        return text
    try:
        source = Source(text, limits)
        batch = Batch(_editable(source))
    except SourceError as error:
        raise EditError(0, f"the workflow cannot be edited until it can be read: {error}") from None
    for batch.number, edit in enumerate(edits):
        try:
            _HANDLERS[edit.op](batch, edit)
        except Refusal as refusal:
            raise EditError(batch.number, str(refusal)) from None
        except RecursionError:
            raise EditError(
                batch.number, f"nesting is deeper than the limit of {limits.max_depth} levels (max_depth)"
            ) from None
    try:
        batch.finish()
        batch.own(batch.workflow.root)
        result, _ = rewrite(source, batch.workflow.root)
        analyse(result)
    except SourceError as error:
        raise EditError(batch.number, f"after the edits, {error.message}") from None
    except (SpliceError, Refusal) as error:
        raise EditError(batch.number, str(error)) from None
    return result.bom + result.text


def _editable(source: Source) -> Workflow:
    if source.root is None:
        return Workflow(source, {"title": UNTITLED, "workflow_definition": {"parameters": [], "blocks": []}})
    analyse(source)
    root = thaw(source.root)
    if form_of(root) is Form.EXPORT:
        unconvert(Workflow(source, root))
    workflow = Workflow(source, root)
    if workflow.has_definition:
        return workflow
    if root.get("workflow_definition") is not None:
        raise EditError(0, "workflow_definition is not a mapping, so the workflow has to be written anew")
    root["workflow_definition"] = {"parameters": [], "blocks": []}
    return Workflow(source, root)
