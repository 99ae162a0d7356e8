"""Telling from a run's record alone that a fallback did the work of its code."""

import json

import pytest

from tests.support.replay import completed
from tests.support.runs import ran, run_of
from workflow_copilot.runs.fallbacks import code_that_fell_back

FAILED, WORKED = ran("fast", "failed", block_type="code"), ran("fast", block_type="code")
BARE = ran("choose", block_type="conditional")
BY_MODEL = ran("read", block_type="extraction", parent_label="choose")
NOT_NESTED = ran("read", block_type="extraction")
POST = ran("post", block_type="http_request")


def reading(name):
    evaluations = [{"original_expression": f"{{{{ {name} is mapping }}}}"}, {"original_expression": None}]
    return ran("choose", block_type="conditional", output=json.dumps({"evaluations": evaluations}))


@pytest.mark.parametrize(
    "blocks",
    [
        [FAILED, reading("fast_output"), BY_MODEL],
        [FAILED, POST, reading("fast"), BY_MODEL],
        [FAILED, BARE, ran("open", block_type="goto_url"), NOT_NESTED],
        [WORKED, reading("fast_output"), POST, *[FAILED, reading("fast_output"), BY_MODEL] * 2],
    ],
    ids=["as Skyvern has it", "a block between", "a client's record", "some passes of a loop"],
)
def test_code_fell_back(blocks):
    assert code_that_fell_back(completed(*blocks, engine_version_id="w_1")) == [FAILED]
    assert not code_that_fell_back(run_of(*blocks))


@pytest.mark.parametrize(
    "blocks",
    [
        [WORKED, reading("fast_output"), BY_MODEL],
        [FAILED, NOT_NESTED],
        [FAILED, reading("faster_output"), BY_MODEL],
        [FAILED, BARE, POST, NOT_NESTED],
        [FAILED, reading("fast_output"), NOT_NESTED],
        [FAILED, reading("fast_output"), ran("read", "failed", parent_label="choose")],
        [FAILED, reading("fast_output"), WORKED, reading("fast_output"), BY_MODEL],
    ],
    ids=["it worked", "passed over", "another question", "no model", "after the merge", "no help", "a later pass"],
)
def test_code_did_not_fall_back(blocks):
    assert not code_that_fell_back(completed(*blocks, engine_version_id="w_1"))
