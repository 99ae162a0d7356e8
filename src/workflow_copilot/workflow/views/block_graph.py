"""A workflow's blocks and their links, as a typed graph for other programs."""

from dataclasses import dataclass
from enum import Enum

from ..checks.check import Locate
from ..document.tree import span_of
from ..model.analysis import Analysis
from ..model.parts import Block


class EdgeKind(Enum):
    NEXT = "next"
    """To the block that runs next, by a link, by list order, or from the open end of a branch."""
    BRANCH = "branch"
    DEFAULT = "default"
    MERGE = "merge"
    """From a conditional to where its branches meet."""


# Not frozen, which would make them five times as slow to build.
@dataclass(slots=True, unsafe_hash=True)
class BlockEdge:
    kind: EdgeKind
    target: str
    """Empty for a branch that ends the run or the loop's pass. In a workflow with errors, it may name no block."""
    condition: str = ""


@dataclass(slots=True, unsafe_hash=True)
class BlockNode:
    label: str
    block_type: str
    parent_label: str
    children: tuple[str, ...]
    edges: tuple[BlockEdge, ...]
    is_finally: bool
    line: int
    column: int
    end_line: int
    end_column: int


def block_nodes(workflow: Analysis, locate: Locate | None = None) -> tuple[BlockNode, ...]:
    locate = locate or workflow.source.lines.position
    last = workflow.graphs[workflow.top].finally_block
    nodes = []
    for block in workflow.blocks:
        scope = block.scope
        span = span_of(scope.owner.data[scope.key], block.steps[1])
        start, end = (span.start, span.end) if span else (0, 0)
        # The span of a block scalar runs on to the next line.
        while end > start and workflow.source.text[end - 1].isspace():
            end -= 1
        place = locate(start)
        nodes.append(
            BlockNode(
                block.label,
                block.type or block.text("block_type"),
                scope.loop.label if scope.loop else "",
                tuple(inner.label for inner in block.body.blocks) if block.body else (),
                () if block is last else _edges(workflow, block),
                block is last,
                *place,
                *max(place, locate(end)),
            )
        )
    return tuple(nodes)


def _edges(workflow: Analysis, block: Block) -> tuple[BlockEdge, ...]:
    graph = workflow.graphs[block.scope]
    following = graph.target.get(block)
    label = following.label if following else (block in graph.written and workflow.target(block)) or ""
    if block.branches is None:
        return (BlockEdge(EdgeKind.NEXT, label),) if label else ()
    edges = []
    for branch in block.branches:
        target = workflow.target(branch) if branch in graph.written else label if block.scope.loop is None else ""
        criteria = branch.data.get("criteria")
        condition = criteria.get("expression") if isinstance(criteria, dict) else ""
        kind = EdgeKind.DEFAULT if branch.flag("is_default") else EdgeKind.BRANCH
        edges.append(BlockEdge(kind, target or "", condition if isinstance(condition, str) else ""))
    return (*edges, BlockEdge(EdgeKind.MERGE, label)) if label else tuple(edges)
