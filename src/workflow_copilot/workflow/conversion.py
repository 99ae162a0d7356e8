"""Repairs a workflow, and gives it in the forms that other programs want: converted, and as a typed graph."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from .analysis import Analysis
from .checking import Locate
from .converted import converted_definition
from .limits import DEFAULT_LIMITS, Limits
from .model import Block
from .repairs import Repaired, RepairMode, run_repair
from .tree import span_of


class EdgeKind(Enum):
    NEXT = "next"
    """To the block that runs next, by a link, by list order, or from the open end of a branch."""
    BRANCH = "branch"
    DEFAULT = "default"
    MERGE = "merge"
    """From a conditional to where its branches meet."""


@dataclass(frozen=True, slots=True)
class BlockEdge:
    kind: EdgeKind
    target: str
    """Empty for a branch that ends the run or the loop's pass. In a workflow with errors, it may name no block."""
    condition: str = ""


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True)
class Conversion(Repaired):
    definition: dict[str, Any] | None = None
    """In Skyvern's exact shape. None if errors are left."""
    blocks: tuple[BlockNode, ...] = ()
    """Depth first. Their ranges, like those of the diagnostics, are in the text that was sent."""


def convert(
    text: str,
    mode: RepairMode = RepairMode.SAFE,
    workflow_id: str = "",
    *,
    whole: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Conversion:
    result, workflow, locate = run_repair(text, mode, whole=whole, positions_in_result=False, limits=limits)
    if workflow is None:
        return Conversion(**vars(result))
    definition = converted_definition(workflow, workflow_id) if result.valid else None
    return Conversion(**vars(result), definition=definition, blocks=block_nodes(workflow, locate))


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
        nodes.append(
            BlockNode(
                block.label,
                block.type or block.text("block_type"),
                scope.loop.label if scope.loop else "",
                tuple(inner.label for inner in block.body.blocks) if block.body else (),
                () if block is last else _edges(workflow, block),
                block is last,
                *locate(start),
                *max(locate(start), locate(end)),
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
