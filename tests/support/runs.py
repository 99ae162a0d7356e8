"""Runs, and the model's verdicts on them, written in a line."""

import json

from workflow_copilot.testing import Step
from workflow_copilot.v1.activity_pb2 import BlockRun, Run

NO_CREDITS = "You have no credits left to run an agent."


def ran(label, status="completed", **fields):
    return BlockRun(label=label, status=f"RUN_STATUS_{status.upper()}", **{"block_type": "task", **fields})


def run_of(*blocks, run_id="run-1", status="failed", error="The table was empty", **fields):
    return Run(run_id=run_id, status=f"RUN_STATUS_{status.upper()}", error=error, blocks=blocks, **fields)


def verdict(score=0.3, summary="It found no invoices.", *, delay=0, **fields):
    answer = {"summary": summary, "failure_category": "no_result", "next_step": "Check the month.", **fields}
    return Step(text=json.dumps({**answer, "correctness_score": score}), delay=delay)
