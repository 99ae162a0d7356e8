"""The steps of a task_v2 are folded into one execution, named by the run's outputs."""

import json

import pytest

from tests.support.task_v2 import OUT_OF_STEPS, Own, Task, run_json
from workflow_copilot.runs.record import failed_block, status_name
from workflow_copilot.skyvern.run_json import add_actions, to_run, walk
from workflow_copilot.skyvern.task_v2 import fold


def path(state, timeline):
    folded = fold(state, timeline)
    assert fold(state, folded) == folded
    return " ".join(f"{block.label}:{status_name(block.status)}" for block in to_run(state, timeline).blocks)


def vanished(label):
    return Task(label, "failed", trace="")


def thoughtless(label):
    return Task(label, "failed", trace="goto_url")


def ok(label):
    return Own(label, output={"success": True})


@pytest.mark.parametrize(
    ("executions", "expected"),
    [
        ([ok("a"), Task("buy"), ok("b")], "a:completed buy:completed b:completed"),
        ([Task("one"), Task("two", trace="thought")], "one:completed two:completed"),
        ([Task("one", "failed"), Task("two", "terminated")], "one:failed two:terminated"),
        ([ok("a"), vanished("buy"), ok("b")], "a:completed buy:failed b:completed"),
        ([Own("no_output"), vanished("buy")], "no_output:completed buy:failed"),
        ([vanished("one"), Task("two"), thoughtless("three")], "one:failed two:completed three:failed"),
        ([thoughtless("one"), vanished("two"), thoughtless("three")], "one:failed two:failed three:failed"),
        (
            [Own("pick", "conditional", output={"branch_index": 1}, inside=[Task("right")]), ok("b")],
            "pick:completed right:completed b:completed",
        ),
        (
            [Own("each", "for_loop", passes=[[Task("buy"), ok("b")], [vanished("buy"), ok("b")]]), Task("last")],
            "each:completed buy:completed b:completed buy:failed b:completed last:completed",
        ),
        (
            [Own("out", "for_loop", passes=[[Own("in", "while_loop", passes=[[Task("buy")], [thoughtless("buy")]])]])],
            "out:completed in:completed buy:completed buy:failed",
        ),
        (  # A task that fails before it has a child run stays in the timeline as itself.
            [Own("each", "for_loop", passes=[[vanished("buy")], [Own("buy", "task_v2", "failed")], [Task("buy")]])],
            "each:completed buy:failed buy:failed buy:completed",
        ),
        ([ok("loop_items"), Task("navigation_login")], "loop_items:completed navigation_login:completed"),
    ],
)
def test_each_task_is_one_execution_in_its_place(executions, expected):
    assert path(*run_json(*executions)) == expected


def test_each_pass_of_a_loop_has_its_own_output():
    run = to_run(*run_json(Own("each", "for_loop", passes=[[Task("buy", data=price)] for price in (3, 4)])))
    outputs = [(block.parent_label, json.loads(block.output)["extracted_information"]) for block in run.blocks[1:]]
    assert outputs == [("each", 3), ("each", 4)]


def test_a_block_that_hands_on_a_tasks_output_is_no_task():
    task = Task("buy")
    run = to_run(*run_json(task, Own("copy", "code", output=task.output)))
    assert [(block.label, block.block_type) for block in run.blocks] == [("buy", "task_v2"), ("copy", "code")]


@pytest.mark.parametrize(("status", "shown"), [("running", "running"), ("canceled", "cancelled"), ("failed", "failed")])
def test_a_task_without_an_output_gets_no_label(status, shown):
    state, timeline = run_json(vanished("one"), Task("two"), status=status)
    del state["output"]["two_output"]
    assert path(state, timeline) == f"one:failed :{shown}"


def test_only_the_last_attempt_counts_even_if_it_left_no_entry():
    _, first_attempt = run_json(Task("one"), ok("b"), status="failed")
    state, _ = run_json(vanished("one"), status="failed")
    assert path(state | {"attempt": 2}, first_attempt) == "one:failed"

    state, second_attempt = run_json(Task("one"))
    timeline = [entry | {"attempt": 2} for entry in second_attempt] + first_attempt
    assert path(state | {"attempt": 2}, timeline) == "one:completed"


def test_a_task_that_was_started_by_itself_keeps_its_steps():
    state, timeline = run_json(Task("buy"))
    blocks = to_run(state | {"run_id": "tsk_v2_1", "output": None}, timeline).blocks
    assert [block.block_type for block in blocks] == ["goto_url", "navigation"]


def test_the_actions_of_all_steps_are_kept_in_order():
    password = {"tagName": "input", "attributes": {"type": "password"}}
    typing = {"action_type": "input_text", "text": "plum tree", "skyvern_element_data": password}
    task = Task("buy", "failed", "goto_url navigation thought", actions=[{"action_type": "click"}, typing])
    task.entries[0]["block"] |= {"status": "failed", "failure_reason": "It did not load"}
    state, timeline = run_json(task, status="failed")
    run = to_run(state, timeline)
    add_actions(run, fold(state, timeline), 0)
    assert [(action.action_type, action.response) for action in run.page.actions] == [
        ("goto_url", "It did not load"),
        ("input_text", ""),
        ("click", ""),
    ]
    assert run.typed_passwords == ["plum tree"]


def test_steps_that_could_be_those_of_either_task_go_to_neither():
    folded = fold(*run_json(vanished("one"), thoughtless("two")))
    assert not any(block.get("block_workflow_run_id") for block, _ in walk(folded))


def test_without_a_timeline_the_task_that_ended_the_run_is_named_and_no_other():
    state, _ = run_json(ok("a"), Task("buy", "failed"), status="failed")
    block = failed_block(to_run(state))
    assert (block.label, block.failure_reason) == ("buy", OUT_OF_STEPS)
    assert failed_block(to_run(state | {"failure_reason": "code block failed. failure reason: x"})) is None


@pytest.mark.parametrize(
    "odd", [None, 7, "x", [[7]], [[{"output_parameter": 1}]], {"task_id": "tsk_v2_1", "status": []}]
)
def test_odd_outputs_are_read_as_far_as_they_go(odd):
    loop = Own("each", "for_loop", output=odd, inside=[thoughtless("buy")])
    state, timeline = run_json(loop)
    assert path(state | {"output": {"each_output": odd}}, timeline) == "each:completed :unspecified"
