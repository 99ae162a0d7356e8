"""Tells the model what its edit changed, and where a run now goes from each block that the edit linked."""

import dataclasses
from collections.abc import Iterator

from ..compare.changes import Change, ChangeKind, Renames, Subject, changes_between
from ..model.analysis import Analysis
from ..model.graph import Graph, never_goes_on
from ..model.parts import Block, Part

_MOST_STOPS = 3


def summarize_edit(before: Analysis, after: Analysis) -> list[str]:
    """Describe each change in one line. First come the branches with no link whose meaning has changed."""
    changes = changes_between(before, after)
    old_labels = Renames(changes).old_names[Subject.BLOCK]
    kept = {
        block: old
        for block in after.of_type("conditional")
        if (old := before.by_label.get(old_labels.get(block.label, block.label))) and old.branches
    }
    lines = [line for block, old in kept.items() for line in _changed_meanings(before, old, after, block)]
    for change in changes:
        is_placed = change.kind in (ChangeKind.ADDED, ChangeKind.MOVED)
        is_relinked = any("block_label" in field.field for field in change.fields)
        block = after.by_label.get(change.name) if change.subject is Subject.BLOCK else None
        if block is None or not (is_placed or is_relinked):
            lines.append(_describe_change(change))
            continue
        graph = after.graphs[block.scope]
        notes = [_describe_links(after, block), *(_stops_before(graph, block, list(kept)) if is_placed else ())]
        lines.append(f"{_describe_change(change)} ({'; '.join(notes)})")
    return lines


def _describe_change(change: Change) -> str:
    fields = [
        dataclasses.replace(one, field=f"{one.field} removed") if one.after_json is None else one
        for one in change.fields
    ]
    return str(dataclasses.replace(change, fields=tuple(fields)))


def _changed_meanings(before: Analysis, old: Block, after: Analysis, new: Block) -> Iterator[str]:
    """Yield a line for each branch that ended a pass or the run and now does not, or the reverse."""
    if len(old.branches or ()) != len(new.branches or ()):
        return
    for old_branch, branch in zip(old.branches or (), new.branches or (), strict=True):
        was, now = _label_after(before, old_branch), _label_after(after, branch)
        if not (was and now) and (was or now or bool(old.scope.loop) != bool(new.scope.loop)):
            yield f"{_name(branch)} led to {was or _end(old)}, and now leads to {now or _end(new)}"


def _stops_before(graph: Graph, block: Block, conditionals: list[Block]) -> Iterator[str]:
    """Yield a note for each of the nearest branches that end the pass or the run before it gets to `block`."""
    stops = [
        branch
        for other in conditionals
        if other is not block and other in graph.position and graph.leads_to(other, block)
        for branch in other.branches or ()
        if branch not in graph.written and (graph.scope.loop or other not in graph.target)
    ]
    for branch in stops[-_MOST_STOPS:]:
        yield f"{_name(branch)} has no link and ends the {'pass' if graph.scope.loop else 'run'} before it"


def _describe_links(workflow: Analysis, block: Block) -> str:
    graph = workflow.graphs[block.scope]
    if block is graph.finally_block:
        return "runs last, always"
    if never_goes_on(block):
        return "ends the run" if block.type == "terminate" else "always fails"
    following = _label_after(workflow, block)
    if block.branches is None:
        return f"next -> {following or _end(block)}"
    branches = []
    for branch in block.branches:
        ending = _ending(graph, graph.target.get(branch), graph.target.get(block))
        kind = "default" if branch.flag("is_default") else "branch"
        branches.append(f"{kind} -> {_label_after(workflow, branch) or _end(block)}{ending}")
    return ", ".join(branches) + (f"; branches that go on meet at {following}" if following else "")


def _label_after(workflow: Analysis, link: Part) -> str:
    """Return the label to which a block or branch leads, or "" if it ends the pass or the run."""
    block = link.block
    assert block
    graph = workflow.graphs[block.scope]
    if link in graph.written:
        return workflow.target(link) or ""
    following = graph.target.get(block) if link is block or block.scope.loop is None else None
    return following.label if following else ""


def _ending(graph: Graph, start: Block | None, merge: Block | None) -> str:
    """Return a remark if every path from a branch's first block terminates or fails before the branches meet."""
    seen, todo, kinds = set(), [start], set()
    while todo:
        block = todo.pop()
        if block is None or block is merge:
            return ""
        if never_goes_on(block):
            kinds.add("terminates" if block.type == "terminate" else "fails")
        elif block not in seen:
            seen.add(block)
            todo += [graph.target.get(link) for link in block.branches or [block]]
    return f" [{' or '.join(sorted(kinds))}]" if kinds else ""


def _name(branch: Part) -> str:
    kind = "the default branch" if branch.flag("is_default") else f"branch {branch.steps[-1]}"
    return f"{kind} of {branch.block}"


def _end(block: Block) -> str:
    return f"the end of a pass of {block.scope.loop.label}" if block.scope.loop else "the end"
