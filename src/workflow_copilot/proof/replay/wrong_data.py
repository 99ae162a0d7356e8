"""Amends the verdict on a run that completed with wrong data. Such a run is no standard, so no change can harm it."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from workflow_copilot.proof.replay.claims import Claim
from workflow_copilot.proof.replay.trials import Baseline, Trial
from workflow_copilot.proof.report import BROKEN, CHANGED, FIXED, SAME, UNKNOWN
from workflow_copilot.resources import Resources
from workflow_copilot.runs import anomalies
from workflow_copilot.store import outcomes, runs
from workflow_copilot.v1.activity_pb2 import BlockRun, Run, RunStatus
from workflow_copilot.v1.replay_pb2 import RunReplay
from workflow_copilot.workers.pool import CapExceeded, WorkerDied
from workflow_copilot.workflow.simulation.steps import Outcome, Step
from workflow_copilot.workflow.simulation.unknown import leaves, to_json, unknowns_in
from workflow_copilot.workflow.simulation.world import NO_OUTPUT, Status
from workflow_copilot.workflow.text import WorkflowText

GOOD_RUNS = 100
GOOD_RUNS_BYTES = 8 << 20


def amend(replay: RunReplay, baseline: Baseline, text: WorkflowText, claim: Claim, usual: bytes) -> None:
    """Say in `replay` what becomes of the wrong data. `usual` is what good runs look like, as the detector has it."""
    replay.does_less = replay.already_broken = False
    if replay.HasField("pages"):
        replay.pages.differs = False
    # SAME is about what the run sends and returns, and the wrong value may be neither.
    if replay.verdict == SAME and _odd_outputs(baseline.run, baseline.trial) == _odd_outputs(baseline.run, claim.trial):
        replay.reason = "Its data would still be wrong."
    elif replay.verdict == BROKEN:
        replay.verdict, replay.reason = CHANGED, f"It would now stop, and not complete with wrong data. {replay.reason}"
    elif replay.verdict != UNKNOWN and all(anomaly.rule for anomaly in baseline.run.anomalies):
        replay.verdict = CHANGED  # Whether it is fixed is for its rules to say.
    elif replay.verdict != UNKNOWN:
        why_not = _why_not_fixed(baseline, text, claim, usual)
        replay.verdict = CHANGED if why_not else FIXED
        found = f"Its data was wrong, and {why_not or 'would now be like that of good runs'}."
        replay.reason = f"{replay.reason} {found}".strip()


async def usual_data(resources: Resources, organization: str, workflow_id: str) -> bytes:
    """Learn what the data of the workflow's latest good runs looks like."""
    read = resources.database.read
    run_ids = await read(outcomes.latest_run_ids, workflow_id, GOOD_RUNS, only_good=True)
    found = await read(runs.read_for_replay, organization, run_ids, GOOD_RUNS_BYTES)
    with suppress(CapExceeded, WorkerDied):  # Then no run is FIXED.
        return await resources.workers.run(_learn, [run.body for run in reversed(found) if run])
    return b""


def _learn(bodies: Sequence[bytes]) -> bytes:
    good_runs = anomalies.Baseline()
    for body in bodies:
        good_runs.learn(anomalies.profile_of(Run.FromString(body)))
    return good_runs.to_bytes()


def is_like_good_runs(usual: bytes, wrong: Run, other: Run, labels: Collection[str]) -> bool:
    """Tell whether the data of the blocks with these labels stands out in the run `wrong`, and does not in `other`."""

    def stands_out(run: Run) -> bool:
        good_runs = anomalies.Baseline.from_bytes(usual)
        profile = anomalies.profile_of(run, run.fell_back_block_labels).renamed({label: label for label in labels})
        # An alarm takes strong evidence, but a doubt is enough to deny a proof.
        return bool(good_runs.observe(profile)) or good_runs.doubts

    # A baseline that has nothing to say of the wrong run would find any data usual.
    return stands_out(wrong) and not (other.fell_back_block_labels or stands_out(other))


def _odd_steps(run: Run, trial: Trial) -> list[Step]:
    """List a simulation's steps of the blocks whose data was wrong in the run."""
    labels = {anomaly.block_label for anomaly in run.anomalies}
    return [step for step in trial.steps if trial.old_names.label(step.label) in labels]


def _odd_outputs(run: Run, trial: Trial) -> list[tuple[str, str]]:
    return [leaf for step in _odd_steps(run, trial) if step.block_type == "code" for leaf in leaves(step.output)]


def _why_not_fixed(baseline: Baseline, text: WorkflowText, claim: Claim, usual: bytes) -> str:
    run, now = baseline.run, claim.trial
    steps = _odd_steps(run, now)
    if now.simulation.outcome is not Outcome.COMPLETED or any(now.doubts()):
        return "the record does not show what it would now be"
    if claim.losses or not steps:
        return "would now only be left out"
    old = {value for step in _odd_steps(run, baseline.trial) for _, value in leaves(step.output)}
    new = {value for step in steps for _, value in leaves(step.output)} - old
    if new and all(value in text.text and value not in baseline.text.text for value in new):
        return "would now be made of values that are written in the workflow"
    known = {now.old_names.label(step.label) for step in now.steps}
    known -= {now.old_names.label(step.label) for step in now.steps if list(unknowns_in(step.output))}
    if run.anomalies[0].block_label not in known or not is_like_good_runs(usual, run, _as_run(run, now), known):
        return "nothing shows that it would now be right"
    return ""


def _as_run(run: Run, trial: Trial) -> Run:
    """Write a simulation as the run that it stands for, with the labels of the version that ran."""
    found = Run(status=run.status, inputs_json=run.inputs_json)
    for step in trial.steps:
        block = BlockRun(
            label=trial.old_names.label(step.label),
            block_type=step.block_type,
            status=RunStatus.RUN_STATUS_COMPLETED if step.status is Status.COMPLETED else RunStatus.RUN_STATUS_FAILED,
            output="" if step.output is NO_OUTPUT else to_json(step.output),
            parent_label=trial.old_names.label(step.loop.label) if step.loop else "",
            loop_values_json="" if step.loop_values is None else to_json(step.loop_values),
        )
        found.blocks.append(block)
    return found
