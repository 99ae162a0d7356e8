"""Simulates a stored run on the text that ran, which is the baseline, and then on other texts. Each is a trial."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from workflow_copilot.proof.replay.record import CannotReplay, executions_of, outcome_of, parameters_of, run_variables
from workflow_copilot.proof.replay.request_keys import RenamedVariables, RequestKey
from workflow_copilot.proof.replay.responses import BaselineWorld, Exchange, RecordedResponses
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow.compare.changes import Renames, Subject, compare
from workflow_copilot.workflow.diagnostics import new_errors
from workflow_copilot.workflow.model.analysis import Analysis
from workflow_copilot.workflow.model.blocks.effects import is_page_code
from workflow_copilot.workflow.model.code.syntax import normal_form
from workflow_copilot.workflow.model.parts import Block
from workflow_copilot.workflow.simulation.simulator import simulate
from workflow_copilot.workflow.simulation.steps import Outcome, Simulation, Step
from workflow_copilot.workflow.simulation.variables import cast
from workflow_copilot.workflow.simulation.world import World
from workflow_copilot.workflow.text import WorkflowText


class OldNames:
    """Maps the labels and parameter keys of a text to the names that they had in an earlier text."""

    def __init__(self, old: Analysis, new: Analysis) -> None:
        names = Renames(() if old is new else compare(old, new)).old_names
        self.labels, self.keys = names[Subject.BLOCK], names[Subject.PARAMETER]
        outputs = {f"{new}_output": f"{old}_output" for new, old in self.labels.items()}
        self.variables: RenamedVariables = tuple((self.keys | outputs).items())

    def label(self, label: str) -> str:
        return self.labels.get(label, label)

    def key(self, key: str) -> str:
        return self.keys.get(key, key)


@dataclass(frozen=True)
class Trial:
    """One simulation of a stored run, on one text."""

    workflow: Analysis
    old_names: OldNames
    parameters: dict[str, Any]
    simulation: Simulation
    keys: dict[int, RequestKey] = field(default_factory=dict)
    """The request key of each step that asked the world, by step number."""
    responses: RecordedResponses | None = None
    """The world that answered this trial, or None if the trial is the baseline's."""

    @property
    def steps(self) -> list[Step]:
        return self.simulation.steps

    @property
    def is_certain(self) -> bool:
        return self.simulation.outcome is not Outcome.UNKNOWN

    @cached_property
    def key_of(self) -> dict[Step, RequestKey]:
        return {self.steps[number]: key for number, key in self.keys.items()}

    def block(self, step: Step) -> Block:
        return self.workflow.by_label[step.label]

    def doubts(self) -> Iterator[tuple[Step, str]]:
        """Yield each step whose result cannot be told from the stored run, with the reason."""
        unanswered = self.responses.doubts if self.responses else {}
        for number, step in enumerate(self.steps):
            if reason := unanswered.get(number) or step.unknown:
                yield step, reason

    def sent(self) -> list[str]:
        """List the HTTP requests and other writes of the trial, each as canonical JSON."""
        return [key.exact for number, key in self.keys.items() if key.is_write or self.steps[number].request]


@dataclass(frozen=True)
class Baseline:
    """A stored run, its simulation on the text that ran, and the requests and responses found in that simulation."""

    run: Run
    text: WorkflowText
    trial: Trial
    exchanges: list[Exchange]
    browser: dict[str, Any]
    """The browser session or saved profile that the run was given, as the simulator takes it among the parameters."""


@dataclass
class Replayer:
    """Simulates stored runs on the text that ran (`baseline`) and on other texts (`trial`), within one deadline."""

    deadline: float
    run_code: bool
    _old_names: dict[tuple[str, str], OldNames] = field(default_factory=dict)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def baseline(self, run: Run, text: WorkflowText, *, confirm: bool = True) -> Baseline:
        """Simulate a run on the text that ran. If `confirm`, raise CannotReplay unless that reproduces the run."""
        outcome, workflow = outcome_of(run), text.workflow_or_empty
        parameters = parameters_of(run, workflow)
        world = BaselineWorld(workflow, executions_of(run, workflow))
        simulation = world.follow(lambda browser: self._simulate(text, world, run, browser | parameters))
        try:
            if confirm:
                world.confirm(simulation, outcome)
        except CannotReplay as why:
            raise CannotReplay(f"{why} The run was cut to fit the store." if run.shortened else str(why)) from None
        trial = Trial(workflow, self._names(text, text), parameters, simulation, world.keys.by_step)
        return Baseline(run, text, trial, world.exchanges, world.browser)

    def trial(self, baseline: Baseline, text: WorkflowText, *, cautious: bool = False) -> Trial:
        """Simulate what `text` would have done with the stored run's inputs and responses. Raises CannotReplay.

        If `cautious`, a block whose result may now have other fields gets unknown data in place of the recorded data.
        """
        if text.text == baseline.text.text:
            return baseline.trial
        # Errors of the version that ran do not count, since Skyvern saved and ran it in spite of them.
        if text.errors_except_form and (
            errors := new_errors(baseline.text.errors_except_form, text.errors_except_form)
        ):
            raise CannotReplay(f"The text has an error, at {errors[0]}.")
        workflow, names, parameters = text.workflow_or_empty, self._names(baseline.text, text), {}
        try:
            for parameter in workflow.parameters:
                if parameter.type == "workflow":
                    parameters[parameter.key] = cast(parameter, baseline.trial.parameters.get(names.key(parameter.key)))
        except ValueError as error:
            message = f"It would not start with the run's parameters: {error}."
            return Trial(workflow, names, parameters, Simulation(Outcome.FAILED, message))
        responses = self._responses(baseline, workflow, names, cautious)
        simulation = self._simulate(text, responses, baseline.run, baseline.browser | parameters)
        return Trial(workflow, names, parameters, simulation, responses.keys.by_step, responses)

    def _responses(self, baseline: Baseline, workflow: Analysis, names: OldNames, cautious: bool) -> RecordedResponses:
        return RecordedResponses(workflow, baseline.exchanges, names.labels, names.variables, cautious)

    def _names(self, old: WorkflowText, new: WorkflowText) -> OldNames:
        if (key := (old.text, new.text)) not in self._old_names:
            self._old_names[key] = OldNames(old.workflow_or_empty, new.workflow_or_empty)
        return self._old_names[key]

    def _simulate(self, text: WorkflowText, world: World, run: Run, parameters: dict[str, Any]) -> Simulation:
        workflow, values, seconds = text.workflow_or_empty, run_variables(run) | parameters, max(self.seconds_left, 0)
        try:  # A stored run is the last attempt alone, so one attempt is simulated.
            return simulate(workflow, world, values, run_code=self.run_code, retries=False, seconds=seconds)
        except MemoryError:
            raise
        except Exception as error:  # A client can record anything, and one odd run must not cost a turn its proposal.
            if text.errors_except_form:
                raise CannotReplay(f"The version that ran has an error, at {text.errors_except_form[0]}.") from None
            raise CannotReplay(f"The simulator cannot follow what was recorded ({type(error).__name__}).") from None


def changed_page_code(base: WorkflowText, text: WorkflowText) -> set[str]:
    """Find the labels of code blocks that use the browser and whose code is not in `base`."""
    old, new = base.workflow_or_empty, text.workflow_or_empty
    blocks = list(filter(is_page_code, new.blocks))
    renamed = OldNames(old, new).variables if blocks else ()
    old_code = {block.text("code") for block in old.of_type("code")}
    blocks = [block for block in blocks if renamed or block.text("code") not in old_code]
    known = set(map(normal_form, old_code)) if blocks else set()
    return {block.label for block in blocks if normal_form(block.text("code"), renamed) not in known}
