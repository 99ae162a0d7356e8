"""Gives each stored run its verdict, and explains that without the run's secrets.

This renders users' templates, so it must be called in a worker, under caps.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from workflow_copilot import telemetry
from workflow_copilot.proof.replay import wrong_data
from workflow_copilot.proof.replay.claims import Claim, Judge
from workflow_copilot.proof.replay.record import CannotReplay, outcome_of
from workflow_copilot.proof.replay.request_keys import canonical_json
from workflow_copilot.proof.replay.trials import Baseline
from workflow_copilot.proof.report import BROKEN, SAME, UNKNOWN
from workflow_copilot.proof.rules.replayed import RuleJudge
from workflow_copilot.runs.fallbacks import code_that_fell_back
from workflow_copilot.runs.redaction import RunRedactor, results_of, secrets_of, without_secrets
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.v1.replay_pb2 import FoundElement, RunReplay
from workflow_copilot.workflow.secrets.redact import REDACTED, Redactor
from workflow_copilot.workflow.simulation.cases.rules import Rule
from workflow_copilot.workflow.text import WorkflowText, redactor_for

SENTENCE_CHARS = 600
ELEMENT_CHARS = 200


StoredRun = tuple[bytes, WorkflowText | None]
"""A stored run is a serialized Run, with the text that ran if that is known."""


@dataclass(frozen=True)
class Candidate:
    """A text that is to be judged against stored runs, and the options for judging it."""

    text: WorkflowText
    base_text: WorkflowText | None
    """The text that `text` was made from, if it is a draft."""
    run_code: bool
    masked: bool = False
    """Judge the runs without their secrets, for a caller who could otherwise learn one from a series of verdicts."""
    usual_data: bytes = b""
    """What good runs look like, if a run with wrong data is to be judged."""
    rules: tuple[Rule, ...] = ()
    """The `always` rules of the cases, as they are written for `text`."""
    offered_rules: frozenset[str] = frozenset()
    """The names of those that a proposal adds."""


def judge_each(candidate: Candidate, runs: list[StoredRun], deadline: float) -> Iterator[RunReplay]:
    """Yield the verdict on each run, until the deadline."""
    judge = Judge(deadline, candidate.run_code)
    for body, text_that_ran in runs:
        verdict = verdict_on(judge, candidate, Run.FromString(body), text_that_ran)
        if judge.seconds_left <= 0:  # The deadline may have cut its simulation short.
            return
        yield verdict


def unjudged(run: Run) -> RunReplay:
    """Make the verdict UNKNOWN for a run, with no reason yet."""
    return RunReplay(
        run_id=run.run_id,
        verdict=UNKNOWN,
        completed=run.status == RunStatus.RUN_STATUS_COMPLETED,
        wrong_data=bool(run.anomalies),
        fell_back=bool(code_that_fell_back(run)),
    )


def stopped(run: StoredRun, error: Exception, _cap: float) -> RunReplay:
    """Make the verdict on a run whose worker was stopped."""
    telemetry.log.warning("a replay was stopped", error=str(error))
    verdict = unjudged(Run.FromString(run[0]))
    verdict.stopped, verdict.reason = True, f"Its simulation was stopped: {error}."
    return verdict


def verdict_on(judge: Judge, candidate: Candidate, run: Run, text_that_ran: WorkflowText | None) -> RunReplay:
    """Judge one run, and explain the verdict without the run's secrets."""
    replay, texts = unjudged(run), [candidate.text, *filter(None, [text_that_ran])]
    try:
        outcome_of(run)
        if text_that_ran is None:
            raise CannotReplay("The version that ran is not known.")
        baseline = judge.baseline(run, text_that_ran)
        if candidate.masked:
            baseline = _masked_baseline(judge, baseline, _secrets_of(baseline, candidate.text))
        claim = judge.claim(baseline, candidate.text)
        _fill_verdict(replay, claim)
        if claim.verdict != SAME or claim.assumptions or (claim.pages and claim.pages.elements):
            _fill_explanation(replay, judge, baseline, candidate.text, claim)
        if replay.wrong_data:
            wrong_data.amend(replay, baseline, candidate.text, claim, candidate.usual_data)
        elif candidate.base_text and (claim.verdict == BROKEN or claim.losses or claim.differs_on_pages):
            replay.already_broken = _base_harms_it_too(judge, baseline, candidate.base_text, claim)
        if rules := candidate.rules:
            rule_judge = RuleJudge(judge, baseline, rules, candidate.text, candidate.base_text, candidate.offered_rules)
            rule_judge.amend(replay, claim)
    except CannotReplay as why:
        replay.reason = RunRedactor.of_whole_run(run, redactor_for(texts)).show(str(why), SENTENCE_CHARS)
    except RecursionError:
        replay = unjudged(run)
        replay.reason = "Its data is nested too deeply."
    return replay


def _fill_verdict(replay: RunReplay, claim: Claim) -> None:
    replay.verdict, replay.does_less = claim.verdict, bool(claim.losses)
    replay.stopped = claim.verdict == UNKNOWN and claim.trial.simulation.limit is not None
    if claim.step and claim.step is claim.trial.simulation.ended_at and claim.verdict != UNKNOWN:
        replay.failed_block_label = claim.step.label
    if (world := claim.trial.responses) and world.page_code:
        replay.needs_pages = True
        replay.recorded_as_code = all(
            number in world.used and world.used[number].succeeded for number in world.page_code
        )
    if claim.pages is not None:
        replay.pages.CopyFrom(claim.pages)
        for name in ("url", "elements"):  # They may hold a secret, so they come with the explanation.
            replay.pages.ClearField(name)
    divergence = claim.divergence
    if claim.pages and claim.pages.code_line and claim.step and not replay.failed_block_label:
        replay.block_label, replay.line = claim.step.label, claim.step.line
    elif divergence and (step := divergence.now or divergence.then):
        replay.block_label, replay.line = step.label, step.line if divergence.now else 0
    elif claim.step and claim.verdict != SAME:
        replay.block_label, replay.line = claim.step.label, claim.step.line


def _base_harms_it_too(judge: Judge, baseline: Baseline, base_text: WorkflowText, claim: Claim) -> bool:
    """Whether the text before the edit already broke this run, or harmed it in the same way."""
    with contextlib.suppress(CannotReplay):
        before = judge.claim(baseline, base_text)
        if claim.differs_on_pages and before.verdict != BROKEN:
            return before.differs_on_pages and _difference(before) == _difference(claim)
        return before.verdict == BROKEN or (claim.verdict != BROKEN and claim.losses <= before.losses)
    return False


def _difference(claim: Claim) -> str:
    divergence = claim.divergence
    return canonical_json([claim.reason, divergence and [divergence.sentence, divergence.values]])


def _fill_explanation(replay: RunReplay, judge: Judge, baseline: Baseline, text: WorkflowText, claim: Claim) -> None:
    """Write into `replay` how the run differs and why, without its secrets.

    A template can transform a secret, say by reversing it, so that redaction would not find it. So if the run has any
    secret, the sentences come from a second replay, in which the run and the texts have none.
    """
    secrets = _secrets_of(baseline, text)
    redactor = RunRedactor(Run(), Redactor(secrets))
    replay.assumptions.extend(redactor.show(sentence, SENTENCE_CHARS) for sentence in claim.assumptions)
    shown = _masked_claim(judge, baseline, text, claim, secrets) if secrets and claim.verdict != SAME else claim
    if shown and claim.pages:  # Elements are the pages' own text, which no template has touched.
        for found in claim.pages.elements:
            replay.pages.elements.append(_redacted_element(found, redactor))
    if claim.verdict == SAME:
        return
    if claim.divergence:
        difference = shown.divergence.with_values(redactor) if shown and shown.divergence else claim.divergence.sentence
        if claim.divergence.now and claim.verdict != UNKNOWN and baseline.trial.sent() == claim.trial.sent() != []:
            difference += " Its requests are the same."
        replay.difference = redactor.show(difference, SENTENCE_CHARS)
    replay.reason = (
        redactor.show(shown.reason, SENTENCE_CHARS) if shown else "The reason depends on a secret, so it is not shown."
    )
    if shown and shown.pages and shown.pages.url:
        replay.pages.url = redactor.show(shown.pages.url, SENTENCE_CHARS)


def _redacted_element(found: FoundElement, redactor: RunRedactor) -> FoundElement:
    def show(text: str) -> str:
        return text and one_line(redactor.show(text, ELEMENT_CHARS), ELEMENT_CHARS)

    return FoundElement(
        block_label=found.block_label,
        line=found.line,
        action=found.action,
        element=show(found.element),
        url=show(found.url),
        recorded_element=show(found.recorded_element),
    )


def _secrets_of(baseline: Baseline, text: WorkflowText) -> set[str]:
    return secrets_of(baseline.run, results_of(baseline.run)).union(redactor_for([baseline.text, text]).values)


def _masked_claim(
    judge: Judge, baseline: Baseline, text: WorkflowText, claim: Claim, secrets: set[str]
) -> Claim | None:
    """Replay again with all secrets removed. Returns None if that changes the verdict or the step that it is about."""
    try:
        masked = judge.claim(_masked_baseline(judge, baseline, secrets), text.masked)
    except CannotReplay:
        return None
    return masked if _signature(masked) == _signature(claim) else None


def _signature(claim: Claim) -> tuple[object, ...]:
    sentence, code_line = claim.divergence and claim.divergence.sentence, claim.pages and claim.pages.code_line
    return claim.verdict, str(claim.step), sentence, code_line


def _masked_baseline(judge: Judge, baseline: Baseline, secrets: set[str]) -> Baseline:
    """Simulate the run on the text that ran, with the secrets removed from both. Raises CannotReplay."""
    masked = without_secrets(baseline.run, secrets)
    masked.typed_passwords[:] = [REDACTED] * len(masked.typed_passwords)
    return judge.baseline(masked, baseline.text.masked, confirm=False)
