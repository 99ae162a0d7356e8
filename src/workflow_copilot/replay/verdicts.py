"""Gives each run of a batch its verdict. It renders users' templates, so call it in a worker, under caps."""

import contextlib
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from workflow_copilot.replay.differences import Trace, first_parting
from workflow_copilot.replay.memory import Memory
from workflow_copilot.replay.record import CannotTell, executions_of, outcome_of, parameters_of, surroundings_of
from workflow_copilot.replay.rerun import Rerun
from workflow_copilot.runs.scrubbing import Scrubber
from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.v1.replay_pb2 import ReplayVerdict, RunReplay
from workflow_copilot.workflow.checks.text import WorkflowText, redactor_for
from workflow_copilot.workflow.compare.changes import Renames, Subject, compare
from workflow_copilot.workflow.diagnostics import new_errors
from workflow_copilot.workflow.simulation.parameters import cast
from workflow_copilot.workflow.simulation.simulator import simulate
from workflow_copilot.workflow.simulation.steps import Outcome, Simulation
from workflow_copilot.workflow.simulation.world import World
from workflow_copilot.workflow.wording import quote

SENTENCE_CHARS = 600
MAX_ASSUMPTIONS = 5

_ENDS_BADLY = (Outcome.FAILED, Outcome.TERMINATED)


@dataclass(frozen=True)
class Batch:
    text: WorkflowText
    base_text: WorkflowText | None
    """What `text` was made from, if it is a draft."""
    runs: list[tuple[bytes, WorkflowText | None]]
    """Each Run, and the text that ran if that is known."""
    seconds: float
    run_code: bool


def judge_batch(batch: Batch) -> tuple[list[RunReplay], float]:
    """The verdicts on the first runs, as many as there is time for, and the seconds that are left."""
    judge, verdicts = _Judge(batch), []
    for body, text_that_ran in batch.runs:
        verdict = judge.judge(Run.FromString(body), text_that_ran)
        if judge.seconds_left <= 0:  # Its simulation may have been stopped.
            break
        verdicts.append(verdict)
    return verdicts, judge.seconds_left


class _Text:
    def __init__(self, text: WorkflowText) -> None:
        self.whole, self.workflow = text, text.workflow_or_empty
        self.errors = text.errors_as_run
        self.retry_policy = self.workflow.definition.data.get("retry_policy")
        self._renames: dict[_Text, Renames] = {}

    def old_names(self, old: "_Text", subject: Subject) -> dict[str, str]:
        """The earlier name of each block or parameter that was renamed."""
        if old not in self._renames:
            self._renames[old] = Renames(compare(old.workflow, self.workflow))
        return self._renames[old].old_names[subject]


@dataclass
class _Past:
    """A run that the simulator has gone through as the engine did."""

    run: Run
    text: _Text
    parameters: dict[str, Any]
    rerun: Rerun
    trace: Trace


@dataclass
class _Judge:
    batch: Batch
    began: float = field(default_factory=time.monotonic)
    texts: dict[str, _Text] = field(default_factory=dict)

    @property
    def seconds_left(self) -> float:
        return self.began + self.batch.seconds - time.monotonic()

    def judge(self, run: Run, text_that_ran: WorkflowText | None) -> RunReplay:
        replay = RunReplay(run_id=run.run_id, completed=run.status == RunStatus.RUN_STATUS_COMPLETED)
        words = _Words(run, self.texts)
        try:
            self._compare(self._rerun(run, text_that_ran), replay, words)
        except CannotTell as why:
            replay.verdict, replay.reason = ReplayVerdict.REPLAY_VERDICT_UNKNOWN, words.show(str(why))
        except RecursionError:
            replay.verdict, replay.reason = ReplayVerdict.REPLAY_VERDICT_UNKNOWN, "Its data is nested too deeply."
        return replay

    def _read(self, text: WorkflowText) -> _Text:
        if text.text not in self.texts:
            self.texts[text.text] = _Text(text)
        return self.texts[text.text]

    def _rerun(self, run: Run, text_that_ran: WorkflowText | None) -> _Past:
        """Raises CannotTell."""
        outcome = outcome_of(run)
        if text_that_ran is None:
            raise CannotTell("The version that ran is not known.")
        text = self._read(text_that_ran)
        parameters = parameters_of(run, text.workflow)
        rerun = Rerun(text.workflow, executions_of(run, text.workflow.by_label))
        simulation = self._simulate(text, rerun, run, parameters)
        try:
            rerun.confirm(simulation, outcome)
        except CannotTell as why:
            raise CannotTell(f"{why} The run was cut to fit the store." if run.shortened else str(why)) from None
        return _Past(run, text, parameters, rerun, Trace(simulation, rerun.asked))

    def _try(self, text: _Text, past: _Past) -> Trace:
        """What `text` would have done in that run. Raises CannotTell."""
        if text is past.text:
            return past.trace
        # An error that the version which ran has too is none that keeps Skyvern from saving a workflow.
        if text.errors and (errors := new_errors(past.text.errors, text.errors)):
            raise CannotTell(f"The text has an error, at {errors[0]}.")
        old_keys, parameters = text.old_names(past.text, Subject.PARAMETER), {}
        try:
            for parameter in text.workflow.parameters:
                if parameter.type == "workflow":
                    given = past.parameters.get(old_keys.get(parameter.key, parameter.key))
                    parameters[parameter.key] = cast(parameter, given)
        except ValueError as error:
            return Trace(Simulation(Outcome.FAILED, f"It would not start with the run's parameters: {error}."), {})
        memory = Memory(text.workflow, past.rerun.exchanges, text.old_names(past.text, Subject.BLOCK))
        return Trace(self._simulate(text, memory, past.run, parameters), memory.asked)

    def _simulate(self, text: _Text, world: World, run: Run, parameters: dict[str, Any]) -> Simulation:
        values = surroundings_of(run) | parameters
        seconds = max(self.seconds_left, 0)
        try:  # A stored run is the last attempt alone, so one attempt is simulated.
            return simulate(text.workflow, world, values, run_code=self.batch.run_code, retries=False, seconds=seconds)
        except MemoryError:
            raise
        except Exception as error:  # A client can record anything, and one odd run must not cost a turn its proposal.
            if text.errors:
                raise CannotTell(f"The version that ran has an error, at {text.errors[0]}.") from None
            raise CannotTell(f"The simulator cannot follow what was recorded ({type(error).__name__}).") from None

    def _compare(self, past: _Past, replay: RunReplay, words: "_Words") -> None:
        """Fill in `replay`. Raises CannotTell."""
        text = self._read(self.batch.text)
        now = self._try(text, past)
        simulation, old_labels = now.simulation, text.old_names(past.text, Subject.BLOCK)
        parting = first_parting(past.trace, now, old_labels)
        replay.verdict = _verdict(past.trace.simulation.outcome, simulation.outcome, differs=parting is not None)
        if simulation.outcome is Outcome.UNKNOWN:
            doubt = simulation.steps[simulation.certain_steps - 1]
            replay.block_label, replay.line = doubt.label, doubt.line
        elif ended_at := simulation.ended_at:
            replay.failed_block_label = ended_at.label
        if parting and (step := parting.now or parting.then):
            replay.block_label, replay.line = step.label, step.line if parting.now else 0
            sends_the_same = past.trace.sent() == now.sent() != [] and simulation.outcome is not Outcome.UNKNOWN
            difference = parting.describe(words.scrubber) + (" Its requests are the same." if sends_the_same else "")
            replay.difference = words.show(difference)
        if not replay.completed and simulation.ended_at and text.retry_policy not in (None, past.text.retry_policy):
            raise CannotTell(
                "It would not complete at first, and the run cannot tell what the new retry_policy makes of it."
            )
        if replay.verdict != ReplayVerdict.REPLAY_VERDICT_SAME:
            replay.reason = words.show(simulation.message)
        replay.assumptions.extend(map(words.show, _assumptions(text, past, simulation)[:MAX_ASSUMPTIONS]))
        if replay.verdict == ReplayVerdict.REPLAY_VERDICT_BROKEN and self.batch.base_text is not None:
            with contextlib.suppress(CannotTell):
                before = self._try(self._read(self.batch.base_text), past)
                replay.already_broken = before.simulation.outcome in _ENDS_BADLY


def _verdict(then: Outcome, now: Outcome, *, differs: bool) -> ReplayVerdict.ValueType:
    if now is Outcome.UNKNOWN:
        return ReplayVerdict.REPLAY_VERDICT_UNKNOWN
    if then is Outcome.COMPLETED and now in _ENDS_BADLY:
        return ReplayVerdict.REPLAY_VERDICT_BROKEN
    if then in _ENDS_BADLY and now is Outcome.COMPLETED:
        return ReplayVerdict.REPLAY_VERDICT_FIXED
    return ReplayVerdict.REPLAY_VERDICT_CHANGED if differs or then is not now else ReplayVerdict.REPLAY_VERDICT_SAME


def _assumptions(text: _Text, past: _Past, simulation: Simulation) -> list[str]:
    certain = simulation.steps[: simulation.certain_steps]
    assumed = dict.fromkeys((step.label, step.assumed) for step in certain if step.assumed)
    sentences = [f"For {quote(label)}, it is assumed that {what}." for label, what in assumed]
    # Skyvern fills defaults into a run's parameters, so a value that was given cannot be told from one that was not.
    old_keys = text.old_names(past.text, Subject.PARAMETER)
    for parameter in text.workflow.parameters:
        old = past.text.workflow.by_key.get(old_keys.get(parameter.key, parameter.key))
        default = old.data.get("default_value") if old else None
        is_new_default = default is not None and default != parameter.data.get("default_value")
        if old and is_new_default and str(past.parameters.get(old.key)) == str(default):
            sentences.append(
                f"It is assumed that the run was given {parameter}, and so would not take its new default."
            )
    return sentences


@dataclass
class _Words:
    """Masks what is said of one run. Most runs need no words, so its secrets are looked for only once one does."""

    run: Run
    texts: dict[str, _Text]

    @cached_property
    def scrubber(self) -> Scrubber:
        return Scrubber.of_whole_run(self.run, redactor_for(text.whole for text in self.texts.values()))

    def show(self, sentence: str) -> str:
        return self.scrubber.show(sentence, SENTENCE_CHARS)
