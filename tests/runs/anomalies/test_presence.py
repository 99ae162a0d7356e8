"""What is still noticed after the prompt of a block with no schema is reworded."""

import json

import pytest

from tests.support.history import OPEN, RESOLVED, edit
from tests.support.ledger import USUAL_RUNS, Ledger, invoices
from tests.support.runs import ran

TEXT = """\
title: Read the invoices
workflow_definition:
  parameters: []
  blocks:
    - {block_type: extraction, label: read, url: "https://portal.example", data_extraction_goal: Read the invoices}
"""


async def extracts(ledger, data, version, status="completed"):
    run = ledger.run_of(version=version)
    output = json.dumps({"extracted_information": data, "downloaded_files": []})
    run.blocks[0].CopyFrom(ran("read", status, block_type="extraction", output=output))
    run.status = run.blocks[0].status
    return await ledger.put(run)


@pytest.mark.parametrize(
    ("data", "lack"),
    [
        (None, "data"),
        ({"total": "N/A"}, "data"),
        ({"invoices": [], "count": 0}, "rows"),
        ({"invoices": [{"id": 7}], "errors_seen": []}, ""),
        ({"total": 12.5}, ""),
    ],
)
async def test_a_fix_may_give_other_fields_but_must_read_something(service, data, lack):
    ledger = await Ledger.of(service, TEXT)
    for number in range(USUAL_RUNS):
        await extracts(ledger, {"rows": invoices(number)}, 1)
    failure = (await extracts(ledger, None, 1, "failed")).incident_id
    await edit(ledger, TEXT.replace("goal: Read the", "goal: List all open"))
    for _ in range(2):
        said = [one.description for one in (await extracts(ledger, data, 2)).anomalies]
        assert said == ([f'The output of "read" has no {lack}, where it always had some.'] if lack else [])
    states = {one.incident_id: one.state for one in await ledger.incidents()}
    assert states[failure] == (OPEN if lack else RESOLVED)
