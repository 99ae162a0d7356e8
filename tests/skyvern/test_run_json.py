"""Skyvern's account of a run becomes our Run."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.calls import refused
from tests.support.skyvern import Fault, Reading, ago, entry
from workflow_copilot.runs.record import check
from workflow_copilot.skyvern.last_page import MAX_ARTIFACT_BYTES
from workflow_copilot.skyvern.run_json import is_skyvern_run, to_run
from workflow_copilot.v1.activity_pb2 import GetRunRequest, RunStatus
from workflow_copilot.v1.workflow_pb2 import ImportWorkflowRequest

ERROR = "for_loop block failed. failure reason: HTTP 500"
TIMELINE = [
    entry("tidy"),
    entry(
        "each",
        "failed",
        "for_loop",
        failure_reason="HTTP 500",
        children=[
            entry("get", "failed", "http_request", failure_reason="HTTP 500", error_codes=["DOWN"]),
            {"type": "thought", "block": None, "thought": {}, "children": []},
            entry("get", output={"headers": {}, "status_code": 200, "response_body": "é", "body": "é"}),
        ],
    ),
    entry("optional", "failed", failure_reason="No banner", error_codes=["NO_BANNER"], continue_on_failure=True),
]
DOCUMENT = {"title": "Orders", "description": "Fetch them", "workflow_definition": {"parameters": [], "blocks": []}}


def test_a_nested_timeline_is_flattened_oldest_first():
    state = {"run_id": "wr_1", "status": "failed", "failure_reason": ERROR, "started_at": "2026-01-01T10:00:00.25"}
    run = to_run(state | {"run_request": {"parameters": {"order": 2**70}}}, TIMELINE)
    assert [(block.label, block.parent_label) for block in run.blocks] == [
        ("optional", ""),
        ("each", ""),
        ("get", "each"),
        ("get", "each"),
        ("tidy", ""),
    ]
    assert run.blocks[2].output == '{"status_code": 200, "body": "é", "headers": {}}'
    assert run.blocks[3].status == RunStatus.RUN_STATUS_FAILED
    assert run.error_codes == ["DOWN"]
    assert json.loads(run.inputs_json) == {"order": 2**70}
    assert run.start_time.ToJsonString() == "2026-01-01T10:00:00.250Z"


def test_the_block_where_inner_branches_meet_keeps_its_place_in_time():
    def at(second, label, *children):
        return entry(label, children=children, created_at=f"2026-01-01T10:00:0{second}.5")

    timeline = [at(3, "inner_merge"), at(1, "outer", at(4, "outer_merge"), at(2, "inner"))]
    run = to_run({"run_id": "wr_1", "status": "completed"}, timeline)
    assert [block.label for block in run.blocks] == ["outer", "inner", "inner_merge", "outer_merge"]


def test_codes_come_from_the_errors_of_what_ended_the_run():
    def result(code, reason):
        return {"status": "failed", "failure_reason": reason, "errors": [{"error_code": code}, "odd", {}]}

    outputs = {"buy": result("REACH_MAX_STEPS", "Gave up"), "sign_in": result("OTP_TIMEOUT", "No code")}
    timeline = [entry(label, "failed", failure_reason=o["failure_reason"], output=o) for label, o in outputs.items()]
    state = {"status": "failed", "failure_reason": "task block failed. failure reason: Gave up"}
    errors = {"errors": [{"error_code": "OTP_TIMEOUT"}, {"error_code": "REACH_MAX_STEPS"}]}
    polled = state | errors | {"output": {f"{label}_output": output for label, output in outputs.items()}}
    for run in (to_run(state, timeline), to_run(polled, timeline), to_run(polled)):
        assert run.error_codes == ["REACH_MAX_STEPS"]
        assert {block.label: block.error_codes for block in run.blocks}["sign_in"] == ["OTP_TIMEOUT"]
    assert to_run(state | errors).error_codes == ["OTP_TIMEOUT", "REACH_MAX_STEPS"]


def test_only_the_latest_attempt_counts():
    run = to_run({"status": "completed"}, [entry("get") | {"attempt": 2}, entry("get", "failed")])
    assert [block.status for block in run.blocks] == [RunStatus.RUN_STATUS_COMPLETED]


@pytest.mark.parametrize(
    ("state", "ended_seconds_ago", "tidying_seconds", "status"),
    [
        ({"status": "failed", "retry_pending": True}, 5, 9, "RUNNING"),
        ({"status": "failed"}, 5, 4, "RUNNING"),
        ({"status": "failed"}, 3601, 3600, "FAILED"),
        ({"status": "timed_out"}, 5, 9, "TIMED_OUT"),
        ({"status": "canceled"}, 5, 4, "CANCELLED"),
    ],
)
def test_a_run_has_not_ended_while_a_retry_or_its_finally_block_is_to_come(
    state, ended_seconds_ago, tidying_seconds, status
):
    tidy = entry("tidy", "running", created_at=ago(seconds=tidying_seconds))
    run = to_run(state | {"finished_at": ago(seconds=ended_seconds_ago)}, [tidy])
    assert RunStatus.Name(run.status) == f"RUN_STATUS_{status}"


def test_a_webhooks_body_is_a_run():
    body = {"workflow_run_id": "wr_1", "status": "completed", "workflow_title": "T", "outputs": {"get_output": [1]}}
    assert is_skyvern_run(body) and not is_skyvern_run({"run_id": "1", "status": "RUN_STATUS_FAILED"})
    run = to_run(body)
    assert (run.run_id, run.goal, run.blocks[0].label, run.blocks[0].output) == ("wr_1", "T", "get", "[1]")


VALUES = st.sampled_from(
    [None, 1, True, "", "\ud83d\x00", "failed", "9999-12-31T23:59:59-23:00", [], [3, "x"], {"a": 1}]
)
STATE_FIELDS = ["failure_reason", "run_request", "parameters", "output", "started_at", "finished_at", "workflow_title"]
BLOCKS = st.dictionaries(st.sampled_from(list(entry("x")["block"])), VALUES)
ENTRIES = st.fixed_dictionaries({"block": BLOCKS | VALUES, "children": VALUES})


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.dictionaries(st.sampled_from(STATE_FIELDS), VALUES), st.lists(ENTRIES | VALUES, max_size=3))
def test_fields_of_any_type_make_a_well_formed_run(state, timeline):
    check(to_run(state | {"status": "failed"}, timeline), 1 << 20)


def artifact(number, block, artifact_type, content):
    item = {"artifact_id": f"a_{number}", "artifact_type": artifact_type, "created_at": f"2026-01-0{number}"}
    return item | {"task_id": f"tsk_{block}", "content": content}


async def test_a_run_that_is_not_stored_is_fetched_once_with_its_page_and_workflow(connected, skyvern):
    skyvern_id = skyvern.save(DOCUMENT)
    imported = await connected.workflows.ImportWorkflow(ImportWorkflowRequest(skyvern_workflow_id=skyvern_id))
    artifacts = [
        artifact(1, "get", "visible_elements_tree", "earlier"),
        artifact(2, "get", "visible_elements_tree", "where it failed"),
        artifact(3, "get", "screenshot_llm", "picture"),
        artifact(4, "tidy", "visible_elements_tree", "after signing out"),
    ]
    run_id = skyvern.add_run(skyvern_id, Reading("failed", TIMELINE, ERROR), artifacts=artifacts)
    for _ in range(2):
        run = (await connected.activity.GetRun(GetRunRequest(run_id=run_id))).run
        assert (run.workflow_id, run.failed_block_label) == (imported.workflow.workflow_id, "get")
        assert run.page_html == "where it failed"
    assert len(skyvern.sent(f"GET /v1/runs/{run_id}")) == 1


async def test_a_tree_that_is_too_large_gives_way_to_the_smaller_one(connected, skyvern):
    tree = artifact(1, "get", "visible_elements_tree", "[" + " " * MAX_ARTIFACT_BYTES + "]")
    artifacts = [tree, artifact(2, "get", "visible_elements_tree_in_prompt", "<p>Hi</p>")]
    run_id = skyvern.add_run(skyvern.save(DOCUMENT), Reading("failed"), artifacts=artifacts)
    assert (await connected.activity.GetRun(GetRunRequest(run_id=run_id))).run.page_html == "<p>Hi</p>"


async def test_a_run_of_an_unlinked_workflow_takes_its_goal_from_skyvern(connected, skyvern):
    run_id = skyvern.add_run(skyvern.save(DOCUMENT), Reading("completed"))
    run = (await connected.activity.GetRun(GetRunRequest(run_id=run_id))).run
    assert (run.workflow_id, run.goal) == ("", "Orders: Fetch them")


async def test_an_outage_is_not_mistaken_for_a_missing_run_or_page(connected, skyvern):
    page = artifact(1, "get", "html_scrape", "<p>Hi</p>")
    request = GetRunRequest(run_id=skyvern.add_run(skyvern.save(DOCUMENT), Reading("completed"), artifacts=[page]))
    skyvern.faults.append(Fault("GET /v1/artifacts/.*", times=1))
    with refused("UNAVAILABLE", "SKYVERN_UNAVAILABLE"):
        await connected.activity.GetRun(request)
    assert (await connected.activity.GetRun(request)).run.page_html == "<p>Hi</p>"
    with refused("NOT_FOUND", "RUN_NOT_FOUND"):
        await connected.activity.GetRun(GetRunRequest(run_id="wr_404"))
