"""Limits what a test does: it holds back the writes that are not the browser's, and can stop after a named block.

Skyvern always runs a whole workflow, so the scratch copy is changed. It keeps every label, which parameters may name.

- A block that must not run gets a *stand-in*: a loop over nothing, which takes no time and starts no browser.
- Where the run must end, a *stop* goes on the link: a terminate block, which no loop and no failure flag gets past.

A block that needs the answer to a held-back write cannot be tested. It gets a stand-in too if the run can go on without
it. If it steers the run or uses the page, what follows would not be the real thing, so the test stops before it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from pydantic import BaseModel

from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.documents import Unsendable
from workflow_copilot.workflow import Source
from workflow_copilot.workflow.model.analysis import Analysis, Timing
from workflow_copilot.workflow.model.blocks.effects import sends_files_on, uses_browser, writes
from workflow_copilot.workflow.model.graph import Graph, never_goes_on
from workflow_copilot.workflow.model.parts import NEXT, Block, Part
from workflow_copilot.workflow.model.references import names_used
from workflow_copilot.workflow.model.templates import is_one_expression
from workflow_copilot.workflow.wording import advice, nearest, quote

EVERY_WRITE = "*"
STAND_IN_TYPE = "for_loop"
_RAISES = re.compile(r"\b(?:raise|assert)\b")
_ALL_RESULTS = frozenset({"workflow_run_outputs", "workflow_run_summary"})


class Reach(BaseModel, extra="allow"):
    """How far a test may go. By default it runs to the end, and sends no write."""

    stop_after: str = ""
    send: list[str] = []
    """The labels of the blocks whose writes are really sent, or EVERY_WRITE."""


class Stop(NamedTuple):
    """A place where a test ends: after a block, or else before one."""

    after: str = ""
    before: str = ""
    needs: str = ""
    """The held-back block whose answer is missing there, if that is the reason."""


@dataclass(frozen=True)
class Plan:
    """How a scratch copy differs from its draft. Blocks are given by their labels."""

    reach: Reach
    held: set[str]
    """The blocks whose writes are held back."""
    stand_ins: dict[str, str]
    """The real type of each block that has a stand-in."""
    one_pass: set[str]
    """The while_loops that make one pass at most, since their conditions need an answer from that pass."""
    stops: dict[str, Stop]


def restrict(document: Json, reach: Reach) -> Plan:
    """Change a workflow without errors, in place, so that it goes no further than `reach`. Raises Unsendable."""
    workflow = Analysis(Source(""), document)
    last, beyond, held = _out_of_reach(workflow, reach)
    stand_ins = [block for block in held if not sends_files_on(block)]
    needing = _needing_answers(workflow, stand_ins)
    one_pass = [block for block, source in needing.items() if _can_make_one_pass(workflow, block, source)]
    stand_ins += filter(_can_be_skipped, needing)
    before = {block: Stop(before=block.label, needs=needing[block].label) for block in needing}
    before = {block: stop for block, stop in before.items() if block not in stand_ins and block not in one_pass}
    before |= {block: Stop(before=block.label) for block in beyond if not never_goes_on(block)}
    # Whatever follows a person's approval needs it, though no template says so.
    after = {block: Stop(after=block.label, needs=block.label) for block in held if block.type == "human_interaction"}
    after |= {last: Stop(after=last.label)} if last else {}
    # A stop ends the run as terminated, which the finally block would take for a real failure.
    final = workflow.graphs[workflow.top].finally_block
    if final and (final in before or {*before, *after} - {*final.walk()}):
        stand_ins.append(final)

    plan = Plan(
        reach,
        held={block.label for block in held},
        stand_ins={block.label: block.type for block in stand_ins},
        one_pass={block.label for block in one_pass},
        stops=_insert_stops(workflow, before, after),
    )
    for block in filter(sends_files_on, held):
        block.data["download_target"] = "website"
    for block in one_pass:
        _limit_to_one_pass(block.data["condition"])
    for block in stand_ins:
        _make_stand_in(block.data)
    return plan


def _out_of_reach(workflow: Analysis, reach: Reach) -> tuple[Block | None, set[Block], list[Block]]:
    """Return the block to stop after, those that do not lead to it, and the writes to hold back. Raises Unsendable."""
    for label in filter(None, [reach.stop_after, *(label for label in reach.send if label != EVERY_WRITE)]):
        if label not in workflow.by_label:
            raise Unsendable(f"there is no block {quote(label)}{advice(nearest(label, workflow.by_label))}")
    last = workflow.by_label.get(reach.stop_after)
    beyond = {block for block in workflow.blocks if last and not _is_on_the_way(workflow, block, last)}
    sent = {block for block in workflow.blocks if {block.label, EVERY_WRITE} & set(reach.send)} - beyond
    held = [block for block in workflow.blocks if writes(block) and block not in sent]
    if trigger := next((block for block in workflow.of_type("workflow_trigger") if block in sent), None):
        raise Unsendable(
            f"{trigger} would start a real run of another workflow, "
            "with that workflow's own webhook, retries and saved browser"
        )
    return last, beyond, held


def _is_on_the_way(workflow: Analysis, block: Block, last: Block) -> bool:
    return block is last or last in block.loops or block in last.loops or workflow.may_precede(block, last)


def _needing_answers(workflow: Analysis, held: list[Block]) -> dict[Block, Block]:
    """Map each other block that needs the answer of a held-back block, however indirectly, to that block."""
    lost = {block: block for block in held}
    reads = {block: _results_read(workflow, block) for block in workflow.blocks if block not in lost} if held else {}
    needing: dict[Block, Block] = {}
    while True:
        known = len(lost)
        for block, producers in reads.items():
            missing = (one for one in producers if one in lost and workflow.timing(one, block) is not Timing.NEVER)
            if block not in lost and (producer := next(missing, None)):
                lost[block] = needing[block] = lost[producer]
        if len(lost) == known:
            return needing


def _results_read(workflow: Analysis, block: Block) -> list[Block]:
    """List the blocks whose results a block may read. A loop's result holds those of the blocks in it."""
    found = []
    for name in sorted({name for part in (block, *block.children()) for name in names_used(workflow.source, part)}):
        while (parameter := workflow.by_key.get(name)) and parameter.type == "context":
            name = parameter.text("source_parameter_key")
        if name in _ALL_RESULTS:
            return workflow.blocks
        if producer := workflow.producer_of(name):
            found += producer.walk()
    return found


def _can_be_skipped(block: Block) -> bool:
    """Whether a run can go on without a block. It must not get past a guard that might have ended it."""
    is_guard = block.type in ("terminate", "human_interaction") or _RAISES.search(block.text("code"))
    return not (is_guard or block.body or block.branches or uses_browser(block))


def _can_make_one_pass(workflow: Analysis, block: Block, source: Block) -> bool:
    """Whether a block is a while_loop that repeats a held-back write, by a condition that needs no model."""
    if block.type != "while_loop" or block not in source.loops:
        return False
    reads_only_its_own = set(_results_read(workflow, block)) <= set(block.walk())
    return reads_only_its_own and is_one_expression(block.data["condition"]["expression"])


def _insert_stops(workflow: Analysis, before: dict[Block, Stop], after: dict[Block, Stop]) -> dict[str, Stop]:
    """Put a terminate block on each link that leads to a block in `before`, or from one in `after`."""
    labels = (label for number in count(1) if not workflow.defines(label := f"copilot_stop_{number}"))
    stops = {}
    for scope, graph in workflow.graphs.items():
        has_links = workflow.is_linked or graph.has_conditional or bool(graph.written)
        items = scope.owner.data[scope.key]
        for link, target in _links(graph):
            owner = link.block if link else None
            if owner in before:  # No run comes to it.
                continue
            if stop := (owner and after.get(owner)) or (target and before.get(target)):
                stops[label := next(labels)] = stop
                added = {"block_type": "terminate", "label": label, "reason": "The test stops here."}
                items.insert(items.index(owner.data) + 1 if owner else 0, added)
                if has_links and target:
                    added[NEXT] = target.label
                if has_links and link:
                    link.data[NEXT] = label
    return stops


def _links(graph: Graph) -> Iterator[tuple[Part | None, Block | None]]:
    """Yield each block or branch that a run may go on from, with the block that it leads to or None for the next pass.

    The block that runs first is yielded too, with None before it.
    """
    yield from ((None, entry) for entry in graph.entries)
    for block in graph.blocks:
        for link in block.branches or [block]:
            if graph.scope.loop:
                yield link, graph.target.get(link)
            elif target := graph.target.get(link) or graph.target.get(block):  # That is where the branches meet.
                yield link, target


def _limit_to_one_pass(condition: Json) -> None:
    expression = condition["expression"].strip()[2:-2].strip("-+")
    condition["expression"] = f"{{{{ current_index == 0 and ({expression}) }}}}"


def _make_stand_in(block: Json) -> None:
    kept = {name: block[name] for name in ("label", NEXT, "loop_blocks") if name in block}
    block.clear()
    block |= {"block_type": STAND_IN_TYPE, "loop_blocks": [], **kept}
    block |= {"loop_variable_reference": "{{ [] }}", "complete_if_empty": True}
