"""Runs that completed with wrong data: no change harms them, and few are shown to fix them."""

import pytest

from tests.support.replay import changed
from tests.support.shifted import FIX, READING, reading_with, with_shifted_run
from workflow_copilot.proof.report import details, hold_reasons, refusals
from workflow_copilot.v1.activity_pb2 import ReplayRunsRequest

GUARD = f"if not cells[0].startswith('INV'):\n    raise Exception('Not a number')\n{READING}"
NO_PROOF = "changes 1 run with wrong data, with no proof that it is now right"


@pytest.mark.parametrize(
    ("code", "clause", "reason"),
    [
        (f"{READING}  # As it was.", "the data of 1 run is still wrong", "would still be wrong"),
        (FIX, "fixes the data of 1 run", "like that of good runs"),
        (GUARD, NO_PROOF, "It would now stop"),
        (changed(FIX, {"cells[-2]": "cells[0]"}), NO_PROOF, "nothing shows"),
        (f"if len(cells) > 2:\n    cells = ['INV-4711', '12.50']\n{READING}", NO_PROOF, "written in the workflow"),
    ],
    ids=["no fix", "a fix", "a guard", "half a fix", "made-up data"],
)
async def test_a_fix_is_not_held_to_wrong_data(service, code, clause, reason):
    workflow_id, _ = await with_shifted_run(service)
    request = ReplayRunsRequest(workflow_id=workflow_id, workflow_yaml=reading_with(code))
    report = (await service.activity.ReplayRuns(request)).report
    assert report.summary.startswith(f"{clause}; 30 good runs unchanged"), details(report)
    assert [run.run_id for run in report.runs if run.wrong_data] == ["shifted"] and reason in details(report)[0]
    assert not hold_reasons(report) and not list(refusals(report, strict=True, refuse_broken=True))
