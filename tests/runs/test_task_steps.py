"""Runs with a task_v2 make one incident and can be replayed, also if they come with their steps unfolded."""

import pytest
import yaml

from tests.support.replay import completed, judge, name, parameter, post, requested, with_runs, workflow
from tests.support.runs import ran, run_of
from tests.support.skyvern import Reading
from tests.support.task_v2 import OUT_OF_STEPS, Own, Task, run_json
from tests.support.turns import DONE, TEST, run_tested, set_field
from workflow_copilot.proof.replay.as_case import as_case
from workflow_copilot.runs.record import failed_block, status_name
from workflow_copilot.runs.task_steps import folded
from workflow_copilot.skyvern.run_json import to_run
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import ImportWorkflowRequest
from workflow_copilot.workflow.text import WorkflowText

BY_TASK = f"task_v2 block failed. failure reason: {OUT_OF_STEPS}"


def task(label, **fields):
    return {"block_type": "task_v2", "label": label, "prompt": "Buy milk", "url": "https://shop.example", **fields}


def wait(label, **fields):
    return {"block_type": "wait", "label": label, "wait_sec": 1, **fields}


def steps(suffix="Ab3dE", parent=""):
    kinds = {"goto_url": "completed", "navigation": "failed"}
    return [ran(f"{kind}_{suffix}", status, block_type=kind, parent_label=parent) for kind, status in kinds.items()]


def failed(*blocks, error=BY_TASK, **fields):
    return run_of(*blocks, error=error, **fields)


def path(run, text, *others):
    result = folded(run, text and WorkflowText(text), [WorkflowText(other) for other in others])
    assert folded(result, text and WorkflowText(text)) == result
    return " ".join(f"{block.label}:{status_name(block.status)}" for block in result.blocks)


TWO = workflow(task("one"), task("two"))
BRANCHES = [
    {"criteria": {"expression": "{{ true }}"}, "next_block_label": "left"},
    {"is_default": True, "next_block_label": "right"},
]
PICK = {"block_type": "conditional", "label": "pick", "branch_conditions": BRANCHES}
EACH = {"block_type": "for_loop", "label": "each", "loop_over_parameter_key": "items", "loop_blocks": [task("buy")]}
LOOP = workflow(EACH, task("last"), parameters=[parameter("items", "json", default_value=[1, 2])])


@pytest.mark.parametrize(
    ("text", "run", "expected"),
    [
        (workflow(wait("a"), task("buy")), failed(ran("a"), *steps()), "a:completed buy:failed"),
        (workflow(wait("a"), task("buy")), failed(ran("a")), "a:completed buy:failed"),
        (workflow(task("buy"), wait("b")), completed(*steps(), ran("b")), "buy:completed b:completed"),
        (workflow(task("buy"), wait("loop_items")), completed(ran("loop_items")), "buy:completed loop_items:completed"),
        (TWO, completed(*steps()), "one:completed two:completed"),
        (TWO, failed(*steps(), *steps("Zz9yX")), "one:completed two:failed"),
        (TWO, failed(*steps()), ":failed"),  # The second may have failed before it made a step.
        (TWO, failed(error="Setup workflow failed."), ""),
        (TWO, run_of(*steps(), *steps("Zz9yX"), status="cancelled"), "one:completed two:cancelled"),
        (workflow(task("buy")), run_of(status="cancelled"), ""),
        (workflow(task("one", continue_on_failure=True), task("two")), failed(*steps()), "one:unspecified two:failed"),
        (workflow(wait("a"), task("buy")), failed(ran("a", "failed"), error="wait block failed."), "a:failed"),
        (
            workflow(task("buy"), wait("b"), wait("end"), finally_block_label="end"),
            failed(*steps(), ran("end")),
            "buy:failed end:completed",
        ),
        (
            workflow(wait("a"), task("end"), finally_block_label="end"),
            failed(ran("a", "failed"), *steps(), error="wait block failed."),
            "a:failed end:unspecified",
        ),
        (
            workflow(task("buy"), task("end"), finally_block_label="end"),
            failed(*steps(), *steps("Zz9yX")),
            ":unspecified :failed",
        ),
        (
            workflow(PICK, task("left"), task("right")),
            failed(ran("pick", output='{"branch_index": 1}'), *steps(parent="pick")),
            "pick:completed right:failed",
        ),
        (workflow(PICK, task("left"), task("right")), failed(ran("pick"), *steps()), "pick:completed :failed"),
        (
            LOOP,
            failed(ran("each"), *steps(parent="each"), *steps("Zz9yX", "each"), *steps("Qq1rS")),
            "each:completed buy:completed buy:completed last:failed",
        ),
        (
            LOOP,
            failed(ran("each", "failed"), *steps(parent="each"), error="for_loop block failed."),
            "each:failed buy:failed",
        ),
        (workflow(task("buy"), wait("b")), failed(*steps(), ran("b", "skipped")), "b:skipped buy:failed"),
    ],
)
def test_the_text_names_a_task_only_where_the_record_decides(text, run, expected):
    assert path(run, text) == expected


def test_a_loops_output_gives_each_pass_its_task():
    loop = to_run(*run_json(Own("each", "for_loop", passes=[[Task("buy", "failed")], [Task("buy", data=4)]]))).blocks[0]
    run = folded(completed(loop, *steps(parent="each")), WorkflowText(LOOP))
    assert path(run, LOOP) == "each:completed buy:failed buy:completed last:completed"
    assert '"extracted_information": 4' in run.blocks[2].output


def test_without_the_text_that_ran_the_failed_task_has_no_label():
    run = failed(ran("navigation_login"), steps()[1])
    latest = workflow(wait("navigation_login"), task("buy"))
    assert path(run, None, latest) == "navigation_login:completed :failed"
    assert path(completed(ran("loop_items")), None) == "loop_items:completed"


# Replay


def telling(body, path="/tell", **fields):
    return workflow(task("buy", **fields), post("tell", path, body))


def told(body):
    return requested("tell", "POST", "https://api.example/tell", body)


def test_a_folded_run_is_replayed_with_the_tasks_output():
    text = telling({"total": "{{ buy_output.extracted_information.total }}"})
    run = completed(to_run(*run_json(Task("buy", data={"total": 3}))).blocks[0], told({"total": "3"}))
    assert name(judge(text.replace('"T"', '"Other"'), run, text)) == "SAME"
    assert name(judge(text.replace(".total }}", ".sum.net }}"), run, text)) == "BROKEN"


def test_a_run_that_was_stored_unfolded_is_replayed_as_far_as_it_can_be_told():
    text, run = telling({"a": 1}), completed(*steps(), told({"a": 1}))
    assert name(judge(text, run, text)) == "SAME"
    assert name(judge(telling({"a": 2}), run, text)) == "CHANGED"
    assert name(judge(text, failed(*steps()), text)) == "SAME"
    (case,) = yaml.safe_load(as_case(run, WorkflowText(text), "old", as_it_ran=False))["cases"]
    assert case["expect"]["path"] == ["buy", "tell"]

    lenient = telling({"a": 1}, continue_on_failure=True)
    assert judge(lenient, run, lenient).reason == 'The record does not show how "buy" ended.'
    assert "which task_v2" in judge(TWO, failed(*steps()), TWO).reason


def test_a_pass_that_failed_before_it_acted_gets_no_mock_in_a_case():
    each = EACH | {"loop_blocks": [task("buy", prompt="{{ current_value }}", continue_on_failure=True)]}
    text = workflow(each, parameters=[parameter("items", "json", default_value=["", "Milk"])])
    run = to_run(*run_json(Own("each", "for_loop", passes=[[Task("buy", "failed", "")], [Task("buy", data=4)]])))
    (case,) = yaml.safe_load(as_case(run, WorkflowText(text), "loop", as_it_ran=True))["cases"]
    assert case["blocks"]["buy"]["output"]["extracted_information"] == 4


# In the service


@pytest.fixture
async def service(start, database_url, skyvern):
    return await start(database_url, skyvern_url=skyvern.url)


async def incidents(service):
    listed = await service.activity.ListIncidents(pb.ListIncidentsRequest())
    return [(incident.failed_block_label, incident.run_count) for incident in listed.incidents]


async def test_three_equal_failures_that_are_recorded_make_one_incident(service):
    runs = [failed(*steps(suffix), run_id=suffix) for suffix in ("aaaaa", "bbbbb", "ccccc")]
    await with_runs(service, telling({}), runs)
    assert await incidents(service) == [("buy", 3)]

    answer = await service.activity.GenerateActivityStatus(pb.GenerateActivityStatusRequest(run=runs[0]))
    assert (answer.activity_status.failed_block_label, answer.activity_status.rule) == ("buy", "step-limit")


async def test_three_that_are_synced_do_too_and_have_the_page_of_their_child_run(service, skyvern):
    skyvern_id = skyvern.save({"title": "T", "workflow_definition": {"parameters": [], "blocks": [task("buy")]}})
    await service.workflows.ImportWorkflow(ImportWorkflowRequest(skyvern_workflow_id=skyvern_id))
    for number in range(3):
        buy = Task("buy", "failed", actions=[{"action_type": "click"}])
        state, timeline = run_json(buy, status="failed")
        run_id = skyvern.add_run(skyvern_id, Reading("failed", timeline, BY_TASK, fields={"output": state["output"]}))
        page = {"artifact_id": f"a_{number}", "artifact_type": "html_scrape", "content": "<title>Shop</title>Sold out"}
        skyvern.child_artifacts[buy.child_run] = [page]
    await service.activity.SyncRuns(pb.SyncRunsRequest())

    assert await incidents(service) == [("buy", 3)]
    run = (await service.activity.GetRun(pb.GetRunRequest(run_id=run_id))).run
    assert (failed_block(run).label, run.block_count, run.page.earlier_block_label) == ("buy", 1, "")
    assert (run.page.title, run.page.actions[0].action_type) == ("Shop", "click")
    assert "Sold out" in run.page_html


@pytest.mark.parametrize("status", ["failed", "running"])
async def test_a_test_run_names_the_task_that_failed_or_was_cut_off(start, model, skyvern, status):
    service = await start(skyvern_url=skyvern.url, test_run_seconds=0.3)
    state, timeline = run_json(Task("buy", "failed"), status=status)
    outputs = {"output": state["output"]} if status == "failed" else {}
    skyvern.outcomes = [[Reading(status, timeline, state["failure_reason"], fields=outputs)]]
    edit = set_field("buy", "prompt", "Buy tea")
    await run_tested(service, model, edit, TEST, DONE, DONE, workflow_yaml=workflow(task("buy")))

    run = (await service.activity.GetRun(pb.GetRunRequest(run_id=next(iter(skyvern.runs))))).run
    assert (run.failed_block_label, run.block_count) == ("buy", 1)
