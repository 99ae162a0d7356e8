"""Skyvern's JSON for runs with task_v2 blocks, in the shapes of a real 1.0.56 server."""

import itertools
import random
import string

from tests.support.skyvern import entry

OUT_OF_STEPS = "Reached the max number of 2 steps."
_numbers = itertools.count(100)


class Task:
    """One execution of a task_v2. Its `trace` is what the timeline shows: a step for each word, or a "thought"."""

    def __init__(self, label, status="completed", trace="goto_url thought navigation", data=None, **step_fields):
        number = next(_numbers)
        self.label, self.child_run = label, f"wr_child{number}"
        reason = None if status == "completed" else OUT_OF_STEPS
        self.output = {"task_id": f"tsk_v2_{number}", "status": status, "summary": None}
        self.output |= {"extracted_information": data, "failure_reason": reason}
        self.entries = [self._entry(kind, step_fields) for kind in trace.split()]

    def _entry(self, kind, fields):
        if kind == "thought":
            thought = {"task_id": self.output["task_id"], "workflow_run_id": self.child_run}
            return {"type": "thought", "attempt": 1, "block": None, "thought": thought, "children": []}
        label = f"{kind}_{''.join(random.choices(string.ascii_letters + string.digits, k=5))}"
        return entry(label, block_type=kind, workflow_run_id=self.child_run, **({} if kind == "goto_url" else fields))


class Own:
    """One execution of any other block. `inside` is what a conditional ran, and `passes` what a loop did."""

    def __init__(self, label, block_type="wait", status="completed", output=None, inside=(), passes=(), **fields):
        self.label, self.inside = label, [*inside, *itertools.chain.from_iterable(passes)]
        self.output = [[_item(one) for one in _with_inner(ran)] for ran in passes] or output
        self.entries = [
            entry(label, status, block_type, timeline_of(*self.inside), output=self.output, task_id=None, **fields)
        ]


def _item(execution):
    return {"output_parameter": {"key": f"{execution.label}_output"}, "output_value": execution.output}


def _with_inner(executions):
    """List the executions, each followed by those in its branch."""
    for one in executions:
        yield one
        if isinstance(one, Own) and not isinstance(one.output, list):
            yield from _with_inner(one.inside)


def timeline_of(*executions):
    return [item for one in executions for item in one.entries][::-1]


def outputs_of(*executions):
    outputs = {}
    for one in executions:
        outputs |= outputs_of(*getattr(one, "inside", ())) if isinstance(one.output, list) else {}
        outputs |= {f"{one.label}_output": one.output} if one.output is not None else {}
        outputs |= {} if isinstance(one.output, list) else outputs_of(*getattr(one, "inside", ()))
    return outputs


def run_json(*executions, status="completed", error=None):
    """Return the state and the timeline of a run. Unless `error` says otherwise, a task ended one that failed."""
    error = error or (f"task_v2 block failed. failure reason: {OUT_OF_STEPS}" if status == "failed" else None)
    state = {"run_id": "wr_1", "status": status, "failure_reason": error, "output": outputs_of(*executions)}
    return state, timeline_of(*executions)
