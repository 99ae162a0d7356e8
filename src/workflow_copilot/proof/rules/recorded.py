"""Checks rules on the outputs that a real run recorded. It evaluates users' expressions, so call it in a worker.

Nothing is simulated, so it works where replay cannot. The workflow's text only says how the blocks nest.
"""

from workflow_copilot.proof.replay.record import FAILURE_FLAGS, TRUNCATED, Execution, parameters_of, run_variables
from workflow_copilot.proof.rules.parsed import rules_for
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.text import clip
from workflow_copilot.v1.activity_pb2 import Anomaly, AnomalyKind, BlockRun, Run, RunStatus
from workflow_copilot.workflow.model.analysis import Analysis
from workflow_copilot.workflow.model.parts import Block
from workflow_copilot.workflow.simulation.cases.rule_checks import RuleCheck, check_rules
from workflow_copilot.workflow.simulation.cases.rules import MAX_NAME_CHARS, Rule
from workflow_copilot.workflow.simulation.steps import Outcome, Simulation, Step
from workflow_copilot.workflow.simulation.unknown import Unknown
from workflow_copilot.workflow.text import WorkflowText, redactor_for

SENTENCE_CHARS = 600

_COMPLETED = RunStatus.RUN_STATUS_COMPLETED


def broken_rules(
    run: Run, rules: tuple[Rule, ...], written_for: WorkflowText, texts: list[WorkflowText]
) -> list[Anomaly]:
    """Find the rules that a completed run breaks, in their own order.

    `texts` has the text that ran or, if that is not known, those that it may be like.
    """
    if not (broken := [check for check in _checks(run, rules, written_for, texts) if check.is_broken]):
        return []
    redactor = RunRedactor.of_whole_run(run, redactor_for([written_for, *texts]))
    return [_anomaly(check, redactor) for check in broken]


def surely_kept(run: Run, rules: tuple[Rule, ...], written_for: WorkflowText, texts: list[WorkflowText]) -> bool:
    """Tell whether a run came to some rule, and each that it came to holds. One that is undecided does not."""
    checks = _checks(run, rules, written_for, texts)
    return bool(checks) and all(check.holds for check in checks)


def _checks(run: Run, rules: tuple[Rule, ...], written_for: WorkflowText, texts: list[WorkflowText]) -> list[RuleCheck]:
    labels = {block.label for block in run.blocks}
    text = max(texts, key=lambda one: len(labels & one.workflow_or_empty.by_label.keys()))
    workflow, rules = text.workflow_or_empty, rules_for(rules, written_for, text)
    return list(check_rules(rules, workflow, _variables(run, workflow), _record(run, workflow)).values())


def _anomaly(check: RuleCheck, redactor: RunRedactor) -> Anomaly:
    return Anomaly(
        kind=AnomalyKind.ANOMALY_KIND_BROKEN_RULE,
        block_label=clip(check.step.label, MAX_NAME_CHARS) if check.step else "",
        description=redactor.show(f"T{str(check)[1:]}.", SENTENCE_CHARS),
        rule=redactor.show(check.rule.name, MAX_NAME_CHARS),
    )


def _variables(run: Run, workflow: Analysis) -> dict[str, object]:
    """List what the run began with. A block that may have been cut from its record has an unknown output."""
    lost = Unknown(TRUNCATED, may_be_missing=True)
    names = [*workflow.by_label, *(f"{label}_output" for label in workflow.by_label), "workflow_run_outputs"]
    return dict.fromkeys(names if run.shortened else (), lost) | run_variables(run) | parameters_of(run, workflow)


def _record(run: Run, workflow: Analysis) -> Simulation:
    """Write a run's record as the steps of a simulation."""
    steps: list[Step] = []
    loops: dict[str, _Loop] = {}
    for recorded in run.blocks:
        block = workflow.by_label.get(recorded.label)
        if not block or recorded.status == RunStatus.RUN_STATUS_SKIPPED:
            continue
        execution = Execution(_with_status(recorded, block), run.shortened)
        step = Step(block.label, block.type, 0, (), output=execution.output, status=execution.status)
        if block.loops:
            around = block.loops[0]
            # With no record of the loop itself, the step's item is unknown.
            loop = loops.get(around.label) or _Loop(Step(around.label, around.type, 0, (), unknown=TRUNCATED))
            step.loop, step.passes = loop.step, loop.passes_of(step)
        if block.body:
            step.loop_values = items if isinstance(items := execution.loop_values, list) else None
            loops[block.label] = _Loop(step)
        steps.append(step)
    _unwrap_texts(steps)
    return Simulation(Outcome.COMPLETED, "", steps, certain_steps=len(steps))


def _unwrap_texts(steps: list[Step]) -> None:
    """Restore text outputs. Skyvern's timeline has each as {"value": text}, and only a block's last is restored yet."""
    last = {step.label: step.output for step in steps}
    for step in steps:
        if isinstance(last[step.label], str) and isinstance(step.output, dict) and step.output.keys() == {"value"}:
            step.output = step.output["value"]


def _with_status(recorded: BlockRun, block: Block) -> BlockRun:
    """Give a status to a block from a record with no timeline. The run went on, so one that may not fail completed."""
    may_fail = any(one.flag(flag) for one in (block, *block.loops) for flag in FAILURE_FLAGS)
    return recorded if recorded.status or may_fail else BlockRun(output=recorded.output, status=_COMPLETED)


class _Loop:
    """Counts the passes of one execution of a loop. Each begins with the same block."""

    def __init__(self, step: Step) -> None:
        self.step, self._first_label, self._index = step, "", -1

    def passes_of(self, inner: Step) -> tuple[int, ...]:
        self._first_label = self._first_label or inner.label
        self._index += inner.label == self._first_label
        return (*self.step.passes, self._index)
