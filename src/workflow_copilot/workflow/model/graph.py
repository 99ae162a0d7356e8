"""Works out the order in which one list of blocks runs, as Skyvern does.

In version 2, the links of a list must form a graph with one entry and no cycle. At run time, a list without a
conditional also gets an edge from each unlinked block to the next one listed; in version 1 those are the only edges. A
conditional's own link is its merge point. A block without a link is an open end, and the open end of each branch
continues to the merge point. The finally block is outside the graph, and a link to it is ignored.
"""

import ast
import heapq
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from .code import syntax
from .code.control_flow import sure_failure
from .parts import Block, Part, Scope, Workflow


def never_goes_on(block: Block) -> bool:
    """Return whether a run never gets past a block: it is a terminate block, or code that is sure to raise.

    Such code is the only way to fail a run on purpose.
    """
    if block.type != "code":
        return block.type == "terminate"
    code = block.text("code")
    if "raise" not in code or "{%" in code or block.flag("continue_on_failure"):
        return False
    tree = syntax.parse(code)
    return isinstance(tree, ast.Module) and sure_failure(tree) is not None


class Edge(NamedTuple):
    source: Block
    link: Part
    """The part that has the link: the source block itself, or one of its branches."""
    target: Block


class Graph:
    def __init__(self, workflow: Workflow, scope: Scope, *, linked: bool) -> None:
        """Build the graph of one list of blocks. `linked` is `workflow.is_linked`, passed in so it is computed once."""
        self.scope = scope
        last = workflow.finally_label if scope.loop is None else ""
        self.finally_block = next((block for block in scope.blocks if block.label == last), None) if last else None
        self.blocks = [block for block in scope.blocks if not last or block.label != last]
        self.position = {block: index for index, block in enumerate(self.blocks)}
        self.by_label = {block.label: block for block in reversed(self.blocks) if block.label}
        self.has_conditional = any(block.branches is not None for block in self.blocks)
        self.dangling: list[tuple[Block, Part, str]] = []
        """The links to a label that this list does not have, each with its block and that label."""
        self.target: dict[Part, Block | None] = {}
        """Where each block or branch leads. One with no link is absent, and a dangling or empty link gives None."""
        for block in self.blocks:
            for link in block.links:
                label = workflow.target(link)
                if label is not None and not (last and label == last):
                    self.target[link] = self.by_label.get(label)
                    if label and label not in self.by_label:
                        self.dangling.append((block, link, label))
        self.written = frozenset(self.target)
        """The blocks and branches whose link is written in the text, and not implied."""
        if self.has_conditional:
            self._link_open_ends()
        elif not linked:
            for block, neighbour in zip(self.blocks, self.blocks[1:], strict=False):
                self.target.setdefault(block, neighbour)
        self.edges = {
            block: [
                Edge(block, link, target)
                for link in ((block,) if block.branches is None else block.branches)
                if (target := self.target.get(link))
            ]
            for block in self.blocks
        }
        self.incoming = dict.fromkeys(self.blocks, 0)
        for edges in self.edges.values():
            for edge in edges:
                self.incoming[edge.target] += 1
        self.entries = [block for block, count in self.incoming.items() if not count]

    def _link_open_ends(self) -> None:
        # Skyvern sweeps the list until nothing changes, and the first conditional to reach an open end takes it. A
        # queue ordered by (sweep, position) gives the same result while visiting each conditional once.
        queue = [(0, self.position[block]) for block in self.blocks if block.branches and self.target.get(block)]
        walked = defaultdict[Block | None, set[Block]](set)
        while queue:
            sweep, position = heapq.heappop(queue)
            conditional = self.blocks[position]
            merge = self.target[conditional]
            seen = walked[merge]
            for branch in conditional.branches or ():
                block = self.target.get(branch)
                while block and block is not merge and block not in seen:
                    seen.add(block)
                    if block not in self.target:
                        self.target[block] = merge
                        if block.branches:
                            heapq.heappush(queue, (sweep + (self.position[block] < position), self.position[block]))
                    block = self.target[block]
            if len(seen) > 100 and len(walked) > 100:  # `walked` only saves time, and must not grow quadratically.
                walked.clear()

    def successors(self, block: Block) -> list[Block]:
        """Return the blocks that may run next. A top-level branch with no target leads to where the branches meet."""
        found = [edge.target for edge in self.edges[block]]
        if block.branches and len(found) < len(block.branches) and self.scope.loop is None:
            merge = self.target.get(block)
            found += [merge] if merge else []
        return found

    @cached_property
    def order(self) -> list[Block]:
        """The blocks in topological order, with ties in list order. Blocks in or after a cycle are left out."""
        waiting = dict(self.incoming)
        ready, order = [self.position[block] for block in self.entries], []
        while ready:
            block = self.blocks[heapq.heappop(ready)]
            order.append(block)
            for edge in self.edges[block]:
                waiting[edge.target] -= 1
                if not waiting[edge.target]:
                    heapq.heappush(ready, self.position[edge.target])
        return order

    def cycles(self) -> Iterator[tuple[Edge, bool]]:
        """Yield each edge that closes a cycle, and whether that cycle has a conditional.

        Removing all these edges leaves no cycle.
        """
        if len(self.order) == len(self.blocks):
            return
        done: set[Block] = set()
        # For each block on the current path, how many conditionals lie before it.
        conditionals_before: dict[Block, int] = {}
        for start in (*self.entries, *self.blocks):
            stack = [] if start in done else [(start, iter(self.edges[start]))]
            conditionals_before[start] = 0
            while stack:
                block, edges = stack[-1]
                count = conditionals_before[block] + (block.branches is not None)
                edge = next(edges, None)
                if edge is None:
                    done.add(stack.pop()[0])
                elif edge.target not in conditionals_before:
                    conditionals_before[edge.target] = count
                    stack.append((edge.target, iter(self.edges[edge.target])))
                elif edge.target not in done:
                    yield edge, count > conditionals_before[edge.target]

    def reach(self, starts: list[Block], stop: Block | None = None) -> set[Block]:
        """Return the blocks that a run can reach from `starts` without entering `stop`."""
        seen: set[Block] = set()
        todo = list(starts)
        while todo:
            block = todo.pop()
            if block not in seen and block is not stop:
                seen.add(block)
                todo += self.successors(block)
        return seen

    @cached_property
    def is_connected(self) -> bool:
        """Whether the links make one graph without a cycle."""
        return not self.dangling and len(self.entries) <= 1 and len(self.order) == len(self.blocks)

    @property
    def misplaced_end(self) -> Block | None:
        """The block that ends the chain of links, if it is not listed last: Skyvern would go on to the next listed."""
        if self.has_conditional or not self.blocks or not self.is_connected:
            return None
        end = self.order[-1]
        return end if end is not self.blocks[-1] and end not in self.target else None

    @cached_property
    def history(self) -> dict[Block, tuple[int, int]]:
        """For each block, the blocks that surely ran before it and those that may have, as bit sets of positions."""
        following = {block: self.successors(block) for block in self.blocks}
        waiting = dict.fromkeys(self.blocks, 0)
        for targets in following.values():
            for target in targets:
                waiting[target] += 1
        history = dict.fromkeys(self.entries, (0, 0))
        ready = [block for block in self.entries if not waiting[block]]
        while ready:
            block = ready.pop()
            bit = 1 << self.position[block]
            sure, possible = history[block]
            # A path that no run follows to its end does not count for later blocks.
            sure = -1 if never_goes_on(block) else sure | bit
            for target in following[block]:
                known = history.get(target)
                history[target] = (known[0] & sure, known[1] | possible | bit) if known else (sure, possible | bit)
                waiting[target] -= 1
                if not waiting[target]:
                    ready.append(target)
        return history

    def leads_to(self, block: Block, other: Block) -> bool:
        """Return whether `other` is `block` or may run after it, so that linking it to `block` makes a cycle."""
        return block is other or bool(self.history.get(other, (0, 0))[1] >> self.position[block] & 1)

    def sort_list(self) -> None:
        """Reorder the document's blocks, in place, to the order in which they run. The finally block stays put."""
        items, order = self.scope.owner.data[self.scope.key], iter(self.order)
        moving = {id(block.data) for block in self.blocks}
        items[:] = [next(order).data if id(item) in moving else item for item in items]
        order = iter(self.order)
        self.scope.blocks[:] = [next(order) if block in self.position else block for block in self.scope.blocks]
