"""Works out what a run had done, and which of that the published text would do again. This runs in workers.

What it had done is read from its record. The text that ran is simulated beside it, to see that the record is whole and
to fill in what it lacks, such as the address of a request that timed out. An action in the browser is only a `Suspect`
here, since recorded pages may yet clear it.

A record is incomplete if it was shortened, or the version that ran is not known. A recorded run that names no version
is judged on the first, if that was then the only one. For a workflow that can write, a record is also incomplete if it
lacks a block that must have run, or if there is a `retry_policy`, since only the last attempt is stored.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from workflow_copilot.incidents.reruns import writes
from workflow_copilot.incidents.reruns.inputs import input_holds
from workflow_copilot.incidents.reruns.page_code import read_code
from workflow_copilot.incidents.reruns.page_evidence import CodeBlock
from workflow_copilot.incidents.reruns.writes import NextWrite, Write
from workflow_copilot.proof.replay.record import CannotReplay, executions_of
from workflow_copilot.proof.replay.trials import OldNames, Replayer
from workflow_copilot.runs.record import ENDED, WENT_WRONG, failed_block
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.runs.task_steps import folded_blocks
from workflow_copilot.skyvern.chain_steps import READING
from workflow_copilot.skyvern.run_json import FAILED_AT_LINE, MAX_ACTIONS
from workflow_copilot.text import plural
from workflow_copilot.v1.activity_pb2 import BlockRun, Rerun, RerunHoldReason, Run, RunEffect, RunStatus
from workflow_copilot.workflow.format.values import as_integer
from workflow_copilot.workflow.model.blocks.effects import uses_browser
from workflow_copilot.workflow.model.parts import Block
from workflow_copilot.workflow.simulation.steps import Step
from workflow_copilot.workflow.simulation.variables import cast
from workflow_copilot.workflow.text import WorkflowText, redactor_for
from workflow_copilot.workflow.wording import escaped, quote

PHRASE_CHARS = 200
_BLOCKS_BEFORE = 5
_BEFORE_ANY_BLOCK = re.compile(r"Setup workflow failed|Failed to initialize [a-z ]{0,20}context")
_LINE = re.compile(rf"{FAILED_AT_LINE}(\d{{1,6}})")

Try = tuple[bytes, WorkflowText | None]
"""A try is a serialized Run, with the text that ran if that is known."""


class Suspect(NamedTuple):
    """Something that a block did in the browser, and that counts as a submission unless recorded pages clear it."""

    run_id: str
    label: str
    code: CodeBlock | None = None
    """None for a model-driven block, which is judged by its own run's pages."""
    act: int = -1
    """The index of the act in that code."""
    what: str = ""
    times: int = 1


@dataclass
class Findings:
    """All that can be said of a run without its pages."""

    rerun: Rerun
    suspects: list[Suspect] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    """The text that the new runs would execute, and the options for judging it."""

    text: WorkflowText
    safe_blocks: frozenset[str]
    run_code: bool


def find_each(plan: Plan, jobs: list[list[Try]], deadline: float) -> Iterator[Findings]:
    """Yield the findings on each job, which is a run's tries, oldest first."""
    replayer, names = Replayer(deadline, plan.run_code), dict[str, OldNames]()
    for tries in jobs:
        try:
            findings = _find(plan, replayer, names, tries)
        except MemoryError:
            raise
        except Exception as error:  # A client can record anything, and one odd run must not stop the others.
            findings = unjudged(tries, f"Its record cannot be followed ({type(error).__name__})")
        yield findings


def unjudged(tries: list[Try], why: str) -> Findings:
    """Hold a run that could not be read. Its inputs were not checked for masks, so nobody can overrule that."""
    rerun = Rerun(run_id=Run.FromString(tries[-1][0]).run_id)
    hold_as_incomplete(rerun, rerun.run_id, why)
    rerun.holds[0].final = True
    return Findings(rerun)


def _find(plan: Plan, replayer: Replayer, names: dict[str, OldNames], tries: list[Try]) -> Findings:
    runs = [(Run.FromString(body), ran) for body, ran in tries]
    (last, last_text), workflow = runs[-1], plan.text.workflow_or_empty
    findings, inputs = Findings(Rerun(run_id=last.run_id)), json.loads(last.inputs_json or "{}")
    known = redactor_for([plan.text, *(ran for _, ran in runs if ran)])
    if last.status == RunStatus.RUN_STATUS_COMPLETED and not last.anomalies:
        description = "It completed, and nothing is known to be wrong with its data."
        findings.rerun.holds.add(reason=RerunHoldReason.RERUN_HOLD_REASON_WORK_DONE, description=description)
    findings.rerun.holds.extend(input_holds(last, last_text.workflow_or_empty if last_text else None, workflow))
    for run, ran in runs:
        redactor = RunRedactor.of_whole_run(run, known)
        if ran is None:
            hold_as_incomplete(findings.rerun, run.run_id, "The version that ran is not known")
            continue
        if ran.text not in names:
            names[ran.text] = OldNames(ran.workflow_or_empty, workflow)
        _Reader(plan, replayer, findings, run, ran, names[ran.text], redactor).read(inputs)
    # A lone surrogate is valid JSON, but could not be sent on.
    findings.rerun.inputs_json = json.dumps(redactor.data(inputs), ensure_ascii=False).encode(errors="replace").decode()
    return findings


def hold_as_incomplete(rerun: Rerun, run_id: str, why: str) -> None:
    description = f"{why}, so what {subject(rerun, run_id)} had done cannot be told."
    rerun.holds.add(reason=RerunHoldReason.RERUN_HOLD_REASON_INCOMPLETE_RECORD, description=description)


def subject(rerun: Rerun, run_id: str) -> str:
    return "the run" if run_id == rerun.run_id else f"the earlier try {quote(run_id)}"


@dataclass
class _Reader:
    """Reads one try into the findings."""

    plan: Plan
    replayer: Replayer
    findings: Findings
    run: Run
    ran: WorkflowText
    names: OldNames
    redactor: RunRedactor

    def read(self, inputs: dict[str, object]) -> None:
        workflow, steps = self.ran.workflow_or_empty, self._simulated_steps()
        try:
            recorded = [execution.recorded for execution in executions_of(self.run, workflow)]
        except CannotReplay:
            recorded = folded_blocks(self.run, workflow)
        strays = [one.label for one, step in zip(recorded, steps, strict=False) if one.label != step.label]
        if gap := self._gap(recorded, strays, steps[len(recorded) :]):
            hold_as_incomplete(self.findings.rerun, self.run.run_id, gap)
        made: dict[Block, list[Write]] = {}
        suspects: Counter[Suspect] = Counter()
        codes: dict[Block, CodeBlock] = {}
        before: tuple[tuple[str, str], ...] = ()
        for number, one in enumerate(recorded):
            if (block := workflow.by_label.get(one.label)) is None:
                continue
            if write := writes.write_of(block, one, steps[number] if number < len(steps) and not strays else None):
                made.setdefault(block, []).append(write)
            if not uses_browser(block):
                continue
            code = codes.setdefault(block, CodeBlock(block.label, block.text("code"), before, bool(block.loops)))
            is_followed = block.type == "code" and one.status == RunStatus.RUN_STATUS_COMPLETED
            before = (*before, (block.label, code.code))[-_BLOCKS_BEFORE:] if is_followed else ()
            if not self._is_safe(block) and writes.acts_in_browser(block):
                suspects.update(self._suspects(block, one, code))
        self.findings.suspects += [suspect._replace(times=count) for suspect, count in suspects.items()]
        ahead = self._next_writes(inputs) if made else []
        for block, own in made.items():
            self._add_effect(block, own, None if self._is_safe(block) else self._repeat_of(block, own, ahead))

    def _simulated_steps(self) -> list[Step]:
        """Follow the record through the text that ran, as far as that is certain."""
        ended = Run()
        ended.CopyFrom(self.run)
        ended.status = RunStatus.RUN_STATUS_FAILED  # A run that was cut short can be followed as far as it came.
        try:
            trial = self.replayer.baseline(ended, self.ran, confirm=False).trial
        except CannotReplay:
            return []
        return trial.steps[: trial.simulation.certain_steps]

    def _gap(self, recorded: list[BlockRun], strays: list[str], beyond: list[Step]) -> str:
        """Say why the record may lack something that the run did, if it may.

        `strays` are the recorded labels that the simulation did not expect, and `beyond` its steps after the last one.
        """
        run, workflow = self.run, self.ran.workflow_or_empty
        if run.shortened:
            return "The record was cut to fit the store"
        if run.status not in ENDED:
            return "The run has not ended"
        if not workflow.blocks:
            return "The version that ran cannot be read"
        if unknown := [one.label for one in recorded if one.label not in workflow.by_label]:
            return f"The version that ran has no block {quote(self._show(unknown[0]))}"
        if not self._matter(workflow.blocks):
            return ""
        if workflow.definition.data.get("retry_policy"):
            return "The workflow has a retry_policy, and the record has only the last attempt"
        if strays:
            return f"The record leaves the path of the version that ran at {quote(strays[0])}"
        if any(one.status == RunStatus.RUN_STATUS_UNSPECIFIED for one in recorded):
            return "The record does not say how each block ended"
        final = workflow.by_label.get(workflow.finally_label)
        if beyond and run.status == RunStatus.RUN_STATUS_COMPLETED:
            return f"The record ends before {beyond[0]}"
        owes_final = recorded and run.status in (RunStatus.RUN_STATUS_FAILED, RunStatus.RUN_STATUS_TERMINATED)
        if owes_final and final and self._matter(final.walk()) and all(one.label != final.label for one in recorded):
            return f"The record does not have the finally {final}"
        is_from_outside = recorded and run.status in (RunStatus.RUN_STATUS_TIMED_OUT, RunStatus.RUN_STATUS_CANCELLED)
        has_its_end = any(one.status in (*WENT_WRONG, RunStatus.RUN_STATUS_RUNNING) for one in recorded)
        is_completed = recorded and run.status == RunStatus.RUN_STATUS_COMPLETED
        if not (is_from_outside or has_its_end or is_completed or _BEFORE_ANY_BLOCK.match(run.error)):
            return "The record does not have the block in which the run ended"
        return ""

    def _matter(self, blocks: list[Block]) -> bool:
        return any(writes.can_change_things(block) and not self._is_safe(block) for block in blocks)

    def _is_safe(self, block: Block) -> bool:
        safe = self.plan.safe_blocks
        return block.label in safe or block.label in map(self.names.label, safe)

    # The browser

    @cached_property
    def _ended_by(self) -> BlockRun | None:
        return failed_block(self.run)

    def _suspects(self, block: Block, recorded: BlockRun, source: CodeBlock) -> Iterator[Suspect]:
        run, has_failed = self.run, recorded.status in (RunStatus.RUN_STATUS_FAILED, RunStatus.RUN_STATUS_TERMINATED)
        # A file_download renders its storage's fields after it has acted.
        if has_failed and block.type != "file_download" and writes.NEVER_BEGAN.match(recorded.failure_reason):
            return
        # A run keeps the last actions of the block that ended it. Only from Skyvern does an empty list mean none.
        is_listed = bool(run.page.actions or (run.page.url and run.engine_workflow_id))
        has_actions = has_failed and is_listed and recorded == self._ended_by
        if block.type != "code":
            is_only_try = not (as_integer(block.data.get("max_retries")) or run.with_scripts or block.type == "task_v2")
            has_acted = len(run.page.actions) >= MAX_ACTIONS or any(
                action.action_type not in READING for action in run.page.actions
            )
            if not (has_actions and is_only_try and not has_acted):
                yield Suspect(run.run_id, block.label)
            return
        settings = self.ran.workflow_or_empty.outermost
        if (code := read_code(source.code)) is None:
            yield Suspect(run.run_id, block.label, source, what="ran code whose templates hide what it does")
        elif block.text("prompt") and settings.flag("enable_self_healing"):
            yield Suspect(run.run_id, block.label, source, what="ran code that Skyvern's model may have finished")
        else:
            line = _LINE.fullmatch(run.page.actions[-1].reasoning) if has_actions and run.page.actions else None
            reached = code.reached(recorded.failure_reason, int(line[1]) if line else 0) if has_failed else code.acts
            for index, act in enumerate(code.acts):
                if act.may_submit and act in reached:
                    call = json.dumps(self._show(str(act)), ensure_ascii=False)
                    what = f"may have run {call} (line {act.node.lineno})"
                    yield Suspect(run.run_id, block.label, source, index, what)

    # Other writes

    def _next_writes(self, inputs: dict[str, object]) -> list[NextWrite]:
        workflow = self.plan.text.workflow_or_empty
        if self.plan.text.errors_except_form:
            return writes.possible_writes(workflow.blocks)
        try:
            given = {one.key: cast(one, inputs.get(one.key)) for one in workflow.parameters if one.type == "workflow"}
        except ValueError:
            return writes.possible_writes(workflow.blocks)
        seconds = max(self.replayer.seconds_left, 0)
        return writes.next_writes(workflow, given, run_code=self.plan.run_code, seconds=seconds)

    def _repeat_of(self, block: Block, own: list[Write], ahead: list[NextWrite]) -> str | None:
        """Say how a new run repeats a block's writes, or return None if it does not."""
        targets, old = {write.target for write in own}, self.ran.workflow_or_empty.by_label
        if not self.plan.text.workflow_or_empty.blocks:
            return "The published version cannot be read, so a new run may do that again."
        for one in ahead:
            is_same_block = self.names.label(one.block.label) == block.label
            if is_same_block or any(map(one.target.may_be, targets)):
                where = "" if one.block.label == block.label else f", in {quote(one.block.label)}"
                return f"A new run {'would' if one.is_certain else 'may'} do that again{where}."
        for one in ahead:
            before = old.get(self.names.label(one.block.label))
            is_new = before is None or writes.behaviour(before) != writes.behaviour(one.block)
            if is_new and one.block.label not in self.plan.safe_blocks:
                return f"A new run may do that again in {quote(one.block.label)}, which is new or has changed."
        return None

    def _add_effect(self, block: Block, own: list[Write], repeat: str | None) -> None:
        rerun, unsure = self.findings.rerun, sum(not write.is_certain for write in own)
        others = len({write.target for write in own}) - 1
        what = self._show(str(own[0].target)) + (f" and {others:,} more like it" if others else "")
        earlier = "" if self.run.run_id == rerun.run_id else self.run.run_id
        rerun.effects.append(
            RunEffect(
                block_label=block.label,
                description=what + self._items(own),
                count=len(own),
                uncertain=bool(unsure),
                repeated=repeat is not None,
                run_id=earlier,
            )
        )
        if repeat:
            sent = "may have sent" if unsure == len(own) else "sent"
            times = self._items(own) or (f", {plural(len(own), 'time')}" if len(own) > 1 else "")
            doubt = f" It is not known whether {unsure:,} of them took effect." if 0 < unsure < len(own) else ""
            rerun.holds.add(
                reason=RerunHoldReason.RERUN_HOLD_REASON_REPEATS_WRITE,
                block_label=block.label,
                description=f"In {subject(rerun, self.run.run_id)}, {block} {sent} {what}{times}.{doubt} {repeat}",
            )

    def _items(self, own: list[Write]) -> str:
        """Say for which items of a loop these writes were made, as in ", for 3 of 10 items (1 to 3: 17, 18, 19)"."""
        steps: list[Step] = [write.step for write in own if write.step and len(write.step.passes) == 1]
        if len(steps) < len(own) or not (items := steps[0].loop and steps[0].loop.loop_values):
            return ""
        numbers = [step.passes[0] + 1 for step in steps]
        runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
        ranges = ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)
        sent = [items[n - 1] for n in numbers]
        values = self.redactor.show_data(json.dumps(sent if sent[1:] else sent[0], default=str), PHRASE_CHARS)
        if not sent[1:]:
            return f", for item {ranges} of {len(items):,} ({escaped(values)})"
        return f", for {len(steps):,} of {plural(len(items), 'item')} (number {self._show(ranges)}: {escaped(values)})"

    def _show(self, text: str) -> str:
        return escaped(self.redactor.show(text, PHRASE_CHARS))
