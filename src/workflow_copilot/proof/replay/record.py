"""Reads a stored run into the parameters, responses and results that the simulator needs."""

import itertools
import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workflow_copilot.runs.record import status_name
from workflow_copilot.runs.task_steps import folded_blocks
from workflow_copilot.skyvern.task_v2 import TASK_V2
from workflow_copilot.v1.activity_pb2 import BlockRun, Run, RunStatus
from workflow_copilot.workflow.model.analysis import Analysis
from workflow_copilot.workflow.model.last_page import is_keeper
from workflow_copilot.workflow.model.parts import Workflow
from workflow_copilot.workflow.secrets.redact import STARS
from workflow_copilot.workflow.simulation.steps import Outcome
from workflow_copilot.workflow.simulation.unknown import Unknown, map_leaves
from workflow_copilot.workflow.simulation.variables import cast
from workflow_copilot.workflow.simulation.world import NO_OUTPUT, Response, Result, Status
from workflow_copilot.workflow.wording import quote

TRUNCATED = "a part of the run was cut or left out when it was stored"
NOT_RECORDED = "the run has no output of"
FAILURE_FLAGS = ("continue_on_failure", "next_loop_on_failure")

_OUTCOMES = {
    RunStatus.RUN_STATUS_COMPLETED: Outcome.COMPLETED,
    RunStatus.RUN_STATUS_FAILED: Outcome.FAILED,
    RunStatus.RUN_STATUS_TERMINATED: Outcome.TERMINATED,
}
_STATUSES = {
    RunStatus.RUN_STATUS_COMPLETED: Status.COMPLETED,
    RunStatus.RUN_STATUS_TERMINATED: Status.TERMINATED,
    RunStatus.RUN_STATUS_CANCELLED: Status.CANCELLED,
}
_STATUS_CODE = re.compile(r'\{"status_code": (\d{3}),')


class CannotReplay(Exception):
    """The run cannot be replayed. The message is a sentence that says why."""


@dataclass
class Execution:
    """One recorded execution of a block. Its output is parsed only when needed, since a loop's can be huge."""

    recorded: BlockRun
    may_be_cut: bool

    @property
    def label(self) -> str:
        return self.recorded.label

    @property
    def status(self) -> Status:
        return _STATUSES.get(self.recorded.status, Status.FAILED)

    @property
    def seconds(self) -> float | None:
        return seconds_taken(self.recorded)

    @cached_property
    def output(self) -> Any:
        if self.recorded.output:
            return self._read(self.recorded.output)
        # Skyvern's timeline leaves out an output that is null or empty.
        return Unknown(f"{NOT_RECORDED} {quote(self.label)}") if self.status is Status.COMPLETED else NO_OUTPUT

    @property
    def loop_values(self) -> Any:
        return self._read(self.recorded.loop_values_json) if self.recorded.loop_values_json else None

    def result(self, output: Any) -> Result:
        return Result(output, self.status, self.recorded.failure_reason)

    def response(self) -> Response | Result:
        """Return the recorded HTTP response, or the block's result if it ended for another cause, like a timeout."""
        output = self.output
        if isinstance(output, Unknown):
            code = _STATUS_CODE.match(self.recorded.output)
            output = {"status_code": int(code[1]) if code else 200, "body": output}
        status = output.get("status_code") if isinstance(output, dict) else None
        if not isinstance(status, int) or (200 <= status < 300) != (self.status is Status.COMPLETED):
            return self.result(self.output)
        body = output.get("body", output.get("response_body", Unknown(TRUNCATED)))
        headers = output.get("headers")
        return Response(status, body, headers if isinstance(headers, dict) else Unknown(TRUNCATED))

    def _read(self, text: str) -> Any:
        try:
            value = json.loads(text)
        except ValueError:
            return Unknown(TRUNCATED) if self.may_be_cut and text.endswith("…") else text
        if f'"{STARS}"' not in text:
            return value
        numbers = itertools.count()
        return map_leaves(value, lambda leaf: _secret(f"{self.label} {next(numbers)}") if leaf == STARS else leaf)


def _secret(source: str) -> Unknown:
    return Unknown("the run has only a mask for a secret", text=STARS, is_text=True, is_secret=True, source=source)


def seconds_taken(timed: Run | BlockRun) -> float | None:
    """Return how long a run or a block took, or None if that was not recorded."""
    if not (timed.HasField("start_time") and timed.HasField("end_time")):
        return None
    return (timed.end_time.ToMicroseconds() - timed.start_time.ToMicroseconds()) / 1e6


def outcome_of(run: Run) -> Outcome:
    """Return how a run ended. Raises CannotReplay if it ran on another engine or was stopped from outside."""
    if run.engine.lower() not in ("", "skyvern"):
        raise CannotReplay(f"It ran on {quote(run.engine)}, and replay knows only how Skyvern runs a workflow.")
    cancelled = RunStatus.RUN_STATUS_CANCELLED
    if run.status == cancelled and any(
        block.status == cancelled and block.block_type == "human_interaction" for block in run.blocks
    ):
        return Outcome.CANCELLED  # A person rejected it, which is one of the workflow's own ends.
    if run.status not in _OUTCOMES:
        raise CannotReplay(f"It was stopped from outside ({status_name(run.status)}), so its own end is not known.")
    return _OUTCOMES[run.status]


def executions_of(run: Run, workflow: Analysis) -> list[Execution]:
    """List the blocks that a run executed, without the helpers that Skyvern inserts on its own. Raises CannotReplay."""
    ran = [block for block in folded_blocks(run, workflow) if block.status != RunStatus.RUN_STATUS_SKIPPED]
    for task in (block for block in ran if block.block_type == TASK_V2):
        if not task.label:
            raise CannotReplay("The record does not show which task_v2 block its steps belong to.")
        if task.status == RunStatus.RUN_STATUS_UNSPECIFIED:
            raise CannotReplay(f"The record does not show how {quote(task.label)} ended.")
    if (final := workflow.by_label.get(workflow.finally_label)) and is_keeper(final):  # The simulator leaves it out.
        ran = [block for block in ran if block.label != final.label]
    own = [block for block in ran if block.label in workflow.by_label or not block.parent_label]
    pairs = itertools.zip_longest(own, own[1:])
    return [Execution(block, run.shortened) for block, after in pairs if not _is_retried(block, after, workflow)]


def _is_retried(recorded: BlockRun, following: BlockRun | None, workflow: Workflow) -> bool:
    """Whether this is an earlier try of a block with max_retries. Skyvern lists none, but a client may record them."""
    if following is None or following.label != recorded.label or recorded.status == RunStatus.RUN_STATUS_COMPLETED:
        return False
    if not (block := workflow.by_label.get(recorded.label)) or not block.data.get("max_retries"):
        return False
    # Where a failure lets a loop go on, the next execution may be the next pass.
    return not block.loops or not any(one.flag(flag) for one in (block, *block.loops) for flag in FAILURE_FLAGS)


def parameters_of(run: Run, workflow: Workflow) -> dict[str, Any]:
    """Return the parameter values that a run began with, by their keys in the text that ran."""
    inputs = json.loads(run.inputs_json or "{}")
    is_lost = run.shortened and not run.inputs_json
    values = {}
    for parameter in workflow.parameters:
        if parameter.type == "workflow":
            try:
                values[parameter.key] = Unknown(TRUNCATED) if is_lost else cast(parameter, inputs.get(parameter.key))
            except ValueError:
                values[parameter.key] = inputs.get(parameter.key, Unknown(TRUNCATED))
    return values


def run_variables(run: Run) -> dict[str, str]:
    """Return what Skyvern gave a run beside its parameters, by the simulator's names: ids and the date."""
    known = {
        "workflow_run_id": run.run_id,
        "workflow_id": run.engine_version_id,
        "workflow_permanent_id": run.engine_workflow_id,
        "browser_session_id": run.browser_session_id,
        "browser_profile_id": run.browser_profile_id,
        "current_date": run.start_time.ToDatetime().date().isoformat() if run.HasField("start_time") else "",
    }
    return {name: value for name, value in known.items() if value}
