"""Applies the edits of blocks, and keeps the run order of all other blocks as it was."""

from typing import Any

from ..model.parts import NEXT, Block, Part, Scope
from ..model.references import label_names, rename_links
from ..wording import advice, nearest, quote
from .batch import Batch
from .linking import Region, Slot
from .operations import (
    AddBlock,
    InvalidEdit,
    MoveBlock,
    Placement,
    RemoveBlock,
    RenameBlock,
    SetField,
    UnsetField,
    parse_path,
    set_at,
    unset_at,
)

_STRUCTURE = frozenset(["block_type", "branch_conditions", "loop_blocks"])


def set_field(batch: Batch, edit: SetField) -> None:
    block, path = batch.index.find(edit.label), parse_path(edit.field)
    field, value = path[0], batch.checked_copy(edit.value)
    if path == ("label",):
        _rename(batch, block, value)
        return
    if field not in block.data:
        batch.at_end(lambda: _check_known(batch, block, field))
    if (field == NEXT and value is not None) or (field == "block_type" and value == "conditional"):
        batch.linker.start_linking(block.scope)
    if path == (NEXT,) and isinstance(value, str):
        batch.linker.point(block, value)
    if path == (NEXT,):
        batch.linker.given_a_merge.pop(block, None)
    set_at(block.data, path, value)
    _reindex(batch, block, field)


def unset_field(batch: Batch, edit: UnsetField) -> None:
    block, path = batch.index.find(edit.label), parse_path(edit.field)
    if path in (("label",), ("block_type",)):
        raise InvalidEdit(
            f"every block has a {path[0]}; use {'rename_block' if path == ('label',) else 'set'} to change it"
        )
    unset_at(block.data, path, known=path[0] in block.shape.fields)
    _reindex(batch, block, path[0])


def _check_known(batch: Batch, block: Block, field: Any) -> None:
    fields = block.shape.fields
    if block.type and block in batch.index and field in block.data and field not in fields:
        guess = advice(nearest(field, fields))
        raise InvalidEdit(
            f"{block} is of type {block.type}, which has no field {quote(field)}{guess or '.'} "
            f"Its fields are {', '.join(fields)}"
        )


def _reindex(batch: Batch, block: Block, field: object) -> None:
    """Bring the index up to date after a field of a block has changed."""
    batch.index.changed(block)
    batch.linker.known_ends.clear()
    if field in _STRUCTURE:
        batch.index.remove(block.walk()[1:])
        block.read(batch.workflow.source)
        batch.index.add(block.walk()[1:])
        if field == "loop_blocks":
            batch.linker.link_bodies(block)


def add_block(batch: Batch, edit: AddBlock) -> None:
    linker, data = batch.linker, batch.checked_copy(edit.block)
    for field in ("label", "block_type"):
        if not isinstance(data.get(field), str) or not data[field]:
            raise InvalidEdit(f"the block needs a {field}, as text")
    scope = _scope_of_new(batch, edit)
    block = Block(data, scope, scope.owner, (), batch.workflow.source)
    labels: set[str] = set()
    for inner in block.walk():
        if inner.label and (inner.label in labels or batch.index.labelled(inner.label)):
            raise InvalidEdit(
                f"there is already a block {quote(inner.label)}; choose another label, or change that block with set"
            )
        labels.add(inner.label)
    if block.branches is not None or data.get(NEXT) is not None:
        linker.start_linking(scope)
    linker.complete_links(scope)
    has_links = any(map(batch.workflow.target, block.links))
    # A block that a link already names has its place in the run, and only needs one in the list.
    incoming = batch.index.links_to(scope, block.label)
    is_finally = scope.loop is None and block.label == batch.workflow.finally_label
    slot = _slot(batch, edit, scope)
    if is_finally:
        linker.insert([block], slot, None)
    elif incoming:
        first = incoming[0]
        is_free = edit.after is None and edit.before is None and isinstance(first, Block) and first.branches is None
        linker.insert([block], linker.after(first.block) if is_free and first.block else slot, None)
        _link_to_neighbour(batch, block)
    else:
        linker.insert([block], slot, _exits_of_new(batch, block, slot))
    if incoming or has_links:
        linker.known_ends.clear()
    batch.index.add(block.walk())
    linker.link_bodies(block)


def _scope_of_new(batch: Batch, edit: AddBlock) -> Scope:
    """Return the list of blocks to add a block to. If the edit gives no position, prefer a list that links to it."""
    scope, label = _scope(batch, edit), edit.block["label"]
    if edit.has_place or label == batch.workflow.finally_label:
        return scope
    linking_scopes = batch.index.scopes_linking_to(label)
    return linking_scopes[0] if linking_scopes and scope not in linking_scopes else scope


def _link_to_neighbour(batch: Batch, block: Block) -> None:
    """Link a new block to the next one listed, if nothing else leads there and the list has no conditional."""
    blocks = block.scope.blocks
    following = next(iter(blocks[blocks.index(block) + 1 :]), None)
    if following is None or NEXT in block.data or any(other.branches is not None for other in blocks):
        return
    if not batch.linker.is_finally(following) and not batch.index.links_to(block.scope, following.label):
        batch.linker.point(block, following.label)


def _exits_of_new(batch: Batch, block: Block, slot: Slot) -> list[Part]:
    """Return which of a new block and its branches must be linked to the block after it. Links in the edit are kept."""
    target = batch.workflow.target
    if target(block) is not None:
        return []
    if not block.branches:
        return [block]
    targets = [target(branch) for branch in block.branches]
    open_branches = [branch for branch in block.branches if target(branch) is None]
    # In a loop a branch with no link ends the pass, so it never gets one.
    to_link = [] if slot.scope.loop else open_branches
    if any(label != slot.following and batch.index.in_scope(slot.scope, label) for label in targets):
        # It jumps ahead, so the next block is not where its branches meet.
        return [] if slot.following in targets else to_link
    if (
        slot.following
        and set(targets) == {slot.following, None}
        and any(branch.flag("is_default") for branch in open_branches)
    ):
        return []  # Go on if the condition holds, and else stop.
    batch.linker.waiting.update(to_link if slot.following is None else ())
    if open_branches:
        batch.linker.given_a_merge[block] = None
    # A merge point needs one written link to it.
    return [block, *(to_link if not any(targets) else [])]


def remove_block(batch: Batch, edit: RemoveBlock) -> None:
    linker, block = batch.linker, batch.index.find(edit.label)
    was_finally = linker.is_finally(block)
    linker.complete_links(block.scope)
    following = _dissolve_conditional(batch, block) if block.branches else batch.workflow.target(block)
    linker.bypass(block, None if was_finally else following, [block])
    linker.take_out([block])
    batch.index.remove(block.walk())
    if was_finally and not batch.index.in_scope(block.scope, block.label):
        del batch.workflow.definition.data["finally_block_label"]
    batch.removed_names.update(f"{inner.label}_output" for inner in block.walk())


def _dissolve_conditional(batch: Batch, conditional: Block) -> str | None:
    """Before a conditional is removed, link its branches to where they meet. Return the label to run instead."""
    linker, scope = batch.linker, conditional.scope
    region = linker.region(conditional)
    for link in region.open_ends if batch.workflow.target(conditional) else ():
        linker.point(link, region.following)
    branches = sorted(conditional.branches or (), key=lambda branch: not branch.flag("is_default"))
    heads = list(
        dict.fromkeys(head.label for b in branches if (head := linker.next_of(b)) and head in region.blocks[1:])
    )
    if len(heads) > 1 and scope not in batch.forked_scopes:
        batch.forked_scopes.add(scope)
        most = max(1, len(linker.graph(scope).entries))

        def check_nothing_is_stranded() -> None:
            if len(entries := linker.graph(scope).entries) > most:
                hint = "remove or move the blocks of all its branches but one, too"
                raise InvalidEdit(f"without its conditional, nothing would lead to {entries[-1]}; {hint}")

        batch.at_end(check_nothing_is_stranded)
    return heads[0] if heads else region.following


def move_block(batch: Batch, edit: MoveBlock) -> None:
    linker, block = batch.linker, batch.index.find(edit.label)
    if linker.is_finally(block):
        raise InvalidEdit(
            f"{block} is the finally block, which runs last wherever it is listed; unset finally_block_label first"
        )
    scope = _scope(batch, edit)
    if block.branches is not None:
        linker.start_linking(scope)
    linker.complete_links(block.scope)
    linker.complete_links(scope)
    if block.branches and scope.loop and not block.scope.loop:
        _link_empty_branches(batch, block)
    region = linker.region(block)
    blocks, following, exits = region.blocks, region.following, region.exits
    if scope.loop and not block.scope.loop:
        # A default branch that went on to whatever followed still does, which in a loop takes a link.
        defaults = [link for link in region.open_ends if not isinstance(link, Block)]
        linker.waiting.update(defaults)
        exits = [*exits, *defaults]
    elif block.scope.loop and not scope.loop and any(stop.flag("is_default") for stop in region.stops):
        exits = [block, *exits]  # It skipped the blocks that move with it, and must not come to end the run.
    moving = {inner for outer in blocks for inner in outer.walk()}
    if any(batch.index.find(name) in moving for name in (edit.after, edit.before, edit.parent) if name is not None):
        raise InvalidEdit(f"{block} cannot be placed by itself, or by a block that moves with it")
    _check_one_way_out(batch, region)
    linker.bypass(block, following, blocks)
    linker.take_out(blocks)
    # While the blocks are in no list, their own links must not be taken for links in the one they left.
    for link in exits:
        linker.point(link, None)
    linker.insert(blocks, _slot(batch, edit, scope), exits)


def _link_empty_branches(batch: Batch, conditional: Block) -> None:
    """Link a conditional's empty branches to where its branches meet. In a loop, they would end the iteration."""
    linker = batch.linker
    graph = linker.graph(conditional.scope)
    for block in linker.region(conditional).blocks:
        if block.branches and (merge := graph.target.get(block)):
            for branch in block.branches:
                if branch not in graph.written:
                    linker.point(branch, merge.label)


def _check_one_way_out(batch: Batch, region: Region) -> None:
    """Raise InvalidEdit unless every link out of the blocks being moved leads to the one block that follows them."""
    for link in (link for block in region.blocks for link in block.links):
        target = batch.linker.next_of(link)
        if target and target.label != region.following and target not in region.blocks:
            raise InvalidEdit(
                f"{region.blocks[0]} cannot take its branches along, since other blocks also lead to {target}; "
                f"change the link of {link} first"
            )


def _scope(batch: Batch, place: Placement) -> Scope:
    """Return the list of blocks that `after`, `before` or `parent` points into. Raises InvalidEdit if they conflict."""
    if place.after is not None and place.before is not None:
        raise InvalidEdit("give after or before, not both")
    if place.branch is not None and place.after is None:
        raise InvalidEdit("branch needs after to name the conditional")
    name = place.after if place.after is not None else place.before
    neighbour = batch.index.find(name) if name is not None else None
    if place.parent is None:
        return neighbour.scope if neighbour else batch.workflow.top
    loop = batch.index.find(place.parent)
    if loop.body is None:
        hint = "; to put a block in a branch, give after and branch" if loop.branches is not None else ""
        raise InvalidEdit(f"parent must be a for_loop or a while_loop, and {loop} is not one{hint}")
    if neighbour and neighbour.scope is not loop.body:
        raise InvalidEdit(
            f"{neighbour} is not directly in the loop {quote(loop.label)}; leave out parent, or name a block in it"
        )
    return loop.body


def _slot(batch: Batch, place: Placement, scope: Scope) -> Slot:
    if place.after is not None:
        block = batch.index.find(place.after)
        return batch.linker.after(block) if place.branch is None else batch.linker.head_of_branch(block, place.branch)
    return batch.linker.end_of(scope) if place.before is None else batch.linker.before(batch.index.find(place.before))


def rename_block(batch: Batch, edit: RenameBlock) -> None:
    _rename(batch, batch.index.find(edit.label), edit.new_label)


def _rename(batch: Batch, block: Block, new: Any) -> None:
    workflow, index, old = batch.workflow, batch.index, block.label
    if new == old:
        block.data["label"] = new
        return
    batch.check_new_name(new, "label")
    was_finally = batch.linker.is_finally(block)
    index.remove([block])
    block.label = block.data["label"] = new
    index.add([block])
    if not old:
        return
    # If another block still has the old label, what names it stays with that one.
    mentioning = index.mentioning(old, f"{old}_output")
    if not index.in_scope(block.scope, old):
        rename_links(
            workflow,
            [other for other in mentioning if other.scope is block.scope or not index.labelled(old)],
            {old: new},
        )
        if was_finally:
            workflow.definition.data["finally_block_label"] = new
    if not index.labelled(old):
        batch.follow_rename(mentioning, label_names(workflow, {old: new}), {old: new})
    for other in mentioning:
        index.changed(other)
