"""Judges a run for a rerun, with no service."""

import time

from workflow_copilot.incidents.reruns.effects import Plan, find_each
from workflow_copilot.v1.activity_pb2 import RerunHoldReason
from workflow_copilot.workflow.text import WorkflowText


def findings(run, that_ran, published=None, *, safe=(), earlier=()):
    """What can be said of a run without pages. `earlier` are its earlier tries, on the same text."""
    ran = that_ran and WorkflowText(that_ran)
    options = Plan(WorkflowText(published) if published else ran, frozenset(safe), run_code=False)
    (found,) = find_each(options, [[(one.SerializeToString(), ran) for one in (*earlier, run)]], time.monotonic() + 60)
    return found


def reasons(rerun):
    return [RerunHoldReason.Name(hold.reason).removeprefix("RERUN_HOLD_REASON_") for hold in rerun.holds]


def held(*arguments, **options):
    """The reasons for which a run is held, with "SUSPECT" for each that pages could clear."""
    found = findings(*arguments, **options)
    return reasons(found.rerun) + ["SUSPECT"] * len(found.suspects)
