"""Holds the best-effort repairs. Each picks one of several possible corrections, and is reported as a guess."""

from itertools import pairwise

from ..document.tree import put
from ..format.schema import BLOCK_TYPES
from ..format.spellings import fitting_types, unused_name
from ..model.graph import Graph
from ..model.parts import NEXT, Block, Part, set_target
from ..wording import nearest, quote
from .fields import repair_duplicates
from .working_copy import WorkingCopy


def guess_types(copy: WorkingCopy) -> None:
    for block in copy.workflow.of_type(""):
        fitting = fitting_types(block.data, BLOCK_TYPES)
        written = block.text("block_type")
        if meant := nearest(written, fitting) if written else next(iter(fitting), ""):
            copy.guess("unknown-type", block, ("block_type",), f"gave {block} the block_type {quote(meant)}")
            put(block.data, "block_type", meant, after=None)


def guess_names(copy: WorkingCopy) -> None:
    workflow = copy.workflow
    taken = {*workflow.by_label, *workflow.by_key}
    for block in workflow.blocks:
        if block.data.get("label") is None:
            label = unused_name(f"{block.type or 'block'}_{len(taken)}", taken)
            taken.add(label)
            copy.guess("missing-field", block, (), f"gave a block without a label the label {quote(label)}")
            put(block.data, "label", label, after="block_type")
    repair_duplicates(copy, guess=True)


def guess_finally(copy: WorkingCopy) -> None:
    workflow = copy.workflow
    label, graph, definition = workflow.finally_label, workflow.graphs[workflow.top], workflow.definition
    last = graph.finally_block
    if label and (last is None or not graph.blocks):
        if meant := last is None and len(graph.blocks) > 1 and workflow.nearest(label, graph.by_label):
            message = f"took {quote(meant)} for the finally block {quote(label)}"
            copy.guess("invalid-finally", definition, ("finally_block_label",), message)
            definition.data["finally_block_label"] = meant
        else:
            message = f"removed the finally_block_label {quote(label)}"
            copy.guess("invalid-finally", definition, ("finally_block_label",), message)
            del definition.data["finally_block_label"]
    elif last and (target := workflow.target(last)) is not None:
        copy.guess("invalid-finally", last, (NEXT,), f"took the finally {last} out of the chain")
        for link in (link for block in graph.blocks for link in block.links if workflow.target(link) == label):
            set_target(link, target)
        set_target(last, None)


def guess_targets(copy: WorkingCopy) -> None:
    workflow = copy.workflow
    for graph in (graph for graph in workflow.graphs.values() if graph.dangling):
        unreached = dict.fromkeys(block.label for block in graph.entries if block is not graph.blocks[0])
        for block, link, label in graph.dangling:
            elsewhere = workflow.by_label.get(label)
            if elsewhere:
                meant = next(
                    (loop.label for loop in elsewhere.loops if loop.scope is graph.scope and loop is not block), ""
                )
            else:
                meant = workflow.nearest(label, (other for other in unreached if other != block.label))
                unreached.pop(meant, None)
            message = f"{'changed' if meant else 'removed'} the link from {link} to {quote(label)}"
            copy.guess(
                "cross-loop-link" if elsewhere else "unknown-target",
                link,
                (NEXT,),
                f"{message}; it now leads to {quote(meant)}" if meant else message,
            )
            set_target(link, meant or None)


def guess_links(copy: WorkingCopy) -> None:
    """Cut and add links until every list of blocks is one graph without a cycle."""
    workflow = copy.workflow
    for graph in (graph for graph in workflow.well_formed_graphs if not graph.is_connected):
        # Merge points and list order add edges of their own, which can undo a change. If they do, they are written out.
        for attempt in range(4):
            if attempt == 2:
                _write_out_edges(copy, graph)
                graph = Graph(workflow, graph.scope, linked=True)
            linked = workflow.is_linked or attempt >= 2
            for (_, link, target), is_retry in graph.cycles():
                if link in graph.written:
                    hint = "; to repeat those blocks, put them in a while_loop" if is_retry else ""
                    copy.guess("cycle", link, (NEXT,), f"cut the link from {link} back to {quote(target.label)}{hint}")
                    set_target(link, None)
            graph = Graph(workflow, graph.scope, linked=linked)
            if len(graph.order) == len(graph.blocks):
                _link_unreachable(copy, graph)
                graph = Graph(workflow, graph.scope, linked=linked)
            if graph.is_connected:
                break


def _write_out_edges(copy: WorkingCopy, graph: Graph) -> None:
    """Add a `next_block_label` wherever a block went on implicitly, by list order or to a conditional's merge point."""
    copy.guess(
        "cycle",
        graph.blocks[0],
        (),
        f"wrote out every link in the list that starts with {graph.blocks[0]}, in place of merge points and list order",
    )
    for block in graph.blocks:
        following = graph.target.get(block)
        for link in block.branches or [block]:
            if following and link not in graph.written and (link is block or graph.scope.loop is None):
                set_target(link, following.label)
        if block.branches:
            set_target(block, None)


def _link_unreachable(copy: WorkingCopy, graph: Graph) -> None:
    """Link to each unreachable block from the block or open branch before it. Links point forward, so form no cycle."""
    target, incoming, order = dict(graph.target), dict(graph.incoming), graph.order
    rank = {block: index for index, block in enumerate(order)}
    open_branches: list[Part] = []
    displaced: Block | None = None

    def connect(link: Part, block: Block, reason: str) -> None:
        copy.guess("unreachable-block", link, (), f"linked {link} to {quote(block.label)}, {reason}")
        set_target(link, block.label)
        target[link] = block
        incoming[block] += 1

    for previous, block in pairwise(order):
        branches = previous.branches or []
        open_branches += sorted((b for b in branches if not target.get(b)), key=lambda b: not b.flag("is_default"))
        if not incoming[block]:
            link: Part = open_branches.pop() if open_branches else previous
            if link is previous and branches:
                link = min(branches, key=lambda branch: rank[target[branch] or block])
            if old := target.get(link):
                incoming[old] -= 1
                displaced = old
            connect(link, block, "which nothing led to")
        elif displaced and rank[displaced] > rank[previous] and not branches and not target.get(previous):
            connect(previous, displaced, "to rejoin the run")
            displaced = None
