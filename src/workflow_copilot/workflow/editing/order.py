"""Lets a block with no place be added before the link in a loop that names it.

No link can enter or leave a loop, so such a block belongs in it. That shows only once the link is there, so the batch
is applied again, and this time the block waits for its link.
"""

from collections import deque
from collections.abc import Iterator, Sequence

from .batch import Batch
from .operations import AddBlock, Edit, RenameBlock


def strays(batch: Batch, edits: Sequence[Edit]) -> set[str]:
    """After the edits: the labels that went to the top level for want of a place, and that a link in a loop names."""
    index, top = batch.index, batch.workflow.top
    return {
        label
        for label in filter(None, map(_unplaced_label, edits))
        if index.in_scope(top, label) and any(scope.loop for scope in index.scopes_linking_to(label))
    }


def in_order(batch: Batch, edits: Sequence[Edit], early: set[str]) -> Iterator[tuple[int, Edit]]:
    """Each edit with its number, to be applied before the next is asked for.

    The blocks in `early` are held back until a link names them, and so is each edit that needs one which is held.
    """
    todo = deque(enumerate(edits))
    held: list[tuple[int, Edit]] = []
    missing: set[str] = set()
    while todo:
        number, edit = todo.popleft()
        label = _unplaced_label(edit)
        if (label in early and not batch.index.scopes_linking_to(label)) or missing & _needed_by(edit):
            held.append((number, edit))
            missing.update(_made_by(edit))
            continue
        yield number, edit
        if any(map(batch.index.scopes_linking_to, missing & early)):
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
