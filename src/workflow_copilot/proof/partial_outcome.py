"""Reads what a test run shows, given the writes that it held back and where it had to stop. This runs in workers.

Skyvern never rendered the held-back blocks. So the draft is simulated on the test's own results, which shows what each
of them would have sent, or that it would have failed.
"""

import json
from collections import Counter
from dataclasses import dataclass

from workflow_copilot.proof.replay.record import Execution, parameters_of, run_variables
from workflow_copilot.proof.replay.request_keys import effective_fields
from workflow_copilot.proof.replay.responses import BaselineWorld
from workflow_copilot.runs.record import WENT_WRONG
from workflow_copilot.runs.redaction import RunRedactor, results_of, secrets_of, without_secrets
from workflow_copilot.skyvern.partial_tests import STAND_IN_TYPE, Plan, Stop
from workflow_copilot.text import plural
from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.v1.proposal_pb2 import PartialTest
from workflow_copilot.workflow.compare.destinations import Destinations
from workflow_copilot.workflow.model.analysis import Analysis
from workflow_copilot.workflow.model.blocks import BROWSER_TYPES
from workflow_copilot.workflow.model.blocks.effects import uses_browser
from workflow_copilot.workflow.secrets.redact import Redactor
from workflow_copilot.workflow.simulation.dry_run import SECONDS
from workflow_copilot.workflow.simulation.simulator import simulate
from workflow_copilot.workflow.simulation.steps import Step
from workflow_copilot.workflow.simulation.unknown import to_json
from workflow_copilot.workflow.simulation.world import Question, Reply, Result, Status
from workflow_copilot.workflow.text import WorkflowText, redactor_for
from workflow_copilot.workflow.wording import either, quote

COMPLETED, SKIPPED = RunStatus.RUN_STATUS_COMPLETED, RunStatus.RUN_STATUS_SKIPPED
STOPPED = RunStatus.RUN_STATUS_CANCELLED
MAX_SAMPLES = 3
MAX_SAMPLED_BLOCKS = 20
SAMPLE_CHARS = 1500


@dataclass
class Outcome:
    """What a test shows. It passed unless it has one of `went_wrong`, `would_fail` and `why_no_result`."""

    partial: PartialTest | None
    """What the test left out, or None if it came to nothing that it had to."""
    went_wrong: bool = False
    """The run itself did not complete."""
    would_fail: tuple[str, str] | None = None
    """Why a held-back block would have ended a real run, and its label."""
    why_no_result: str = ""


def mark_left_out(run: Run, plan: Plan) -> None:
    """Make a run's record speak of the draft: a stand-in was skipped, and a run that came to a stop was cancelled."""
    for block in run.blocks:
        if block.label in plan.stand_ins and block.block_type == STAND_IN_TYPE:
            block.block_type, block.status = plan.stand_ins[block.label], SKIPPED
            block.output = block.loop_values_json = ""
    if stop := next((block for block in run.blocks if block.label in plan.stops), None):
        run.status, run.error = STOPPED, _stop_in_words(plan.stops[stop.label])
        run.ClearField("page")
        run.page_html = ""
        around = stop.label
        for block in reversed(run.blocks):
            if block.label == around:
                if block.status in WENT_WRONG:
                    block.status, block.output, block.failure_reason = STOPPED, "", ""
                around = block.parent_label


def read_outcome(run: Run, base: WorkflowText, draft: WorkflowText, plan: Plan) -> Outcome:
    """Judge a test of `draft`, once `mark_left_out` has seen its run. The secrets of `base` are masked too."""
    stop = next((plan.stops[block.label] for block in run.blocks if block.label in plan.stops), None)
    went_wrong = run.status != COMPLETED and not stop
    labels = dict.fromkeys(block.label for block in run.blocks)
    left_out = {block.label for block in run.blocks if block.status == SKIPPED} & plan.stand_ins.keys()
    left_out |= labels.keys() & ((plan.held | plan.one_pass) - plan.stand_ins.keys())
    missed = plan.reach.stop_after not in ("", *labels) and not went_wrong and not (stop and stop.needs)
    why_no_result = f"The run took a way that does not lead to {quote(plan.reach.stop_after)}." if missed else ""
    if not (stop or left_out):
        return Outcome(None, went_wrong, why_no_result=why_no_result)

    held = Counter(block.label for block in run.blocks if block.label in plan.held & left_out)
    completed = {block.label for block in run.blocks if block.status == COMPLETED} - left_out
    partial = PartialTest(
        ran_block_labels=[label for label in labels if label in completed and label in draft.workflow.by_label],
        skipped_block_labels=[label for label in labels if label in left_out - plan.held - plan.one_pass],
        stopped_after_block_label=stop.after if stop else "",
        stopped_before_block_label=stop.before if stop else "",
    )
    failed = dict.fromkeys(block.label for block in run.blocks if block.status in WENT_WRONG and not went_wrong)
    sentences = {
        f"It held back {plural(held.total(), 'write')}, of {either(held, word='and')}.": held,
        f"It skipped {either(partial.skipped_block_labels, word='and')}.": partial.skipped_block_labels,
        f"It did not repeat {either(sorted(plan.one_pass & left_out))}.": plan.one_pass & left_out,
        f"It went on past a failure of {either(failed, word='and')}.": failed,
        _stop_in_words(stop) if stop else "": stop,
    }
    partial.message = " ".join(sentence for sentence, applies in sentences.items() if applies)
    outcome = Outcome(partial, went_wrong, why_no_result=why_no_result)
    if held:
        outcome.would_fail = _add_held_writes(partial, held, run, base, draft, plan)
        if went_wrong and not outcome.would_fail and (label := _write_missed_later(run, draft.workflow, set(held))):
            outcome.why_no_result = f"The run failed, but perhaps only since {quote(label)} was held back."
    return outcome


def _stop_in_words(stop: Stop) -> str:
    if stop.after:
        return f"It stopped after {quote(stop.after)}{', since no person was asked to approve' * bool(stop.needs)}."
    why = f", which needs the answer of {quote(stop.needs)}" if stop.needs else ""
    return f"It stopped before {quote(stop.before)}{why}."


def _add_held_writes(
    partial: PartialTest, held: Counter[str], run: Run, base: WorkflowText, draft: WorkflowText, plan: Plan
) -> tuple[str, str] | None:
    """Add what each held-back block would have sent. If one would have ended the run, return why, and its label."""
    secrets = secrets_of(run, results_of(run)).union(redactor_for([base, draft]).values)
    redactor = RunRedactor(Run(), Redactor(secrets))
    steps, failed = _follow(run, draft.workflow, plan)
    # A template could respell a secret so that redaction misses it. So what is shown is made without them.
    shown, shown_failed = (
        _follow(without_secrets(run, secrets), draft.masked.workflow, plan) if secrets else (steps, failed)
    )
    for label, count in held.items():
        samples = partial.held_writes.add(block_label=label, count=count).samples
        own = [step for step in shown if step.label == label] if len(partial.held_writes) <= MAX_SAMPLED_BLOCKS else []
        for step in own[:MAX_SAMPLES]:
            fields = effective_fields(step.fields or {}, draft.workflow.by_label[label].shape, ["parameter_keys"])
            sample = fields if step.status is Status.COMPLETED else {"would_fail": step.problem}
            samples.append(redactor.show(to_json(redactor.data(json.loads(to_json(sample)))), SAMPLE_CHARS))
    if not failed:
        return None
    problem = shown_failed.problem if shown_failed else "the reason depends on a secret"
    return redactor.show(f"The test held back {failed}, which would have failed: {problem}", 1000), failed.label


def _follow(run: Run, workflow: Analysis, plan: Plan) -> tuple[list[Step], Step | None]:
    """Simulate the draft as far as it goes the test's way. Returns its steps, and a held-back one that ends the run."""
    executions = [Execution(block, run.shortened) for block in run.blocks if block.label in workflow.by_label]
    world, values = _TestWorld(workflow, executions, plan), run_variables(run) | parameters_of(run, workflow)
    simulation = simulate(workflow, world, values, run_code=False, optimistic=True, retries=False, seconds=SECONDS / 3)
    steps = []
    for step, execution in zip(simulation.steps[: simulation.certain_steps], executions, strict=False):
        if step.label != execution.label:
            break
        steps.append(step)
    end = simulation.ended_at
    return steps, end if end in steps and end.label in plan.held & plan.stand_ins.keys() and not end.unknown else None


@dataclass
class _TestWorld(BaselineWorld):
    """Gives each block the result that it had in the test. One that had a stand-in succeeds, with unknown data."""

    plan: Plan

    def answer(self, question: Question) -> Reply:
        block = question.block
        if block.label in self.plan.one_pass:
            return Result({"passes": self._passes(block, question.number)})
        if block.label in self.plan.stand_ins:
            return Result({"passes": 0, "loop_values": []}) if block.body else None
        return super().answer(question)


def _write_missed_later(run: Run, workflow: Analysis, held: set[str]) -> str:
    """Find a held-back write that a later block may have looked for, as it went to the same host. Returns its label."""
    destinations = Destinations(workflow)
    browsed = {host for block in workflow.of_type(*BROWSER_TYPES) for host in destinations.of(block)}
    hosts = {block.label: browsed if uses_browser(block) else destinations.of(block) for block in workflow.blocks}
    written: dict[str, str] = {}
    trigger = ""  # What another workflow does is not known, so any block with a host may have looked for it.
    for block in run.blocks:
        if block.label in held:
            written |= dict.fromkeys(destinations.of(workflow.by_label[block.label]), block.label)
            trigger = block.label if block.block_type == "workflow_trigger" else trigger
        elif block.status != SKIPPED:
            for host in sorted(hosts.get(block.label, ())):
                if label := written.get(host) or trigger:
                    return label
    return ""
