"""Shows a workflow's blocks and links as a graph: as typed nodes for programs, and as a Mermaid chart for people."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from ..checks.check import Locate
from ..checks.read import read_or_empty
from ..compare.changes import ChangeKind, Subject, compare
from ..document.tree import span_of
from ..model.analysis import Analysis
from ..model.parts import Block, Part, Scope


class EdgeKind(Enum):
    NEXT = "next"
    """The edge leads to the block that runs next: by a link, by list order, or from the open end of a branch."""
    BRANCH = "branch"
    DEFAULT = "default"
    MERGE = "merge"
    """The edge leads from a conditional to the block where its branches meet."""


# Not frozen, which would make them five times as slow to build.
@dataclass(slots=True, unsafe_hash=True)
class BlockEdge:
    kind: EdgeKind
    target: str
    """The label is empty for a branch that ends the run or the loop's pass. With errors, it may name no block."""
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
    """Return a node for each block, depth first. `locate` turns an offset into a line and a column."""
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
        condition = _expression(branch)
        kind = EdgeKind.DEFAULT if branch.flag("is_default") else EdgeKind.BRANCH
        edges.append(BlockEdge(kind, target or "", condition if isinstance(condition, str) else ""))
    return (*edges, BlockEdge(EdgeKind.MERGE, label)) if label else tuple(edges)


_STYLES = {
    ChangeKind.ADDED: "fill:#dafbe1,stroke:#1a7f37,color:#1f2328",
    ChangeKind.REMOVED: "fill:#ffebe9,stroke:#cf222e,color:#1f2328,stroke-dasharray:4",
    ChangeKind.CHANGED: "fill:#fff8c5,stroke:#9a6700,color:#1f2328",
}
# Punctuation, underscores that could be emphasis, and the space of "direction TB", which Mermaid obeys even in quotes.
_MARKUP = re.compile(r"[^\w ,.]|(?<![^\W_])_|_(?![^\W_])|(?<=direction) ")


def mermaid(text: str, before: str | None = None) -> str:
    """Draw the blocks, and the edges that a run follows, as a Mermaid flowchart.

    If an earlier text `before` is given, added, changed and removed blocks are labelled and coloured.
    """
    workflow = read_or_empty(text)
    found = compare(read_or_empty(before), workflow) if before is not None else []
    marks: dict[str, list[str]] = {}
    removed = []
    for change in found:
        if change.subject is Subject.BLOCK and change.kind is ChangeKind.REMOVED:
            removed.append(change.name)
        elif change.subject is Subject.BLOCK:
            marks.setdefault(change.name, []).append(f"was {change.old_name}" if change.old_name else change.kind.value)
    lines = ["flowchart TD", *_Chart(workflow, marks).draw(workflow.top, "  ")]
    for index, label in enumerate(removed):
        lines += [f'  r{index}["{_escape(label)}<br/>removed"]', f"  class r{index} removed"]
    if marks or removed:
        lines += [f"  classDef {kind.value} {style}" for kind, style in _STYLES.items()]
    return "\n".join(lines) + "\n"


class _Chart:
    def __init__(self, workflow: Analysis, marks: dict[str, list[str]]) -> None:
        self.graphs, self.marks = workflow.graphs, marks
        self.ids = {block: f"b{index}" for index, block in enumerate(workflow.blocks)}  # Labels may be Mermaid's words.

    def draw(self, scope: Scope, indent: str) -> Iterator[str]:
        graph = self.graphs[scope]
        for block in scope.blocks:
            yield from self._node(block, block is graph.finally_block, indent)
        for block in graph.blocks:
            for branch in block.branches or ():
                # At the top level, a branch without a target goes on to the merge point.
                target = graph.target.get(branch, None if scope.loop else graph.target.get(block))
                if target or branch not in graph.written:
                    node = self.ids[target] if target else f'{self.ids[block]}_end(["end"])'
                    yield f'{indent}{self.ids[block]} -->|"{_escape(_condition(branch))}"| {node}'
            if block.branches is None and (target := graph.target.get(block)):
                yield f"{indent}{self.ids[block]} --> {self.ids[target]}"
        for index, (block, _, label) in enumerate(graph.dangling):
            yield f'{indent}{self.ids[block]} -.-x {self.ids[block]}_{index}(["{_escape(label)}<br/>not a block"])'

    def _node(self, block: Block, is_finally: bool, indent: str) -> Iterator[str]:
        marks = self.marks.get(block.label, [])
        notes = [block.type or "unknown type", *(["runs last, always"] if is_finally else []), *marks]
        name, label, note = (
            self.ids[block],
            _escape(block.label or "no label"),
            _escape(", ".join(dict.fromkeys(notes))),
        )
        if block.body:
            yield f'{indent}subgraph {name}["{label}: {note}"]'
            yield from self.draw(block.body, indent + "  ")
            yield f"{indent}end"
        else:
            opening, closing = "[]" if block.branches is None else "{}"
            yield f'{indent}{name}{opening}"{label}<br/>{note}"{closing}'
        if marks:
            yield f"{indent}class {name} {'added' if 'added' in marks else 'changed'}"


def _expression(branch: Part) -> object:
    criteria = branch.data.get("criteria")
    return criteria.get("expression") if isinstance(criteria, dict) else None


def _condition(branch: Part) -> str:
    return "otherwise" if branch.flag("is_default") else branch.text("description") or str(_expression(branch))


def _escape(text: str) -> str:
    """Shorten a text to one line, and escape all that Mermaid, Markdown or HTML could take for markup."""
    text = "".join(c if c.isprintable() else " " for c in (text if len(text) <= 80 else text[:77] + "..."))
    return _MARKUP.sub(lambda match: f"#{ord(match[0])};", text).strip() or "#32;"
