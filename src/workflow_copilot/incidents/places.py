"""Compares versions of a workflow at the place where it failed, and tells whether a run got past it. Runs in workers.

The *place* of a block is all that can bear on what it does: the block, the loops around it, the blocks that may run
before it, the parameters and the settings. That of a failure outside any block is the whole workflow.

Any change that bears on a run counts here, such as a new selector. `data_checks.versions` asks a narrower question:
whether a change was meant to alter a block's output.

To resolve an incident, a run must complete the block that failed: under its new label if it was renamed, the new blocks
in its place if it was replaced or split (one branch is enough), what led to it if it was removed, and the code if it
was made a fallback. After a failure outside any block, it must complete those that the latest failed run reached. If
either text is unknown, a later version number and a completed block with the same label are enough.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from cachetools import cached

from workflow_copilot.runs.record import WENT_WRONG
from workflow_copilot.skyvern import documents
from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.compare.changes import Renames, Subject, compare
from workflow_copilot.workflow.document.splice import dump
from workflow_copilot.workflow.format.schema import Role
from workflow_copilot.workflow.model.analysis import Analysis, Timing
from workflow_copilot.workflow.model.code import syntax
from workflow_copilot.workflow.model.fallbacks import fallbacks
from workflow_copilot.workflow.model.graph import Edge, never_goes_on
from workflow_copilot.workflow.model.parts import NEXT, Block, Part, Scope
from workflow_copilot.workflow.secrets.redact import parse

_STRUCTURE = frozenset(["label", "version", "workflow_definition", "parameters", "blocks", "loop_blocks"])
_UNDER_WAY_OR_DONE = (RunStatus.RUN_STATUS_RUNNING, RunStatus.RUN_STATUS_COMPLETED)
_IDLE_SETTINGS = [*documents.settings_left_alone({}), "webhook_callback_url", "status", "is_saved_task"]


def normal(text: WorkflowText) -> WorkflowText:
    """Rewrite a text as Skyvern would show it, so that a person's text and Skyvern's copy of it compare equal."""
    return text.changed_to(_as_shown(text))


@cached(WeakKeyDictionary(), key=lambda text: text)
def _as_shown(text: WorkflowText) -> str:
    try:
        shown = documents.as_published(text)
    except documents.Unsendable:
        return text.text
    return dump(documents.comparable(shown, _IDLE_SETTINGS))


def are_same(texts: Sequence[WorkflowText], failed: Sequence[WorkflowText], label: str) -> list[bool]:
    """Tell for each text whether its place of the block `label` is the same as in one of the texts that failed."""
    known = [_place(text, label) for text in failed]
    return [_place(text, label) in known for text in texts]


def _place(text: WorkflowText, label: str) -> list[object]:
    workflow = normal(text).workflow_or_empty
    blocks = workflow.blocks
    if block := workflow.by_label.get(label):
        own = {*block.walk(), *block.loops}
        blocks = [other for other in blocks if other in own or workflow.timing(other, block) is not Timing.NEVER]
    parts = [workflow.outermost, workflow.definition, *sorted(workflow.parameters, key=lambda one: one.key), *blocks]
    return [block is not None, *map(_effect, parts)]


def _effect(part: Part) -> dict[Any, Any]:
    """Return the fields of a part that bear on a run."""
    fields = {
        name: value
        for name, value in part.data.items()
        if not (name in _STRUCTURE or name in part.shape.nested or part.shape.has_role(name, Role.NO_EFFECT))
        if value not in (None, part.shape.defaults.get(name))
    }
    if isinstance(part, Block):
        fields.pop(NEXT, None)
    if code := part.text("code"):
        fields["code"] = syntax.normal_form(code)
    return fields | {child.steps: _effect(child) for child in part.children() if child.parent is part}


def went_through(run: Run, label: str, failed: Sequence[WorkflowText], ran: WorkflowText | None) -> bool:
    """Tell whether a completed run of the text `ran` completed the block `label`, or what took its place.

    `failed` has the texts that failed, the latest first. Where a text is not known, only that label will do.
    """
    old = next((text for text in failed if label in text.workflow_or_empty.by_label), None)
    return _passed_all(run, {label}, old, ran)


def went_the_same_way(run: Run, failure: Run, failed: WorkflowText | None, ran: WorkflowText | None) -> bool:
    """Tell whether a run went through each block that another had, which went wrong outside any block."""
    labels = {block.label for block in failure.blocks if block.status in _UNDER_WAY_OR_DONE}
    return _passed_all(run, labels & failed.workflow_or_empty.by_label.keys() if failed else labels, failed, ran)


def _passed_all(run: Run, labels: set[str], failed: WorkflowText | None, ran: WorkflowText | None) -> bool:
    if not (labels and failed and ran):
        return labels <= _completed(run)
    passage = _Passage(run, normal(failed).workflow_or_empty, normal(ran).workflow_or_empty)
    return all(map(passage.passed, labels))


def _went_wrong(run: Run) -> set[str]:
    return {block.label for block in run.blocks if block.status in WENT_WRONG}


def _completed(run: Run) -> set[str]:
    """Return the labels of the blocks that completed, and whose failure was passed over in no pass of a loop."""
    return {block.label for block in run.blocks if block.status == RunStatus.RUN_STATUS_COMPLETED} - _went_wrong(run)


class _Passage:
    """A run of a new text, seen from the blocks of an old one."""

    def __init__(self, run: Run, old: Analysis, new: Analysis) -> None:
        self._run, self._old, self._new = run, old, new
        self._completed, self._went_wrong, self._fallbacks = _completed(run), _went_wrong(run), fallbacks(new)
        renamed = Renames(compare(old, new)).new_names[Subject.BLOCK]
        now = {block: new.by_label.get(renamed.get(block.label, block.label)) for block in old.blocks}
        self._kept = {block: same for block, same in now.items() if same}

    def passed(self, label: str) -> bool:
        if (block := self._old.by_label.get(label)) is None:
            return label in self._completed
        if same := self._kept.get(block):
            # A loop with no items shows nothing, unless the loop itself was changed.
            is_idle = same.body and _effect(same) == _effect(block) and not self._had_a_pass(same)
            return self._did_its_work(same) and not is_idle
        while block.scope.loop and block.scope.loop not in self._kept:
            block = block.scope.loop
        links = self._links_into_gap(block)
        added, after = self._blocks_in_gap(block, links)
        if any(one.label in self._went_wrong for one in (*added, *after)):
            return False
        # Loops and conditionals only lead to the work, and no good run gets past a block that ends the run.
        if working := [one for one in added if not (one.body or one.branches or never_goes_on(one))]:
            done = [one for one in working if self._did_its_work(one)]
            return all(one in done or self._was_not_needed(one, done) for one in working)
        # It was removed, or merged into a neighbour. The run must have come by where it stood.
        if links:
            return any(self._was_followed(link) for link in links)
        return block.scope.loop is None or self._had_a_pass(self._kept[block.scope.loop])

    def _did_its_work(self, block: Block) -> bool:
        if any(inner.label in self._went_wrong for inner in block.walk()):
            return False
        code = self._fallbacks.get(block)
        return block.label in self._completed or (code is not None and code.label in self._completed)

    def _had_a_pass(self, loop: Block) -> bool:
        return any(inner.label in self._completed for inner in loop.walk()[1:])

    def _was_not_needed(self, block: Block, done: Sequence[Block]) -> bool:
        """Whether a block is on another branch than one that did the work, or only prepares an unneeded fallback."""
        precedes = self._new.may_precede
        return any(not precedes(block, one) and not precedes(one, block) for one in done) or any(
            code.label in self._completed and precedes(code, block) and precedes(block, fallback)
            for fallback, code in self._fallbacks.items()
        )

    def _links_into_gap(self, removed: Block) -> list[Edge]:
        """Find the old links that lead from a kept block to a removed one, straight or through other removed blocks."""
        incoming = defaultdict[Block, list[Edge]](list)
        for edges in self._old.graphs[removed.scope].edges.values():
            for edge in edges:
                incoming[edge.target].append(edge)
        links, gap = [], [removed]
        for block in gap:
            for edge in incoming.pop(block, ()):
                if edge.source in self._kept:
                    links.append(edge)
                else:
                    gap.append(edge.source)
        return links

    def _blocks_in_gap(self, removed: Block, links: Sequence[Edge]) -> tuple[list[Block], list[Block]]:
        """Find the new blocks to which those links lead now, with their inner blocks, and the kept ones after them."""
        graphs, kept = self._new.graphs, set(self._kept.values())
        scope: Scope | None = self._kept[removed.scope.loop].body if removed.scope.loop else self._new.top
        todo: list[Block | None] = []
        if removed.label == self._old.finally_label:
            todo = [graphs[self._new.top].finally_block]
        elif scope and not links:
            todo = [*graphs[scope].entries]
        for link in links:
            source = self._kept[link.source]
            graph = graphs[source.scope]
            if link.link is link.source:
                todo += graph.successors(source) if source in graph.edges else []
            elif branch := self._branch_now(link):
                todo.append(graph.target.get(branch))
        found: dict[Block, None] = {}
        for block in todo:
            if block and block not in found:
                found[block] = None
                if block not in kept and block in graphs[block.scope].edges:
                    todo += graphs[block.scope].successors(block)
        added = [inner for block in found if block not in kept for inner in block.walk() if inner not in kept]
        return added, [block for block in found if block in kept]

    def _branch_now(self, link: Edge) -> Part | None:
        """Find an old branch in the new text: by its condition, else by its position if no branch came or went."""
        old, new = link.source.branches or [], self._kept[link.source].branches or []
        condition = _effect(link.link) | {NEXT: None}
        alike = (branch for branch in new if _effect(branch) | {NEXT: None} == condition)
        return next(alike, new[old.index(link.link)] if len(old) == len(new) else None)

    def _was_followed(self, link: Edge) -> bool:
        source = self._kept[link.source]
        if not self._did_its_work(source):
            return False
        if link.link is link.source or not (branch := self._branch_now(link)):
            return True
        outputs = (parse(block.output) for block in self._run.blocks if block.label == source.label)
        return any(isinstance(output, dict) and output.get("branch_index") == branch.steps[1] for output in outputs)
