"""Decides the verdict on a text for one stored run, claiming no more than the run's record supports.

The worst certain effect decides: first that the run would no longer complete, and then that it would do less, which
means to skip a write or ignore a failure. Only when neither is certain does an uncertain step make the verdict UNKNOWN.
Throughout, `baseline` and `then` are the simulation of the text that ran, and `now` is that of the new text. The
sentences made here may quote the run's secrets, which `judging` keeps out of the report.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from workflow_copilot.proof.replay.divergence import (
    Divergence,
    first_divergence,
    over_the_time_limit,
    retries_otherwise,
    setting_assumptions,
    setting_divergence,
    untried_settings,
)
from workflow_copilot.proof.replay.request_keys import canonical_json
from workflow_copilot.proof.replay.trials import Baseline, Replayer, Trial
from workflow_copilot.proof.report import BROKEN, CHANGED, FIXED, SAME, UNKNOWN
from workflow_copilot.text import plural
from workflow_copilot.v1.replay_pb2 import PageReplay, ReplayVerdict
from workflow_copilot.workflow.format.schema import LOOP_TYPES
from workflow_copilot.workflow.model.blocks import BROWSER_TYPES
from workflow_copilot.workflow.model.fallbacks import fallbacks
from workflow_copilot.workflow.simulation.steps import Outcome, Step
from workflow_copilot.workflow.simulation.world import Status
from workflow_copilot.workflow.text import WorkflowText
from workflow_copilot.workflow.wording import either, quote

_NAMED = 3


@dataclass
class Claim:
    """A verdict on one run, with the simulation and the reasons behind it. Its sentences are not yet redacted."""

    verdict: ReplayVerdict.ValueType
    trial: Trial
    reason: str = ""
    step: Step | None = None
    """The step at which the run would end, do less or become unknown."""
    losses: Counter[str] = field(default_factory=Counter)
    """For each block's old label, how many failures the run would now ignore and how many writes it would skip."""
    divergence: Divergence | None = None
    assumptions: list[str] = field(default_factory=list)
    pages: PageReplay | None = None
    """What changed code did on the run's recorded pages, if it was run on them."""

    @property
    def differs_on_pages(self) -> bool:
        return self.pages is not None and self.pages.differs


class Judge(Replayer):
    """A replayer that also decides verdicts. `proof.pages` has one that uses a run's recorded pages."""

    def claim(self, baseline: Baseline, text: WorkflowText) -> Claim:
        """Replay a stored run on `text`, compare that with the real run, and decide. Raises CannotReplay."""
        now = self.trial(baseline, text)
        if now is baseline.trial:
            return Claim(SAME, now, step=now.simulation.ended_at)
        claim = self._decide(baseline, text, now)
        claim.assumptions = [*_assumptions(baseline, claim), *claim.assumptions]
        return claim

    def _decide(self, baseline: Baseline, text: WorkflowText, now: Trial) -> Claim:
        return decide(self, baseline, text, now, first_divergence(baseline.trial, now))


def decide(
    replayer: Replayer, baseline: Baseline, text: WorkflowText, now: Trial, divergence: Divergence | None
) -> Claim:
    """Decide the verdict on the trial of `text`, given where its steps first differ from the run's."""
    untried = untried_settings(baseline.trial.workflow, now.workflow)
    if sentence := not divergence and setting_divergence(baseline.trial, now):
        divergence = Divergence(sentence)

    if baseline.trial.simulation.outcome is Outcome.COMPLETED:
        cautious = (
            replayer.trial(baseline, text, cautious=True) if now.responses and now.responses.has_reshaped else now
        )
        claim = (
            _broken(baseline, now, cautious)
            or _does_less(baseline, cautious)
            or _unknown(now, untried)
            or _unsure_failure(now)
        )
    elif baseline.trial.simulation.outcome is Outcome.CANCELLED:
        claim = _unknown(now, untried)  # A person rejected the run, so there is nothing to fix.
    else:
        claim = _failure_now_ignored(baseline, now) or _unknown(now, untried) or _fixed_or_not(baseline, now)
    if claim is None:
        claim = Claim(CHANGED, now, now.simulation.message) if divergence else Claim(SAME, now)
        claim.step = now.simulation.ended_at
    claim.divergence = divergence
    return claim


def _unknown(now: Trial, untried: list[str]) -> Claim | None:
    """Return the verdict UNKNOWN if the simulation hit a limit or an uncertain step, or `untried` names any setting."""
    if now.simulation.limit:
        return Claim(UNKNOWN, now, now.simulation.message, now.steps[-1])
    for step, reason in now.doubts():
        return Claim(UNKNOWN, now, f"It cannot be told from {step} on: {reason}.", step)
    if untried:
        return Claim(UNKNOWN, now, f"The record cannot show what the change to {either(untried, word='and')} does.")
    return None


# A run that completed


def _broken(baseline: Baseline, now: Trial, cautious: Trial) -> Claim | None:
    """Return the verdict BROKEN if a run that completed would certainly no longer complete.

    `cautious` is a second simulation of the new text, in which a block whose result may now have other fields (because
    its URL, schema or prompt changed) gets unknown data.
    """
    if now.simulation.outcome is Outcome.FAILED and not now.steps:
        return Claim(BROKEN, now, now.simulation.message)
    for trial in (now, cautious):
        failed = trial.simulation.ended_at
        if (
            failed
            and _is_certain_failure(failed, trial)
            and (trial is cautious or _does_not_depend_on_fields(failed, now, cautious))
        ):
            return Claim(BROKEN, trial, f"It ends at {failed}: {failed.problem}.", failed)
    if reason := over_the_time_limit(baseline, now):
        return Claim(BROKEN, now, reason)
    return None


def _is_certain_failure(failed: Step, trial: Trial) -> bool:
    """Whether a simulated failure is real, and not due to a guessed response or a loop that may have no items."""
    loop = failed.loop
    while loop:
        if loop.unknown:  # It may have no pass at all.
            return False
        loop = loop.loop
    return not (trial.responses and trial.steps.index(failed) in trial.responses.guessed_failures)


def _does_not_depend_on_fields(failed: Step, now: Trial, cautious: Trial) -> bool:
    """Whether a failure is not merely caused by reusing recorded data that lacks the fields a changed block returns."""
    again = cautious.simulation.ended_at
    return now.steps.index(failed) in now.keys or (again is not None and again.label == failed.label)


def _unsure_failure(now: Trial) -> Claim | None:
    if failed := now.simulation.ended_at:
        return Claim(UNKNOWN, now, f"Whether {failed} fails depends on fields that the recorded results lack.", failed)
    return None


def _does_less(baseline: Baseline, now: Trial) -> Claim | None:
    """Return the verdict CHANGED if a run that completed would now ignore a failure or skip a write."""
    if now.simulation.ended_at or now.simulation.limit:
        return None
    failures = _new_failures(baseline.trial, now) + _failures_without_fallback(baseline.trial, now)
    writes = _lost_writes(baseline.trial, now)
    if failures:
        step = next(
            step
            for step in now.steps
            if step.has_problem and not step.cause and now.old_names.label(step.label) in failures
        )
        return Claim(CHANGED, now, f"It would pass over a failure of {step}: {step.problem}.", step, failures + writes)
    if writes:
        label, count = writes.most_common(1)[0]
        reason = f"It would leave out {plural(count, 'execution')} of {quote(label)}, which is still in the workflow."
        return Claim(CHANGED, now, reason, losses=writes)
    return None


def _new_failures(then: Trial, now: Trial) -> Counter[str]:
    """Count, for each block's old label, how many more failures the new text has than the real run had."""
    before, after = (
        Counter(trial.old_names.label(step.label) for step in trial.steps if step.has_problem and not step.cause)
        for trial in (then, now)
    )
    return after - before


def _failures_without_fallback(then: Trial, now: Trial) -> Counter[str]:
    """Count, for each block's old label, the failures of code that a fallback made up for, and no longer would."""
    failed = [step for step in now.steps if step.block_type == "code" and step.has_problem]
    if not failed:
        return Counter()
    had, has = (
        {trial.old_names.label(code.label) for code in fallbacks(trial.workflow).values()} for trial in (then, now)
    )
    return Counter(label for step in failed if (label := now.old_names.label(step.label)) in had - has)


def _lost_writes(then: Trial, now: Trial) -> Counter[str]:
    """Count, for each block's old label, the real run's writes that the new text skips although it keeps the block."""
    if any(step.unknown and step.block_type in (*LOOP_TYPES, "conditional") for step in now.steps):
        return Counter()
    before, after = ([key for key in trial.keys.values() if key.acts] for trial in (then, now))
    if now.responses and now.responses.has_new_page_code:
        # New code may do the work of the run's browser steps, and only their pages can show whether it does.
        before = [key for key in before if key.block.type not in BROWSER_TYPES]
    # A write is not lost if its block now makes another in its place, or if another block makes the same one.
    lost = Counter(key.block.label for key in before) - Counter(now.old_names.label(a.block.label) for a in after)
    gone = Counter(key.exact for key in before) - Counter(key.exact for key in after)
    labels = {key.block.label for key in before if key.exact in gone}
    labels &= {now.old_names.label(label) for label in now.workflow.by_label}
    return Counter({label: count for label, count in lost.items() if label in labels})


# A run that did not complete


def _steps_of_failed_block(baseline: Baseline, now: Trial) -> list[Step]:
    """List the new text's executions of the block at which the real run failed."""
    failed = baseline.trial.simulation.ended_at
    return [step for step in now.steps if failed and now.old_names.label(step.label) == failed.label]


def _failure_now_ignored(baseline: Baseline, now: Trial) -> Claim | None:
    """Return the verdict CHANGED if the block that ended the run still fails, but the run now goes on past it."""
    failed = next((step for step in _steps_of_failed_block(baseline, now) if step.status is not Status.COMPLETED), None)
    if failed is None or now.simulation.ended_at is not None:
        return None
    for step, _ in now.doubts():
        may_be_a_fallback = now.old_names.label(step.label) not in baseline.trial.workflow.by_label
        if may_be_a_fallback or now.steps.index(step) <= now.steps.index(failed):
            return None
    return Claim(CHANGED, now, f"It is not fixed: {failed.name} still fails, and that is now passed over.", failed)


def _fixed_or_not(baseline: Baseline, now: Trial) -> Claim | None:
    """Decide the verdict on a failed run whose new simulation has no uncertain step. Returns None if it still fails."""
    failed, again = baseline.trial.simulation.ended_at, _steps_of_failed_block(baseline, now)
    if now.simulation.outcome is not Outcome.COMPLETED or failed is None:
        if retries_otherwise(baseline.trial, now):
            reason = "It would not complete at first, and the run cannot tell what the new retry_policy makes of it."
            return Claim(UNKNOWN, now, reason, now.simulation.ended_at)
        return None
    if not again or _skips_the_item(failed, again):
        return Claim(CHANGED, now, f"It is not fixed: {failed.name}, which failed, is now removed or skipped.")
    if baseline.trial.steps.index(failed) in baseline.trial.keys:
        return Claim(UNKNOWN, now, f"Only a test run can show whether {again[0]} would now succeed.", again[0])
    if _ignores_the_data(failed, again, now):
        reason = f"It is not fixed: {failed.name} now passes over the run's data as if there were none."
        return Claim(CHANGED, now, reason, again[0])
    if reason := over_the_time_limit(baseline, now):
        return Claim(CHANGED, now, reason)
    return Claim(CHANGED if _new_failures(baseline.trial, now) else FIXED, now, now.simulation.message)


def _skips_the_item(failed: Step, again: list[Step]) -> bool:
    """Whether the block that failed in a loop now runs for other items of the list, but not the one it failed on."""
    if not (failed.loop and (items := failed.loop.loop_values)):
        return False
    reached = {
        canonical_json(step.loop.loop_values[step.passes[-1]]) for step in again if step.loop and step.loop.loop_values
    }
    return canonical_json(items[failed.passes[-1]]) not in reached and not reached.isdisjoint(
        map(canonical_json, items)
    )


def _ignores_the_data(failed: Step, again: list[Step], now: Trial) -> bool:
    """Whether a loop that failed to find its list now gets an empty one, although an earlier output has list items."""
    if failed.status is not Status.FAILED or any(step.loop_values != [] for step in again):
        return False
    earlier = now.steps[: now.steps.index(again[0])]
    return any(_holds_a_list(step.output) for step in earlier if step.block_type not in (*LOOP_TYPES, "conditional"))


def _holds_a_list(value: Any) -> bool:
    return (
        any(map(_holds_a_list, value.values())) if isinstance(value, dict) else isinstance(value, list) and bool(value)
    )


def _assumptions(baseline: Baseline, claim: Claim) -> list[str]:
    """Write a sentence for each assumption behind a verdict. One that a single step decides rests on none after it."""
    trial = claim.trial
    steps, untried = trial.steps, untried_settings(baseline.trial.workflow, trial.workflow)
    if (claim.verdict == UNKNOWN or claim.differs_on_pages) and claim.step:
        steps = steps[: steps.index(claim.step)]
    labels: dict[str, dict[str, None]] = {}
    for step in steps:
        if what := step.assumed or (step.unknown and "the run gets past it"):
            labels.setdefault(what, {})[step.label] = None
    sentences = [f"For {either(found, _NAMED, 'and')}, it is assumed that {what}." for what, found in labels.items()]
    if untried and claim.verdict != UNKNOWN:
        sentences.append(f"It is assumed that the change to {either(untried, word='and')} alters no answer.")
    return [*sentences, *setting_assumptions(baseline, trial)]
