"""A proposal, and the model, are told of the scripts that a change drops."""

import pytest

from tests.support.replay import completed, extract, with_runs, workflow
from tests.support.turns import DONE, send, set_field, told
from workflow_copilot.v1 import proposal_pb2 as pb

TEXT = workflow(extract("first"), extract("second"), extract("third"))


@pytest.mark.parametrize(
    ("text", "runs", "is_told"),
    [
        (TEXT.replace('"title"', '"run_with": "code", "title"'), [], True),
        (TEXT, [completed(with_scripts=True)], True),
        (TEXT, [completed(), completed(run_id="test", with_scripts=True, copilot_test=True)], False),
    ],
    ids=["by its setting", "by its runs", "not at all"],
)
async def test_only_a_workflow_that_runs_with_scripts_gets_the_notice(service, model, text, runs, is_told):
    workflow_id = await with_runs(service, text, runs)
    model.play(set_field("second", "data_extraction_goal", "Read the date"), DONE)
    proposal = (await send(service, workflow_id=workflow_id))[-1].completed.proposal

    assert proposal.HasField("dropped_scripts") == is_told
    assert ('cached scripts of "second" and "third"' in told(model.requests[-1])) == is_told
    if is_told:
        dropped = proposal.dropped_scripts
        assert (dropped.block_labels, dropped.cause_block_label) == (["second", "third"], "second")
        assert dropped.cause == pb.DROPPED_SCRIPTS_CAUSE_BLOCK_CHANGED
