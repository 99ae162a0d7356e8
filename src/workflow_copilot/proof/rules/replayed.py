"""Amends a replay's verdict on one run by what the text does to the `always` rules. Call it in a worker.

Its sentences quote none of the run's data, so they need no second replay without secrets.
"""

import contextlib
from dataclasses import dataclass

from workflow_copilot.proof.replay.claims import Claim, Judge
from workflow_copilot.proof.replay.record import CannotReplay, run_variables
from workflow_copilot.proof.replay.trials import Baseline, Trial
from workflow_copilot.proof.report import BROKEN, CHANGED, FIXED, UNKNOWN
from workflow_copilot.proof.rules.parsed import rules_for
from workflow_copilot.proof.rules.recorded import SENTENCE_CHARS
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.v1.replay_pb2 import RunReplay
from workflow_copilot.workflow.simulation.cases.rule_checks import RuleCheck, check_rules
from workflow_copilot.workflow.simulation.cases.rules import Rule
from workflow_copilot.workflow.simulation.steps import Outcome
from workflow_copilot.workflow.text import WorkflowText, redactor_for
from workflow_copilot.workflow.wording import quote

_Checks = dict[str, RuleCheck]


@dataclass
class RuleJudge:
    """Judges `text`, for which the rules are written, on one run. `base_text` is what it was made from, if known."""

    judge: Judge
    baseline: Baseline
    rules: tuple[Rule, ...]
    text: WorkflowText
    base_text: WorkflowText | None
    offered: frozenset[str]
    """The rules that come with the change. They prove no fix, or a change could set its own standard."""

    def amend(self, replay: RunReplay, claim: Claim) -> None:
        """Add the rules' outcome to `replay`. A rule that was broken before the change is not the change's harm."""
        if replay.verdict == BROKEN and not replay.already_broken:
            return
        then = self._check(self.baseline.text, self.baseline.trial)
        now = then if claim.trial is self.baseline.trial else self._check(self.text, claim.trial)
        is_sure = claim.trial.simulation.outcome is Outcome.COMPLETED and not any(claim.trial.doubts())
        broken, unchecked = _broken(now), then.keys() - now.keys() if is_sure and not replay.wrong_data else ()
        dropped = [rule for rule in self.rules if rule.name in unchecked and self._fits(rule)]
        before = self._under_base(then) if broken or dropped else then
        has_new_harm = (replay.does_less or replay.pages.differs) and not replay.already_broken
        if by_this_change := [name for name in broken if name not in _broken(before)]:
            broken.sort(key=lambda name: name not in by_this_change)
            self._breaks(replay, now[broken[0]], already=False)
        elif replay.verdict == BROKEN:
            return
        elif skipped := [rule for rule in dropped if rule.name in before]:
            self._skips(replay, skipped[0])
        elif (by_the_base := [name for name in broken if name not in _broken(then)]) and not has_new_harm:
            broken.sort(key=lambda name: name not in by_the_base)
            self._breaks(replay, now[broken[0]], already=True)
        elif broken and replay.wrong_data and replay.verdict == FIXED:
            replay.verdict, replay.reason = CHANGED, self._shown(f"It is not fixed: {now[broken[0]]}.")
        elif is_sure and replay.completed and replay.verdict != UNKNOWN and (fixed := self._fixed(then, now)):
            self._fixes(replay, fixed)
        replay.broken_rules.extend(map(self._shown, broken))

    def _fixed(self, then: _Checks, now: _Checks) -> list[str]:
        """Name the rules that the run broke, if they were all that was wrong with it and would now hold."""
        names = [name for name in _broken(then) if name not in self.offered]
        is_all = {anomaly.rule for anomaly in self.baseline.run.anomalies} <= set(map(self._shown, names))
        return names if is_all and not _broken(now) and all(name in now and now[name].holds for name in names) else []

    def _fits(self, rule: Rule) -> bool:
        """Tell whether a rule fits the text. One that does not is reported with the cases, and not for each run."""
        return not rule.misfit(self.text.workflow_or_empty)

    def _check(self, text: WorkflowText, trial: Trial) -> _Checks:
        if trial.responses and trial.responses.has_reshaped:  # The recorded data may not be what the rule would see.
            trial = self.judge.trial(self.baseline, text, cautious=True)
        run, rules = self.baseline.run, rules_for(self.rules, self.text, text)
        if run.copilot_test:  # A test may have stopped before the end.
            rules = tuple(rule for rule in rules if rule.after)
        return check_rules(rules, trial.workflow, run_variables(run) | trial.parameters, trial.simulation)

    def _under_base(self, then: _Checks) -> _Checks:
        """Check the rules on the base text. Where that cannot tell, the real run stands for it."""
        if self.base_text is None or self.base_text.text == self.baseline.text.text:
            return then
        with contextlib.suppress(CannotReplay):
            found = self._check(self.base_text, self.judge.trial(self.baseline, self.base_text))
            return {name: then.get(name, one) if one.answer.is_true is None else one for name, one in found.items()}
        return then

    def _breaks(self, replay: RunReplay, check: RuleCheck, *, already: bool) -> None:
        replay.verdict, replay.already_broken, replay.does_less = BROKEN, already, False
        replay.reason = self._shown(f"It would break a rule: {check}.")
        if check.step and not replay.block_label:
            replay.block_label, replay.line = check.step.label, check.step.line

    def _skips(self, replay: RunReplay, rule: Rule) -> None:
        replay.verdict, replay.does_less, replay.already_broken = CHANGED, True, False
        why = f"since {quote(rule.after)} would not complete"
        replay.reason = self._shown(f"The rule {quote(rule.name)} would no longer be checked, {why}.")

    def _fixes(self, replay: RunReplay, names: list[str]) -> None:
        replay.verdict, replay.already_broken, replay.does_less = FIXED, False, False
        replay.reason = self._shown(f"The run broke the rule {quote(names[0])}, which would now hold.")
        replay.fixed_rules.extend(map(self._shown, names))
        if replay.HasField("pages"):
            replay.pages.differs = False

    def _shown(self, text: str) -> str:
        texts = [self.text, self.baseline.text]
        return RunRedactor(self.baseline.run, redactor_for(texts)).show(text, SENTENCE_CHARS)


def _broken(checks: _Checks) -> list[str]:
    return [name for name, check in checks.items() if check.is_broken]
