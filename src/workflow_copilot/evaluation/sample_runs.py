"""Failed runs of the tasks' workflows."""

import json
from typing import Any

from workflow_copilot.v1.activity_pb2 import BlockRun, Run, RunStatus
from workflow_copilot.workflow import read_workflow


def failed_run(workflow: str, path: str, reason: str, *, page: str = "", **outputs: Any) -> Run:
    """`path` is the labels of the blocks that ran, of which the last failed. `outputs` are by label."""
    types = {block.label: block.type for block in read_workflow(workflow).blocks}
    blocks = [
        BlockRun(
            label=label,
            block_type=types[label],
            status=RunStatus.RUN_STATUS_COMPLETED,
            output=json.dumps(outputs[label]) if label in outputs else "",
        )
        for label in path.split()
    ]
    blocks[-1].status, blocks[-1].failure_reason = RunStatus.RUN_STATUS_FAILED, reason
    error = f"{blocks[-1].block_type} block failed. failure reason: {reason}"
    return Run(engine="skyvern", status=RunStatus.RUN_STATUS_FAILED, error=error, blocks=blocks, page_html=page)
