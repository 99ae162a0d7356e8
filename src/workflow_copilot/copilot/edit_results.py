"""What an edit changed, and where the blocks that it touched now lead, in words for the model."""

from collections.abc import Sequence
from dataclasses import replace

from workflow_copilot.workflow import BlockNode, EdgeKind, block_nodes
from workflow_copilot.workflow.compare.changes import Change, ChangeKind, Subject
from workflow_copilot.workflow.model.analysis import Analysis


def lines(changes: Sequence[Change], after: Analysis) -> list[str]:
    nodes: dict[str, BlockNode] = {}
    found = []
    for change in changes:
        moved = change.kind in (ChangeKind.ADDED, ChangeKind.MOVED)
        relinked = any("block_label" in field.field for field in change.fields)
        node = None
        if change.subject is Subject.BLOCK and (moved or relinked):
            nodes = nodes or {node.label: node for node in block_nodes(after)}
            node = nodes.get(change.name)
        found.append(f"{_what(change)} ({_links(node, nodes)})" if node else _what(change))
    return found


def _what(change: Change) -> str:
    fields = [replace(one, field=f"{one.field} removed") if one.after_json is None else one for one in change.fields]
    return str(replace(change, fields=tuple(fields)))


def _links(node: BlockNode, nodes: dict[str, BlockNode]) -> str:
    if node.block_type == "terminate":
        return "ends the run"
    end = f"the end of a pass of {node.parent_label}" if node.parent_label else "the end"
    if node.block_type != "conditional":
        return f"next -> {node.edges[0].target if node.edges else end}"
    merge = next((edge.target for edge in node.edges if edge.kind is EdgeKind.MERGE), "")
    branches = [
        f"{edge.kind.value} -> {edge.target or end}{' [terminates]' if _terminates(edge.target, merge, nodes) else ''}"
        for edge in node.edges
        if edge.kind is not EdgeKind.MERGE
    ]
    return ", ".join(branches) + (f"; branches that go on meet at {merge}" if merge else "")


def _terminates(start: str, merge: str, nodes: dict[str, BlockNode]) -> bool:
    """Whether every way from a branch's first block ends at a terminate block, before the branches meet."""
    seen, todo = set(), [start]
    while todo:
        label = todo.pop()
        if label == merge or label not in nodes:
            return False
        node = nodes[label]
        if label not in seen and node.block_type != "terminate":
            seen.add(label)
            todo += [edge.target for edge in node.edges if edge.kind is not EdgeKind.MERGE] or [""]
    return True
