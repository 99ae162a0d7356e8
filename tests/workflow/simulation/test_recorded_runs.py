"""Each workflow in runs/ has a cases file whose `expect` is what Skyvern 1.0.56 really did."""

from pathlib import Path

import pytest

from workflow_copilot.workflow import read_workflow
from workflow_copilot.workflow.simulation.cases.judging import run_case
from workflow_copilot.workflow.simulation.cases.reading import read_cases

RECORDS = sorted((Path(__file__).parent / "runs").glob("*.cases.yaml"))


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.name.removesuffix(".cases.yaml"))
def test_the_simulator_does_what_skyvern_did(record):
    workflow = read_workflow(record.with_name(record.name.replace(".cases", "")).read_text())
    cases = read_cases(record.read_text(), workflow)
    assert cases
    for case in cases:
        assert {"outcome", "path", "requests"} <= case.expect.keys()
        assert [str(difference) for difference in run_case(workflow, case).differences] == []
