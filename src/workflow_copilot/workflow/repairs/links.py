"""Holds the safe repairs of the links between blocks: those where the author can have meant only one thing."""

from collections import defaultdict
from itertools import pairwise

from ..format.spellings import digits_of, is_another_word, typos_of
from ..model.graph import Graph, never_goes_on
from ..model.parts import NEXT, Block, set_target
from ..wording import normalize_name, quote
from .working_copy import WorkingCopy


def repair_version(copy: WorkingCopy) -> None:
    workflow = copy.workflow
    if workflow.declared_version is not None and workflow.declared_version < 2 and workflow.version_2_block:
        message = "raised the version to 2, which links and conditionals need"
        copy.record("version-too-low", workflow.definition, ("version",), message)
        workflow.definition.data["version"] = 2


def repair_finally(copy: WorkingCopy) -> None:
    """Correct a typo in `finally_block_label`, or remove the finally block's own link if no block needs it."""
    workflow = copy.workflow
    label, graph = workflow.finally_label, workflow.graphs[workflow.top]
    if label and label not in workflow.by_label:
        if meant := _Labels(graph).meant_by(label):
            message = f"changed finally_block_label from {quote(label)} to {quote(meant)}"
            copy.record("invalid-finally", workflow.definition, ("finally_block_label",), message)
            workflow.definition.data["finally_block_label"] = meant
    elif (last := graph.finally_block) and (target := workflow.target(last)) is not None:
        # If the chain runs through the finally block, the link may be all that leads to the rest.
        leads_on = target in graph.by_label and graph.by_label[target] in graph.entries[1:]
        if not leads_on:
            copy.record("invalid-finally", last, (NEXT,), f"removed the link from the finally {last}")
            set_target(last, None)


def repair_targets(copy: WorkingCopy) -> None:
    """Correct each link to a block that does not exist, if it is a typo for exactly one label, or for null."""
    workflow = copy.workflow
    for graph in (graph for graph in workflow.graphs.values() if graph.dangling):
        labels = _Labels(graph)
        for block, link, label in graph.dangling:
            if label in workflow.by_label:
                continue
            if label.strip().lower() in ("", "null", "none", "nil"):
                message = f"made the link of {link} null in place of the text {quote(label)}"
                copy.record("unknown-target", link, (NEXT,), message)
                link.data[NEXT] = None
                continue
            meant = labels.meant_by(label, but=block.label)
            target = graph.by_label.get(meant)
            # A correction that forms a cycle is too doubtful.
            if meant and not (
                target and graph.position[target] < graph.position[block] and block in graph.reach([target])
            ):
                message = f"changed the link of {link} from {quote(label)} to {quote(meant)}"
                copy.record("unknown-target", link, (NEXT,), message)
                link.data[NEXT] = meant


class _Labels:
    """Finds which label in one list of blocks a mistyped label means, if there is only one candidate."""

    def __init__(self, graph: Graph) -> None:
        self.unreached = {block.label for block in graph.entries}
        self.by_spelling = defaultdict[str, list[str]](list)
        self.by_digits = defaultdict[str, list[str]](list)
        for label in dict.fromkeys(block.label for block in graph.scope.blocks if block.label):
            self.by_spelling[normalize_name(label)].append(label)
            self.by_digits[digits_of(label)].append(label)

    def meant_by(self, written: str, but: str = "") -> str:
        found = (
            self.by_spelling[normalize_name(written)]
            or self.by_spelling[normalize_name(written.removesuffix("_output"))]
        )
        if not found:
            found = [label for label in typos_of(written, self.by_digits[digits_of(written)]) if label != but]
            # Among short or similar labels, a typo is certain only if it explains a block that nothing leads to.
            if len(found) > 1 or len(written) < 4:
                found = [label for label in found if label in self.unreached]
            if found and is_another_word(written, found[0]):
                return ""
        return found[0] if len(found) == 1 and found[0] != but else ""


def order_bodies(copy: WorkingCopy) -> None:
    """Sort a version 1 loop body by its links, where list order and links together make a cycle.

    In version 1 a block without a link goes on to the next in the list, which may be an earlier part of its own chain.
    """
    workflow = copy.workflow
    for graph in () if workflow.is_linked else workflow.well_formed_graphs:
        if graph.has_conditional or graph.dangling or not (cycle := next(graph.cycles(), None)):
            continue
        by_links = Graph(workflow, graph.scope, linked=True)
        # Then the written links make separate chains, which run one after another as they are listed.
        if len(by_links.order) == len(by_links.blocks) and len(by_links.entries) == len(_groups(by_links)):
            message = f"listed the blocks of {graph.scope.loop} in the order in which they are linked"
            copy.record("cycle", cycle[0].link, (NEXT,), message)
            by_links.sort_list()


def cut_cycles(copy: WorkingCopy) -> None:
    """Remove each backward link that forms a cycle, unless a branch can leave the cycle, as in a deliberate retry."""
    for graph in copy.workflow.well_formed_graphs:
        cycles = list(graph.cycles())
        for (source, link, target), has_conditional in cycles:
            if link is not source or link not in graph.written or graph.position[target] > graph.position[source]:
                continue
            if has_conditional:
                is_plain = len(cycles) == 1 and _is_endless(graph, target)
            else:
                is_plain = not _has_implied_edge(graph, target, source)
            if is_plain:
                message = f"cut the link from {link} back to {quote(target.label)}, which made a cycle"
                copy.record("cycle", link, (NEXT,), message)
                set_target(link, None)


def _is_endless(graph: Graph, start: Block) -> bool:
    """Tell whether no branch leads out of the cycle at `start`, which therefore is not a retry."""
    blocks = graph.reach([start])
    return all(
        not never_goes_on(block) and len(graph.edges[block]) == len(block.branches or [block]) for block in blocks
    )


def _has_implied_edge(graph: Graph, start: Block, end: Block) -> bool:
    """Tell whether the path from `start` to `end` relies on an implicit step, which may be the cycle's real cause."""
    block: Block | None = start
    while block and block is not end:
        if block not in graph.written and (graph.has_conditional or graph.position[block] > graph.position[end]):
            return True
        block = graph.target.get(block)
    return False


def join_chains(copy: WorkingCopy) -> None:
    """Link chains of blocks that are listed one after another, where each has one start and one end."""
    workflow = copy.workflow
    mislaid_finally = workflow.finally_label and not workflow.graphs[workflow.top].finally_block
    for graph in workflow.well_formed_graphs:
        if len(graph.entries) < 2 or graph.dangling or len(graph.order) < len(graph.blocks):
            continue
        if graph.scope.loop is None and (
            mislaid_finally or (graph.finally_block and workflow.target(graph.finally_block))
        ):
            continue
        if _reach_merge_points(copy, graph):
            continue
        groups = _groups(graph)
        for group, following in pairwise(groups):
            heads = [block for block in following if not graph.incoming[block]]
            end = _only_end(copy, graph, group)
            if end and len(heads) == 1 and sum(not graph.incoming[block] for block in group) == 1:
                message = f"linked {end} to {quote(heads[0].label)}, which is listed next"
                copy.record("unreachable-block", end, (), message)
                set_target(end, heads[0].label)


def _reach_merge_points(copy: WorkingCopy, graph: Graph) -> bool:
    """Link a conditional's empty branches to its `next_block_label` if that is unreachable. Tell whether any were.

    Skyvern counts that block, where the branches meet, as reachable only if an explicit link leads there.
    """
    count = len(copy.repairs)
    for block in graph.blocks if graph.scope.loop is None else ():
        merge = graph.target.get(block)
        if block.branches and merge and not graph.incoming[merge] and merge is not graph.entries[0]:
            between = graph.blocks[graph.position[block] + 1 : graph.position[merge]]
            for branch in block.branches if all(graph.incoming[other] for other in between) else ():
                if copy.workflow.target(branch) is None:
                    message = f"linked {branch} to its merge point {quote(merge.label)}"
                    copy.record("unreachable-block", branch, (NEXT,), message)
                    set_target(branch, merge.label)
    return len(copy.repairs) > count


def _groups(graph: Graph) -> list[list[Block]]:
    """Split a list of blocks into consecutive groups that have no links between them."""
    reach = list(range(len(graph.blocks)))
    for block in graph.blocks:
        for target in filter(None, map(graph.target.get, block.links)):
            first, last = sorted((graph.position[block], graph.position[target]))
            reach[first] = max(reach[first], last)
    groups: list[list[Block]] = []
    furthest = -1
    for position, block in enumerate(graph.blocks):
        if position > furthest:
            groups.append([])
        groups[-1].append(block)
        furthest = max(furthest, reach[position])
    return groups


def _only_end(copy: WorkingCopy, graph: Graph, group: list[Block]) -> Block | None:
    """Return the block at which every run through a group ends, if there is one and it has no link."""
    if any(
        block.branches and len(graph.successors(block)) < len(block.branches) and block not in graph.target
        for block in group
    ):
        return None
    ends = [block for block in group if not graph.successors(block)]
    if any(block.branches for block in group):
        ends = [block for block in ends if not never_goes_on(block)]
    return ends[0] if len(ends) == 1 and not copy.workflow.target(ends[0]) else None


def repair_order(copy: WorkingCopy) -> None:
    """Sort each list into run order if the block that runs last is not listed last."""
    for graph in copy.workflow.well_formed_graphs:
        if end := graph.misplaced_end:
            where = f" of {graph.scope.loop}" if graph.scope.loop else ""
            message = f"listed the blocks{where} in the order in which they run, with {quote(end.label)} last"
            copy.record("block-order", end, (), message)
            graph.sort_list()
