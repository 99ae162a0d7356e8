"""Runs, and the model's verdicts on them, written in a line."""

import asyncio
import contextlib
import json
from unittest import mock

from workflow_copilot.testing import Step, server
from workflow_copilot.v1.activity_pb2 import BlockRun, Run

NO_CREDITS = "You have no credits left to run an agent."


def ran(label, status="completed", **fields):
    return BlockRun(label=label, status=f"RUN_STATUS_{status.upper()}", **{"block_type": "task", **fields})


def run_of(*blocks, run_id="run-1", status="failed", error="The table was empty", **fields):
    return Run(run_id=run_id, status=f"RUN_STATUS_{status.upper()}", error=error, blocks=blocks, **fields)


def verdict(score=0.3, summary="It found no invoices.", *, delay=0, **fields):
    answer = {"summary": summary, "failure_category": "no_result", "next_step": "Check the month.", **fields}
    return Step(text=json.dumps({**answer, "correctness_score": score}), delay=delay)


@contextlib.contextmanager
def answers_held():
    """Let the scripted model take requests, but hold its answers back until the block is left."""
    released, stream = asyncio.Event(), server._stream

    async def stream_later(*arguments):
        await released.wait()
        await stream(*arguments)

    try:
        with mock.patch.object(server, "_stream", stream_later):
            yield
    finally:
        released.set()
