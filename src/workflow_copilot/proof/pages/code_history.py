"""Tells from the other runs of some code whether a run in which it fell back shows that the site has changed.

Code also fails on a site that is as it was: for some inputs, or now and then. Its good runs then go on.

So no older page is set aside if the code has worked since, or if it recovered from such a failure before and has not
yet failed RUNS_IN_A_ROW times. If it fails for old inputs or for several new ones, each page whose outline differs is
set aside. If it fails for only one or two new inputs, both runs must have reached that page in the same way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from workflow_copilot.proof.replay.judging import StoredRun
from workflow_copilot.runs.causes import fingerprint_of
from workflow_copilot.runs.fallbacks import code_that_fell_back
from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.workflow import WorkflowText

RUNS_LOOKED_AT = 50
RUNS_IN_A_ROW = 3
"""So many failures, with no good run between them, are taken to be no chance."""


@dataclass(frozen=True)
class Breakage:
    """Some code has failed in every run of it since a certain time."""

    since: int
    """When the first of those runs began, in microseconds."""
    is_for_all_inputs: bool
    """It fails for inputs with which it used to work, or for several different ones."""


def breakages(fell_back: Sequence[StoredRun], latest: Sequence[StoredRun]) -> list[Breakage | None]:
    """For each run that fell back, find the breakage that it is part of, or None if its code still works for others.

    `latest` are the workflow's latest runs. Call this in a worker.
    """
    known = [(Run.FromString(body), text) for body, text in (*fell_back, *latest)]
    history = sorted({run.run_id: (run, text) for run, text in known}.values(), key=lambda one: began(one[0]))
    return [_breakage(run, text, history) for run, text in known[: len(fell_back)]]


def began(run: Run) -> int:
    return int((run.start_time if run.HasField("start_time") else run.end_time).ToMicroseconds())


def _breakage(run: Run, text: WorkflowText | None, history: list[tuple[Run, WorkflowText | None]]) -> Breakage | None:
    code = code_that_fell_back(run)[0]
    source, cause = _source(text, code.label), fingerprint_of(run, code)

    def worked(other: Run) -> bool:
        return any(one.label == code.label and one.status == RunStatus.RUN_STATUS_COMPLETED for one in other.blocks)

    def failed_alike(other: Run) -> bool:
        return any(fingerprint_of(other, one) == cause for one in code_that_fell_back(other))

    runs = [
        other
        for other, ran in history
        if (ran is None or _source(ran, code.label) == source) and (worked(other) or failed_alike(other))
    ]
    in_a_row = list(takewhile(lambda other: not worked(other), reversed(runs)))
    earlier = runs[: len(runs) - len(in_a_row)]
    if all(other.run_id != run.run_id for other in in_a_row):
        return None
    if len(in_a_row) < RUNS_IN_A_ROW and any(map(failed_alike, earlier)):  # It has come and gone before.
        return None
    inputs = {other.inputs_json for other in in_a_row}
    used_to_work = any(other.inputs_json in inputs and not failed_alike(other) for other in earlier)
    return Breakage(began(in_a_row[-1]), used_to_work or len(inputs) >= RUNS_IN_A_ROW)


def _source(text: WorkflowText | None, label: str) -> str:
    block = text and text.workflow_or_empty.by_label.get(label)
    return block.text("code") if block else ""
