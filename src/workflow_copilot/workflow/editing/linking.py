"""Puts blocks into a list and takes them out, and keeps the links and the workflow's version right.

In version 1 blocks run in list order. In version 2 they follow their `next_block_label` links. So before a list gets
its first link or conditional, its order is written out as links. A conditional's own link names its merge point, the
block where its branches meet. No link can enter or leave a loop.

A branch with no link is a *stop* if it ends a loop's pass, which it always does in a loop, or the run, which it does at
the top level when there is no merge point. Edits keep stops: what is put behind one is linked from the other branches.
The exception is a top-level default branch, which stands for "else nothing". It goes on to a block that is put right
after its conditional, or that follows where the conditional is moved to.
"""

from itertools import chain
from typing import NamedTuple

from ..document.tree import index_of
from ..model.graph import Graph, never_goes_on
from ..model.parts import NEXT, Block, Part, Scope, Workflow, set_target
from .index import BlockIndex
from .operations import InvalidEdit


class Slot(NamedTuple):
    """A place in the run order where blocks can be inserted."""

    scope: Scope
    position: int
    """This is the index among the scope's blocks."""
    links: list[Part]
    """These links must lead to what is inserted."""
    following: str | None
    """This is the label of the block that runs after what is inserted."""
    dead_end: Block | None = None
    """This is the conditional before the slot, if each of its branches stops, so that no link can lead here."""


class Region(NamedTuple):
    """Consecutive blocks that can be moved as a unit: a run enters at the first, and leaves for `following`."""

    blocks: list[Block]
    following: str | None
    exits: list[Part]
    """These links lead to `following`, or would if there were one."""
    open_ends: list[Part]
    """These ends of a conditional's branches have no link, and so go on to its merge point."""
    stops: list[Part]
    """These branches have no link, and so end the loop's pass or the run."""


class Linker:
    """Inserts and removes blocks for one batch of edits, and updates `next_block_label` links to keep the run order."""

    def __init__(self, workflow: Workflow, index: BlockIndex) -> None:
        self.workflow, self.index = workflow, index
        self.is_linked = self.was_linked = workflow.is_linked
        self.linked_bodies: set[Scope] = set()
        self.known_ends: dict[Scope, Block] = {}
        """This caches the last block of each list's run. Anything but a plain insertion must clear it."""
        self.changed: dict[Scope, None] = {}
        """These lists may need sorting when the batch ends."""
        self.waiting: set[Part] = set()
        """These branches are no stops. They have no link only because nothing follows them yet."""
        self.given_a_merge: dict[Block, None] = {}
        """These new conditionals have a branch with no link, and a merge point that no edit asked for."""

    def point(self, link: Part, label: str | None) -> None:
        if self.workflow.target(link) != label:
            set_target(link, label)
            self.index.changed(link)
            if label is None and not isinstance(link, Block):
                self.waiting.add(link)

    def graph(self, scope: Scope) -> Graph:
        return Graph(self.workflow, scope, linked=self.is_linked or scope in self.linked_bodies)

    def is_finally(self, block: Block) -> bool:
        return block.scope.loop is None and block.label != "" and block.label == self.workflow.finally_label

    def next_of(self, link: Part) -> Block | None:
        """Return the block named by the `next_block_label` of a block or branch, or None. The finally block is None."""
        assert link.block
        target = self.index.in_scope(link.block.scope, self.workflow.target(link))
        return None if target is None or self.is_finally(target) else target

    def leads_to(self, start: Block, goal: Block) -> bool:
        """Tell whether following `next_block_label` links from `start` can reach `goal`."""
        seen, todo = set(), [start]
        while todo:
            block = todo.pop()
            if block not in seen:
                seen.add(block)
                todo += filter(None, map(self.next_of, block.links))
        return goal in seen

    # Versions

    def complete_links(self, scope: Scope) -> bool:
        """Add the missing links of a version 1 loop body that has some, and tell whether the list runs by links."""
        if scope.loop and not self.is_linked and scope not in self.linked_bodies:
            if all(block.branches is None and not block.data.get(NEXT) for block in scope.blocks):
                return False
            self.start_linking(scope)
        return self.is_linked or scope.loop is not None

    def start_linking(self, scope: Scope) -> None:
        """Link each block of a list to the next, so that the list can take a link or a conditional.

        For the top-level list, this turns the workflow into version 2.
        """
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
        if any(block.branches is not None for block in blocks):
            return
        for position, block in enumerate(blocks, 1):
            if block.data.get(NEXT) is None:
                # A block that is listed later, but leads here, runs earlier. A link to it would make a cycle.
                neighbour = next((later for later in blocks[position:] if not self.leads_to(later, block)), None)
                if neighbour and neighbour.label:
                    self.point(block, neighbour.label)

    def link_bodies(self, block: Block) -> None:
        """In a version 2 workflow, link each block to the next in every loop body within `block`."""
        for inner in block.walk() if self.is_linked else ():
            if inner.body:
                self.link_in_order(inner.body)

    # Places

    def after(self, block: Block, *, at_end: bool = False) -> Slot:
        scope = block.scope
        if self.is_finally(block):
            raise InvalidEdit(
                f"{block} is the finally block, so nothing can run after it; leave out after to add to the end"
            )
        region = self.region(block, at_end=at_end)
        position = max(map(scope.blocks.index, region.blocks)) + 1
        return Slot(scope, position, region.exits, region.following, None if region.exits else block)

    def before(self, block: Block) -> Slot:
        if self.is_finally(block):
            return self.end_of(block.scope)
        return Slot(
            block.scope, block.scope.blocks.index(block), self.index.links_to(block.scope, block.label), block.label
        )

    def head_of_branch(self, block: Block, number: int) -> Slot:
        if not block.branches:
            raise InvalidEdit(f"branch needs after to name a conditional with branches, and {block} is not one")
        if not 0 <= number < len(block.branches):
            raise InvalidEdit(f"{block} has no branch {number}; its branches are 0 to {len(block.branches) - 1}")
        branch, blocks = block.branches[number], block.scope.blocks
        head = self.next_of(branch)
        position = max(blocks.index(block) + 1, blocks.index(head) if head else 0)
        return Slot(block.scope, position, [branch], self.workflow.target(branch))

    def end_of(self, scope: Scope) -> Slot:
        blocks = (block for block in scope.blocks if not self.is_finally(block))
        first = next(blocks, None)
        if first is None:
            return Slot(scope, 0, [], None)
        last = next(block for block in reversed(scope.blocks) if not self.is_finally(block))
        if not self.next_of(last) and all(block.branches is None for block in scope.blocks):
            return self.after(last)
        # Follow the run from its entry, over each conditional to where its branches meet.
        entries = (block for block in chain([first], blocks) if not self.index.links_to(scope, block.label))
        block, seen = self.known_ends.get(scope) or next(entries, first), set()
        while block not in seen:
            seen.add(block)
            following = self.index.in_scope(scope, self.region(block, at_end=True).following)
            block = following if following and not self.is_finally(following) else block
        self.known_ends[scope] = block
        return self.after(block, at_end=True)

    def region(self, block: Block, *, at_end: bool = False) -> Region:
        """Return the blocks that move with a block: itself and, for a conditional, those only its branches lead to.

        A guard ("if this holds, stop; else go on") has no such blocks. `at_end` is for finding the end of the run, to
        which not even a default branch that stops the run is to be linked.
        """
        scope, merge = block.scope, self.workflow.target(block)
        if not block.branches:
            return Region([block], merge, [block], [], [])
        inside = {block: None}
        open_ends: list[Part] = []
        stops: list[Part] = []
        # The blocks just outside, and whether an inner conditional's merge point takes care of their open ends.
        front: dict[Block, bool] = {}

        def is_stop(link: Part) -> bool:
            if isinstance(link, Block) or link in self.waiting or self._is_blank(link.block):
                return False
            if scope.loop or merge:
                return scope.loop is not None
            # The merge point of an outer conditional serves this one too.
            return at_end or not (link.flag("is_default") or self.graph(scope).target.get(block))

        def follow(link: Part, is_covered: bool) -> None:
            if target := self.next_of(link):
                front.setdefault(target, is_covered)
            elif not is_covered and self.workflow.target(link) is None:
                (stops if is_stop(link) else open_ends).append(link)

        for branch in block.branches:
            follow(branch, False)
        while merge or len(front) > 1 or _going_on(open_ends) or any(stop.flag("is_default") for stop in stops):
            own = (
                other
                for other in sorted(front, key=scope.blocks.index)
                if other.label != merge
                and other not in inside
                and all(link.block in inside for link in self.index.links_to(scope, other.label))
            )
            if (member := next(own, None)) is None:
                break
            inside[member] = None
            is_covered = front.pop(member)
            if not member.branches or self.next_of(member):
                follow(member, is_covered)
            for branch in member.branches or ():
                follow(branch, is_covered or self.next_of(member) is not None)
        following = merge or next((other.label for other in front if other not in inside), None)
        links = [link for member in inside for link in member.links if link is not block]
        exits = [link for link in links if following and self.workflow.target(link) == following]
        if not following and stops:
            exits += _going_on(open_ends) or open_ends
        elif not following and scope.loop:  # There, a merge point does not serve a branch with no link.
            exits += [link for link in open_ends if not isinstance(link, Block)]
        if merge or not stops:
            exits.insert(0, block)
        return Region([block, *sorted(list(inside)[1:], key=scope.blocks.index)], following, exits, open_ends, stops)

    def _is_blank(self, block: Block | None) -> bool:
        """Tell whether a conditional has several branches, and none a link. They are no stops, but yet to be filled."""
        branches = block.branches or [] if block else []
        has_lost_a_link = any(branch in self.waiting for branch in branches)
        return len(branches) > 1 and not has_lost_a_link and not any(map(self.workflow.target, branches))

    # Putting in and taking out

    def insert(self, blocks: list[Block], slot: Slot, exits: list[Part] | None) -> None:
        """Insert blocks at a slot, link to the first, and link `exits` to what follows. With None, link nothing."""
        scope = slot.scope
        items = scope.owner.data.get(scope.key)
        if items is None:
            items = scope.owner.data[scope.key] = []
        if not isinstance(items, list):
            raise InvalidEdit(f"{scope.key} of {scope.owner} is not a list, so no block can be put there")
        if slot.dead_end and exits is not None:
            raise InvalidEdit(
                f"every branch of {slot.dead_end} ends the {'pass' if scope.loop else 'run'}, so nothing can run "
                "after it; give after and branch to put a block in one of them"
            )
        position = slot.position
        if len(items) != len(scope.blocks):
            position = index_of(items, scope.blocks[position].data) if position < len(scope.blocks) else len(items)
        if exits is not None and self.complete_links(scope):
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
        """Make the links to a block lead to `following` instead, except for those from the blocks `inside`."""
        scope = block.scope
        has_namesake = sum(other.scope is scope for other in self.index.labelled(block.label)) > 1
        incoming = [] if has_namesake else self.index.links_to(scope, block.label)
        links = [link for link in incoming if link.block not in inside]
        if self._closes_cycle(block, following):
            following = None
        # Blocks first: a branch may then need its conditional's new merge point.
        for link in sorted(links, key=lambda link: not isinstance(link, Block)):
            assert link.block
            label = None if following == link.block.label else following
            self.point(link, label if label or isinstance(link, Block) else self._merge_point(link))
        self.changed[scope] = None
        self.known_ends.clear()

    def _closes_cycle(self, block: Block, following: str | None) -> bool:
        """Tell whether a block's link to `following` points backwards and forms a cycle."""
        listed, target = block.scope.blocks, self.index.in_scope(block.scope, following)
        return target is not None and listed.index(target) <= listed.index(block) and self.leads_to(target, block)

    def _merge_point(self, branch: Part) -> str | None:
        """Return the label at which a branch rejoins the others. In a loop it may come from an outer conditional."""
        assert branch.block
        label, scope = self.workflow.target(branch.block), branch.block.scope
        inherited = self.graph(scope).target.get(branch.block) if label is None and scope.loop else None
        return inherited.label if inherited else label

    def take_out(self, blocks: list[Block]) -> None:
        self.known_ends.clear()
        scope = blocks[0].scope
        items = scope.owner.data[scope.key]
        for block in blocks:
            position = scope.blocks.index(block)
            del items[position if len(items) == len(scope.blocks) else index_of(items, block.data)]
            del scope.blocks[position]

    def finish(self) -> None:
        """Raise the version if links need it, sort changed lists into run order, and link to unreached merge points."""
        version = self.workflow.declared_version
        if (
            self.is_linked
            and not self.was_linked
            and version is not None
            and version < 2
            and self.workflow.version_2_block
        ):
            self.workflow.definition.data["version"] = 2
        for block in self.given_a_merge:
            if block in self.index:
                self._drop_merge_point(block)
        for scope in self.changed:
            graph = self.graph(scope)
            if graph.misplaced_end:
                graph.sort_list()
            # Skyvern does not count a merge point as reached until a written link leads there.
            for block in graph.blocks:
                merge = graph.target.get(block)
                if not block.branches or graph.edges[block] or merge is None:
                    continue
                if not graph.incoming[merge] and not self.leads_to(merge, block):
                    for branch in block.branches:
                        if branch not in graph.written and (scope.loop is None or branch in self.waiting):
                            self.point(branch, merge.label)

    def _drop_merge_point(self, block: Block) -> None:
        """If a new conditional has a stop, replace its merge point with links from the branches that go on.

        Until the batch ends, the merge point tells the blocks that are added to its branches where to go on. Left in
        place, it would undo a stop at the top level, and in a loop make the stop look like a mistake.
        """
        merge, targets = self.workflow.target(block), {self.workflow.target(link) for link in block.branches or ()}
        if merge is None or None not in targets:
            return
        if self._is_blank(block):
            for branch in block.branches or ():
                self.point(branch, merge)
            return
        if block.scope.loop:
            region = self.region(block)
            if not region.stops or not (region.open_ends or region.exits[1:]):
                return
            for link in _going_on(region.open_ends) or (region.open_ends if not region.exits[1:] else ()):
                self.point(link, merge)
        elif targets != {merge, None}:
            return
        self.point(block, None)


def _going_on(open_ends: list[Part]) -> list[Part]:
    """Return the open ends that a run can get past."""
    return [link for link in open_ends if not (isinstance(link, Block) and never_goes_on(link))]
