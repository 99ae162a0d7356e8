"""What the model is told of its edits."""

import pytest

from tests.support.sketch import block, fork, loop, wired, workflow
from workflow_copilot.copilot import draft_jobs
from workflow_copilot.workflow import WorkflowText


def told(text, *edits):
    return draft_jobs.edit(WorkflowText(text), list(edits)).changes


def test_a_field_that_is_gone_is_called_removed():
    text = workflow(block("pause", continue_on_failure=True), description="Old")
    assert told(
        text,
        {"op": "unset", "label": "pause", "field": "continue_on_failure"},
        {"op": "set", "label": "pause", "field": "wait_sec", "value": 2},
        {"op": "unset_setting", "field": "description"},
    ).splitlines() == [
        "- changed the settings: description removed",
        '- changed block "pause": wait_sec, continue_on_failure removed',
    ]


STOP = block("stop", "terminate", reason="Not paid")


@pytest.mark.parametrize(
    ("arm", "remark"),
    [
        ([STOP], " [terminates]"),
        ([block("log", next_block_label="stop"), STOP], " [terminates]"),
        ([block("fail", "code", code="raise Exception('Not paid')")], " [fails]"),
        ([block("log")], ""),
        ([fork("again", "{{ 1 }}", "stop", "notify"), STOP], ""),
    ],
)
def test_a_branch_that_terminates_is_not_said_to_meet_the_others(arm, remark):
    first = arm[0]["label"]
    added = [fork("paid", "{{ 1 }}", "notify", first), *arm]
    edits = [{"op": "add_block", "block": each} for each in added]
    edits[0]["after"] = "open"
    assert (
        f'added block "paid" (branch -> notify, default -> {first}{remark}; branches that go on meet at notify)'
        in told(workflow(block("open"), block("notify")), *edits)
    )


def test_a_block_is_said_to_be_behind_a_branch_that_ends_the_pass():
    text = workflow(loop("each", "{{ [1] }}", fork("paid", "{{ 1 }}", None, "buy"), block("buy")))
    assert (
        'added block "log" (next -> the end of a pass of each; '
        'branch 0 of block "paid" has no link and ends the pass before it)'
    ) in told(text, {"op": "add_block", "block": block("log"), "parent": "each"})


@pytest.mark.parametrize(
    ("before", "edit", "line"),
    [
        ("c?x, x", {"op": "add_block", "block": block("n"), "after": "c"}, "led to the end, and now leads to n"),
        ("c?x,>m x m", {"op": "remove_block", "label": "m"}, "led to m, and now leads to the end"),
        # The edit touches only the outer conditional, whose merge point serves the inner one.
        (
            "o?c,y c?x, x y",
            {"op": "add_block", "block": block("n"), "after": "o"},
            "led to the end, and now leads to n",
        ),
    ],
)
def test_a_branch_with_no_link_that_comes_to_mean_another_thing_is_reported_first(before, edit, line):
    assert told(wired(before), edit).startswith(f'- the default branch of block "c" {line}\n')
