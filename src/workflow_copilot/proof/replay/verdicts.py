"""Gives each run of a batch its verdict. It renders users' templates, so call it in a worker, under caps."""

import contextlib
import json
import time
from dataclasses import dataclass

from workflow_copilot.proof.replay.claims import Claim, claim_for
from workflow_copilot.proof.replay.record import CannotTell, outcome_of
from workflow_copilot.proof.replay.report import BROKEN, SAME, UNKNOWN
from workflow_copilot.proof.replay.trials import Past, Simulator
from workflow_copilot.runs.redaction import RunRedactor, results_of, secrets_of
from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.v1.replay_pb2 import RunReplay
from workflow_copilot.workflow.secrets.redact import Redactor, parse
from workflow_copilot.workflow.text import WorkflowText, redactor_for

SENTENCE_CHARS = 600
CALL_SECONDS = 0.5
"""No further run is begun after this. So a batch that is stopped at a cap has little to lose."""


@dataclass(frozen=True)
class Batch:
    text: WorkflowText
    base_text: WorkflowText | None
    """What `text` was made from, if it is a draft."""
    runs: list[tuple[bytes, WorkflowText | None]]
    """Each Run, and the text that ran if that is known."""
    seconds: float
    run_code: bool
    masked: bool = False
    """Judge the runs without their secrets, for a caller who could otherwise learn one from a series of verdicts."""


def judge_batch(batch: Batch) -> tuple[list[RunReplay], float]:
    """The verdicts on the first runs, as many as there is time for, and the seconds that are left."""
    began, verdicts = time.monotonic(), []
    simulator = Simulator(began + batch.seconds, batch.run_code)
    for body, text_that_ran in batch.runs:
        verdict = _judge(simulator, batch, Run.FromString(body), text_that_ran)
        if simulator.seconds_left <= 0:  # Its simulation may have been stopped.
            break
        verdicts.append(verdict)
        if time.monotonic() - began > CALL_SECONDS:
            break
    return verdicts, simulator.seconds_left


def unjudged(run: Run) -> RunReplay:
    return RunReplay(run_id=run.run_id, completed=run.status == RunStatus.RUN_STATUS_COMPLETED, verdict=UNKNOWN)


def _judge(simulator: Simulator, batch: Batch, run: Run, text_that_ran: WorkflowText | None) -> RunReplay:
    replay, texts = unjudged(run), [batch.text, *filter(None, [text_that_ran])]
    try:
        outcome_of(run)
        if text_that_ran is None:
            raise CannotTell("The version that ran is not known.")
        past = simulator.rerun(run, text_that_ran)
        if batch.masked:
            past = _masked_past(simulator, past, _secrets_of(past, batch.text))
        claim = claim_for(simulator, past, batch.text)
        _note_facts(replay, claim)
        if claim.verdict != SAME or claim.assumptions:
            _note_words(replay, simulator, past, batch.text, claim)
        if batch.base_text and (claim.verdict == BROKEN or claim.losses):
            replay.already_broken = _does_so_too(simulator, past, batch.base_text, claim)
    except CannotTell as why:
        replay.reason = RunRedactor.of_whole_run(run, redactor_for(texts)).show(str(why), SENTENCE_CHARS)
    except RecursionError:
        replay = unjudged(run)
        replay.reason = "Its data is nested too deeply."
    return replay


def _note_facts(replay: RunReplay, claim: Claim) -> None:
    replay.verdict, replay.does_less = claim.verdict, bool(claim.losses)
    replay.stopped = claim.verdict == UNKNOWN and claim.trial.simulation.limit is not None
    if claim.step and claim.step is claim.trial.simulation.ended_at and claim.verdict != UNKNOWN:
        replay.failed_block_label = claim.step.label
    difference = claim.difference
    if difference and (step := difference.now or difference.then):
        replay.block_label, replay.line = step.label, step.line if difference.now else 0
    elif claim.step and claim.verdict != SAME:
        replay.block_label, replay.line = claim.step.label, claim.step.line


def _does_so_too(simulator: Simulator, past: Past, base_text: WorkflowText, claim: Claim) -> bool:
    """Whether the base text breaks the run, or takes from it all that the claim's text does."""
    with contextlib.suppress(CannotTell):
        before = claim_for(simulator, past, base_text)
        return before.verdict == BROKEN or (claim.verdict != BROKEN and claim.losses <= before.losses)
    return False


def _note_words(replay: RunReplay, simulator: Simulator, past: Past, text: WorkflowText, claim: Claim) -> None:
    """Say how the run differs and why, without its secrets.

    A template can respell a secret so that no search finds it. So where there is one, the words come from a second
    replay, of the masked run on the masked texts, which has no secret to give away.
    """
    secrets = _secrets_of(past, text)
    redactor = RunRedactor(Run(), Redactor(secrets))
    replay.assumptions.extend(redactor.show(sentence, SENTENCE_CHARS) for sentence in claim.assumptions)
    if claim.verdict == SAME:
        return
    shown = _masked_claim(simulator, past, text, claim, secrets) if secrets else claim
    if claim.difference:
        difference = shown.difference.with_values(redactor) if shown and shown.difference else claim.difference.sentence
        if claim.difference.now and claim.verdict != UNKNOWN and past.trial.sent() == claim.trial.sent() != []:
            difference += " Its requests are the same."
        replay.difference = redactor.show(difference, SENTENCE_CHARS)
    replay.reason = redactor.show(shown.reason, SENTENCE_CHARS) if shown else "The rest depends on a secret."


def _secrets_of(past: Past, text: WorkflowText) -> set[str]:
    return secrets_of(past.run, results_of(past.run)).union(redactor_for([past.text, text]).values)


def _masked_claim(
    simulator: Simulator, past: Past, text: WorkflowText, claim: Claim, secrets: set[str]
) -> Claim | None:
    """The same claim made without any secret, or None if it then comes out otherwise."""
    try:
        masked = claim_for(simulator, _masked_past(simulator, past, secrets), text.masked)
    except CannotTell:
        return None
    return masked if _outline(masked) == _outline(claim) else None


def _outline(claim: Claim) -> tuple[object, ...]:
    return claim.verdict, str(claim.step), claim.difference and claim.difference.sentence


def _masked_past(simulator: Simulator, past: Past, secrets: set[str]) -> Past:
    """The run without its secrets, on the masked text that ran. Raises CannotTell."""
    run, redactor = past.run, RunRedactor(Run(), Redactor(secrets))

    def redact(text: str) -> str:
        data = parse(text)
        return redactor.text(text) if data is text else json.dumps(redactor.data(data))

    masked = Run()
    masked.CopyFrom(run)
    masked.inputs_json = redact(run.inputs_json)
    for block in masked.blocks:
        block.output, block.loop_values_json = redact(block.output), redact(block.loop_values_json)
        block.failure_reason = redactor.text(block.failure_reason)
    return simulator.rerun(masked, past.text.masked, confirm=False)
