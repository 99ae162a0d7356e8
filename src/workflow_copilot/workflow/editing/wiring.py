"""Puts blocks into a list and takes them out, and keeps the links and the version right."""

import itertools
from dataclasses import dataclass

from ..graph import Graph
from ..model import NEXT, Block, Part, Scope, Workflow, set_target
from ..tree import index_of
from .index import BlockIndex
from .paths import Refusal


@dataclass
class Slot:
    """A place in the run."""

    scope: Scope
    position: int
    """In the scope's blocks."""
    links: list[Part]
    """These must lead to what is put here."""
    following: str | None
    """What runs next."""


class Wiring:
    def __init__(self, workflow: Workflow, index: BlockIndex) -> None:
        self.workflow, self.index = workflow, index
        self.is_linked = self.was_linked = workflow.is_linked
        self.linked_bodies: set[Scope] = set()
        self.changed: dict[Scope, None] = {}
        """The lists whose order may need mending when the batch ends."""

    def point(self, link: Part, label: str | None) -> None:
        if self.workflow.target(link) != label:
            set_target(link, label)
            self.index.changed(link)

    def graph(self, scope: Scope) -> Graph:
        return Graph(self.workflow, scope, linked=self.is_linked)

    def is_finally(self, block: Block) -> bool:
        return block.scope.loop is None and block.label != "" and block.label == self.workflow.finally_label

    def next_of(self, link: Part) -> Block | None:
        assert link.block
        target = self.index.in_scope(link.block.scope, self.workflow.target(link))
        return None if target is None or self.is_finally(target) else target

    # Versions

    def uses_links(self, scope: Scope) -> bool:
        """Whether a list runs by its links. In version 1, a loop's body may."""
        if scope.loop and not self.is_linked and scope not in self.linked_bodies:
            if all(block.branches is None and not block.data.get(NEXT) for block in scope.blocks):
                return False
            self.start_linking(scope)
        return self.is_linked or scope.loop is not None

    def start_linking(self, scope: Scope) -> None:
        """Write out a list's order as links, before it gets a link or a conditional. At the top, that is version 2."""
        if self.is_linked or scope in self.linked_bodies:
            return
        self.link_in_order(scope)
        if scope.loop:
            self.linked_bodies.add(scope)
            return
        self.is_linked = True
        for block in scope.blocks:
            self.link_bodies(block)

    def link_in_order(self, scope: Scope) -> None:
        blocks = [block for block in scope.blocks if not self.is_finally(block)]
        if all(block.branches is None for block in blocks):
            for block, neighbour in itertools.pairwise(blocks):
                if block.data.get(NEXT) is None and neighbour.label:
                    self.point(block, neighbour.label)

    def link_bodies(self, block: Block) -> None:
        """Link the bodies of a loop that was written, or has stood, where list order was enough."""
        for inner in block.walk() if self.is_linked else ():
            if inner.body:
                self.link_in_order(inner.body)

    # Places

    def after(self, block: Block) -> Slot:
        scope = block.scope
        if self.is_finally(block):
            raise Refusal(
                f"{block} is the finally block, so nothing can run after it; leave out after to add to the end of the run"
            )
        if block.branches is None:
            return Slot(scope, scope.blocks.index(block) + 1, [block], self.workflow.target(block))
        inside, meeting = self.branches_of(block)
        links = self.exits(block, inside, meeting)
        if not any(self.workflow.target(branch) for branch in block.branches):
            links += block.branches
        return Slot(scope, max(map(scope.blocks.index, inside)) + 1, links, meeting)

    def before(self, block: Block) -> Slot:
        if self.is_finally(block):
            return self.end_of(block.scope)
        return Slot(
            block.scope, block.scope.blocks.index(block), self.index.links_to(block.scope, block.label), block.label
        )

    def head_of_branch(self, block: Block, number: int) -> Slot:
        if not block.branches:
            raise Refusal(f"branch needs after to name a conditional with branches, and {block} is not one")
        if not 0 <= number < len(block.branches):
            raise Refusal(f"{block} has no branch {number}; its branches are 0 to {len(block.branches) - 1}")
        branch, blocks = block.branches[number], block.scope.blocks
        head = self.next_of(branch)
        position = max(blocks.index(block) + 1, blocks.index(head) if head else 0)
        return Slot(block.scope, position, [branch], self.workflow.target(branch))

    def end_of(self, scope: Scope) -> Slot:
        last = next((block for block in reversed(scope.blocks) if not self.is_finally(block)), None)
        if last is None:
            return Slot(scope, 0, [], None)
        if not self.next_of(last) and all(block.branches is None for block in scope.blocks):
            return self.after(last)
        # Follow the run from its entry, over each conditional to where its branches meet.
        graph = self.graph(scope)
        block, seen = max(graph.entries or graph.blocks, key=lambda entry: entry is graph.blocks[0]), set()
        while block not in seen:
            seen.add(block)
            meeting = self.branches_of(block, graph)[1] if block.branches else self.workflow.target(block)
            block = graph.by_label.get(meeting or "", block)
        return self.after(block)

    def branches_of(self, conditional: Block, graph: Graph | None = None) -> tuple[list[Block], str | None]:
        """A conditional with the blocks of its branches, and the label at which those meet, if they do."""
        graph = graph or self.graph(conditional.scope)
        if conditional not in graph.position:
            return [conditional], None
        label = self.workflow.target(conditional)
        meeting = graph.target.get(conditional)
        heads = [edge.target for edge in graph.edges[conditional]]
        if label is None and len(heads) == len(conditional.branches or ()):
            meeting = _first_common(graph, heads, meeting) or meeting
        inside = graph.reach(heads, stop=meeting)
        if (
            label is None
            and meeting
            and any(
                self.workflow.target(link) == meeting.label for block in (conditional, *inside) for link in block.links
            )
        ):
            label = meeting.label
        # A branch may jump to a block that is also reached in other ways. That one is not its own.
        outside = (
            [
                edge.target
                for block in graph.blocks
                if block not in inside and block is not conditional
                for edge in graph.edges[block]
                if edge.target in inside
            ]
            if any(graph.incoming[block] > 1 for block in inside)
            else []
        )
        inside -= graph.reach([block for block in outside if block is not conditional])
        return [conditional, *sorted(inside - {conditional}, key=graph.position.__getitem__)], label

    def exits(self, conditional: Block, inside: list[Block], meeting: str | None) -> list[Part]:
        """The links by which a run leaves a conditional's branches."""
        links = [link for block in inside for link in block.links if link is not conditional]
        return [conditional, *(link for link in links if meeting and self.workflow.target(link) == meeting)]

    # Putting in and taking out

    def insert(self, blocks: list[Block], slot: Slot, exits: list[Part] | None) -> None:
        """Put blocks in a slot. The first is their entry, and `exits` lead on from them. None leaves all links alone."""
        scope = slot.scope
        items = scope.owner.data.get(scope.key)
        if items is None:
            items = scope.owner.data[scope.key] = []
        if not isinstance(items, list):
            raise Refusal(f"{scope.key} of {scope.owner} is not a list, so no block can be put there")
        position = slot.position
        if len(items) != len(scope.blocks):
            position = index_of(items, scope.blocks[position].data) if position < len(scope.blocks) else len(items)
        if exits is not None and self.uses_links(scope):
            for link in slot.links:
                self.point(link, blocks[0].label)
            for link in exits:
                self.point(link, slot.following)
        elif exits:
            for link in exits:
                self.point(link, None)
        items[position:position] = [block.data for block in blocks]
        scope.blocks[slot.position : slot.position] = blocks
        for block in blocks:
            block.scope, block.parent = scope, scope.owner
        self.changed[scope] = None

    def bypass(self, block: Block, following: str | None, inside: list[Block]) -> None:
        """Make the links to a block lead to `following`, except those from `inside`."""
        scope = block.scope
        twin = sum(other.scope is scope for other in self.index.labelled(block.label)) > 1
        links = [] if twin else [link for link in self.index.links_to(scope, block.label) if link.block not in inside]
        following = None if following == block.label else following
        # A branch without a target would not go where the block's open end went, so that is written out.
        implied = None
        if following is None and any(not isinstance(link, Block) for link in links):
            implied = self.graph(scope).target.get(block)
        for link in links:
            self.point(link, implied.label if implied and not isinstance(link, Block) else following)
        self.changed[scope] = None

    def take_out(self, blocks: list[Block]) -> None:
        scope = blocks[0].scope
        items = scope.owner.data[scope.key]
        for block in blocks:
            position = scope.blocks.index(block)
            del items[position if len(items) == len(scope.blocks) else index_of(items, block.data)]
            del scope.blocks[position]

    def finish(self) -> None:
        version = self.workflow.declared_version
        if self.is_linked and not self.was_linked and version is not None and version < 2 and self.workflow.needs_links:
            self.workflow.definition.data["version"] = 2
        for scope in self.changed:
            graph = self.graph(scope)
            if graph.misplaced_end:
                graph.sort_list()
            # Skyvern does not count a merge point as reached until a written link leads there.
            for block in graph.blocks:
                merge = graph.target.get(block)
                if block.branches and merge and not graph.edges[block]:
                    for branch in block.branches:
                        self.point(branch, self.workflow.target(branch) or merge.label)


def _first_common(graph: Graph, heads: list[Block], stop: Block | None) -> Block | None:
    """The first block that every path from `heads` comes to, leaving aside paths that end the run on purpose."""
    rank = {block: index for index, block in enumerate(graph.order)}
    front = set(heads)
    while front and all(block in rank for block in front):
        if len(front) == 1:
            return front.pop()
        block = min(front, key=rank.__getitem__)
        following = graph.successors(block)
        if block is stop or not (following or block.type == "terminate"):
            return None
        front = (front - {block}) | set(following)
        if any(rank.get(other, -1) <= rank[block] for other in following):
            return None
    return None
