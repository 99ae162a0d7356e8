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

    def amend(self, replay: RunReplay, claim: Claim) -> None:
        then = self._check(self.baseline.text, self.baseline.trial)
        now = then if claim.trial is self.baseline.trial else self._check(self.text, claim.trial)
        broken = _broken(now)
        replay.broken_rules.extend(map(self._shown, broken))
        if replay.verdict == BROKEN and not replay.already_broken:
            return
        is_sure = claim.trial.simulation.outcome is Outcome.COMPLETED and not any(claim.trial.doubts())
        unchecked = then.keys() - now.keys() if is_sure else ()
        dropped = [rule for rule in self.rules if rule.name in unchecked and self._fits(rule)]
        before = self._under_base(then) if broken or dropped else then
        if newly := [name for name in broken if name not in _broken(before)]:
            self._breaks(replay, now[newly[0]], already=False)
        elif replay.verdict == BROKEN:
            return
        elif skipped := [rule for rule in dropped if rule.name in before]:
            self._skips(replay, skipped[0])
        elif newly := [name for name in broken if name not in _broken(then)]:
            if (
                not (replay.does_less or replay.pages.differs) or replay.already_broken
            ):  # A new harm must not be hidden.
                self._breaks(replay, now[newly[0]], already=True)
        elif broken and replay.completed and replay.verdict == FIXED:
            replay.verdict, replay.reason = CHANGED, self._shown(f"It is not fixed: {now[broken[0]]}.")
        elif is_sure and replay.completed and replay.verdict != UNKNOWN and not replay.does_less:
            was_broken = _broken(then)
            if was_broken and all(name in now and now[name].holds for name in was_broken) and not broken:
                self._fixes(replay, was_broken)

    def _fits(self, rule: Rule) -> bool:
        """A rule that no longer fits the text is reported with the cases, and not for each run."""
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
        replay.verdict, replay.already_broken = FIXED, False
        replay.reason = self._shown(f"The run broke the rule {quote(names[0])}, which would now hold.")
        replay.fixed_rules.extend(map(self._shown, names))
        if replay.HasField("pages"):
            replay.pages.differs = False

    def _shown(self, text: str) -> str:
        texts = [self.text, self.baseline.text]
        return RunRedactor(self.baseline.run, redactor_for(texts)).show(text, SENTENCE_CHARS)


def _broken(checks: _Checks) -> list[str]:
    return [name for name, check in checks.items() if check.is_broken]
