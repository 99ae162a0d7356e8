"""The model tests its draft: only if allowed, at most once, and with nothing left behind."""

import json
import threading

import grpc
import pytest

from tests.support.calls import eventually
from tests.support.service import Process
from tests.support.skyvern import KEY, Fault, Reading, entry
from tests.support.terminal import Terminal
from tests.support.turns import (
    DONE,
    TEST,
    WORKFLOW,
    accept,
    call,
    is_swept,
    kind,
    open_turn,
    read_until,
    resume,
    run_tested,
    send,
    set_field,
    set_wait,
    told,
    waiting,
    watch,
)
from workflow_copilot.runs import scratch
from workflow_copilot.testing import Script
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.activity_pb2 import BackfillActivityStatusesRequest, GetRunRequest, RunStatus
from workflow_copilot.v1.proposal_pb2 import HoldReason, ProposalState, Verification
from workflow_copilot.v1.turn_pb2 import Stage, UserAction
from workflow_copilot.workflow import load

START = "POST /v1/run/workflows"
RUNNING = Reading("running", [entry("open", "running")])
PASSED = Reading("completed", [entry("pause"), entry("open")])
FAILED = Reading("failed", [entry("pause", "failed", failure_reason="No table")], "wait block failed: No table")


def result_of_test(events):
    return next(e.tool_result for e in events if kind(e) == "tool_result" and e.tool_result.name == "test_run")


async def test_a_passing_test_is_streamed_recorded_and_removed(start, database_url, model, skyvern):
    service = await start(database_url, skyvern_url=skyvern.url)
    skyvern.outcomes = [[RUNNING, RUNNING, PASSED]]
    yaml = WORKFLOW + "webhook_callback_url: https://hooks.example/done\nproxy_location: NONE\n"
    steps = set_wait(9), TEST, TEST, DONE
    events = await run_tested(service, model, *steps, workflow_yaml=yaml, test_parameters_json='{"month": "May"}')

    proposal = events[-1].completed.proposal
    assert proposal.verification == Verification.VERIFICATION_TEST_PASSED
    progress = [(e.progress.block_label, e.progress.message) for e in events if e.progress.stage == Stage.STAGE_TESTING]
    assert progress[1:] == [("open", "open: running"), ("open", "open: completed"), ("pause", "pause: completed")]
    (started,), ((saved,),) = skyvern.sent(START), skyvern.versions.values()
    assert (started["parameters"], started["proxy_location"]) == ({"month": "May"}, "NONE")
    assert saved["workflow_definition"] == load(proposal.workflow_yaml)["workflow_definition"] | {
        "browser_settings": None
    }
    assert saved["webhook_callback_url"] is None and not skyvern.live

    run = (await service.activity.GetRun(GetRunRequest(run_id=proposal.test_run_id))).run
    assert run.copilot_test and run.workflow_id == proposal.workflow_id
    assert (await service.activity.BackfillActivityStatuses(BackfillActivityStatusesRequest()).read()).total == 0
    await scratch.sweep(service.resources)
    await eventually(lambda: is_swept(service))  # The service's own sweep may have claimed it first.


async def test_nothing_runs_unless_the_user_allows_it(connected, model, skyvern):
    model.play(set_wait(9), TEST, DONE)
    events = await send(connected)
    assert "not allowed" in result_of_test(events).summary and not skyvern.requests
    assert events[-1].completed.proposal.verification == Verification.VERIFICATION_CHECKED


async def test_with_no_skyvern_the_tools_are_the_same_and_say_so(service, model):
    await run_tested(service, model, TEST, call("list_credentials"), call("read_run"), DONE)
    assert [told(request).startswith("Unavailable") for request in model.requests[1:]] == [True] * 3


async def test_an_edit_after_the_test_is_only_checked(connected, model):
    events = await run_tested(connected, model, set_wait(9), TEST, set_wait(10), DONE)
    assert events[-1].completed.proposal.verification == Verification.VERIFICATION_CHECKED


async def test_the_debugged_runs_parameters_are_the_default(connected, model, skyvern):
    run_id = skyvern.add_run(skyvern.save(load(WORKFLOW)), FAILED, parameters={"password": "s3cret-Value9"})
    await run_tested(connected, model, run_id=run_id)
    assert skyvern.sent(START)[0]["parameters"] == {"password": "s3cret-Value9"}
    assert "s3cret-Value9" not in json.dumps(model.requests)


async def test_failed_tests_pause_the_turn_even_with_clean_edits_between(connected, model, skyvern):
    skyvern.outcomes = [[FAILED]] * 3
    events = await run_tested(connected, model, *[step for n in (7, 8, 9) for step in (set_wait(n), TEST)])
    pause = events[-1].user_action_required
    assert (pause.retry_count, pause.block_label) == (3, "pause") and "No table" in pause.last_error
    assert len(skyvern.runs) == 3 and not skyvern.live


@pytest.mark.parametrize("how", ["fails", "is refused", "takes too long"])
async def test_a_text_that_failed_its_test_is_not_proposed(start, model, skyvern, how):
    service = await start(skyvern_url=skyvern.url, test_run_seconds=0.3)
    skyvern.outcomes = [[FAILED if how == "fails" else RUNNING]]
    if how == "is refused":
        skyvern.faults.append(Fault("POST /v1/workflows", 422, {"detail": "No such engine"}, times=1))
    events = await run_tested(service, model, set_wait(9), TEST, DONE, DONE)
    assert kind(events[-1]) == "user_action_required" and not skyvern.live
    assert len(skyvern.runs) == (how != "is refused")
    assert all(run.readings[0].status != "running" for run in skyvern.runs.values())


async def test_a_draft_that_failed_is_proposed_on_request_and_never_auto_accepted(connected, model, skyvern):
    skyvern.outcomes = [[FAILED]]
    pause = (await run_tested(connected, model, set_wait(9), TEST, DONE, DONE, auto_accept=True))[-1]
    assert UserAction.USER_ACTION_PROPOSE in pause.user_action_required.actions
    failed = (await resume(connected, pause, "PROPOSE"))[-1].completed.proposal
    assert (failed.workflow_yaml, len(model.requests)) == (waiting(9), 4)
    assert (failed.verification, [failed.test_run_id]) == (Verification.VERIFICATION_TEST_FAILED, list(skyvern.runs))
    assert "No table" in failed.test_failure and failed.hold_reasons == [HoldReason.HOLD_REASON_TEST_FAILED]

    # Nor does it slip in under later edits, whenever auto-accept is switched on.
    for seconds, auto_accept in (10, False), (11, True):
        events = await run_tested(
            connected, model, set_wait(seconds), DONE, chat_id=pause.chat_id, auto_accept=auto_accept
        )
    assert events[-1].completed.proposal.hold_reasons == [HoldReason.HOLD_REASON_TEST_FAILED]
    passed = (await run_tested(connected, model, chat_id=pause.chat_id))[-1].completed.proposal
    assert (passed.state, passed.test_failure) == (ProposalState.PROPOSAL_STATE_ACCEPTED, "")


async def test_a_person_can_accept_a_draft_that_failed(connected, model, skyvern):
    skyvern.outcomes = [[FAILED]]
    pause = (await run_tested(connected, model, set_wait(9), TEST, DONE, DONE))[-1]
    proposal = (await resume(connected, pause, "PROPOSE"))[-1].completed.proposal
    assert (await accept(connected, proposal)).yaml == waiting(9)


@pytest.mark.parametrize("draft", ["has errors", "was refused", "is unchanged"])
async def test_only_a_failed_run_can_be_overruled(connected, model, skyvern, draft):
    skyvern.outcomes = [[FAILED]] * 3
    if draft == "was refused":
        skyvern.faults.append(Fault("POST /v1/workflows", 422, {"detail": "No such engine"}, times=1))
    steps = {
        "has errors": (set_wait(9), TEST, set_wait(0), DONE),
        "was refused": (set_wait(9), TEST, DONE, DONE),
        "is unchanged": (TEST, TEST, TEST),
    }
    pause = (await run_tested(connected, model, *steps[draft]))[-1]
    assert UserAction.USER_ACTION_PROPOSE not in pause.user_action_required.actions
    with pytest.raises(grpc.aio.AioRpcError, match="whose test run failed"):
        await resume(connected, pause, "PROPOSE")
    assert kind((await resume(connected, pause, "STOP"))[-1]) == "cancelled"


@pytest.mark.slow
async def test_the_terminal_offers_to_propose_anyway(connected, model, skyvern, tmp_path):
    (file := tmp_path / "report.yaml").write_text(WORKFLOW)
    skyvern.outcomes = [[FAILED]]
    model.play(set_wait(9), TEST, DONE, DONE)
    async with Terminal("chat", file, "Longer", "--yes", "--allow-test-run", "--server", connected.address) as terminal:
        await terminal.answer("[s] Stop", "p")
        await terminal.answer("[a] Accept", "a")
        assert (await terminal.exit_code(), file.read_text()) == (0, waiting(9))
        assert "This proposal failed its test" in terminal.text and "a test run failed" in terminal.text


async def test_a_test_runs_once_in_a_fresh_browser(connected, model, skyvern):
    draft = load(WORKFLOW) | {"browser_profile_id": "bp_1", "browser_profile_key": "main", "folder_id": "fld_1"}
    draft |= dict.fromkeys(["persist_browser_session", "reuse_browser_session", "pin_saved_session_ip"], True)
    login = {"parameter_type": "credential", "key": "login", "credential_id": "cred_1"}
    draft["workflow_definition"] |= {
        "retry_policy": {"max_retries": 2, "retry_on": [{"status": "failed"}]},
        "parameters": [login | {"fallback_credential_ids": ["cred_2"], "fallback_trigger": "any_failure"}],
    }
    proposal = (await run_tested(connected, model, workflow_yaml=json.dumps(draft)))[-1].completed.proposal
    ((saved,),) = skyvern.versions.values()
    assert not [name for name in draft if saved[name] and name not in ("title", "workflow_definition")]
    assert saved["workflow_definition"].keys() == {"parameters", "blocks", "browser_settings"}
    assert saved["workflow_definition"]["parameters"] == [login]
    assert "It ran once" in told(model.requests[-1]) and "signed out" in told(model.requests[-1])
    assert "retry_policy" in proposal.workflow_yaml and "bp_1" in proposal.workflow_yaml


@pytest.mark.parametrize("depth", [0, 1, 2])
async def test_no_test_starts_another_workflow(connected, model, skyvern, depth):
    block = {"block_type": "workflow_trigger", "label": "child", "workflow_permanent_id": "wpid_9"}
    for level in range(depth):
        loop = {"block_type": "for_loop", "label": f"each_{level}", "loop_variable_reference": "{{ [1] }}"}
        block = loop | {"loop_blocks": [block]}
    steps = set_wait(9), call("test_run", send=["*"]), DONE
    events = await run_tested(connected, model, *steps, workflow_yaml=f"{WORKFLOW}    - {json.dumps(block)}\n")
    assert '"child" would start a real run' in result_of_test(events).summary and not skyvern.requests
    assert events[-1].completed.proposal.verification == Verification.VERIFICATION_CHECKED


async def test_a_draft_that_sends_a_secret_to_a_new_host_is_not_run(connected, model, skyvern):
    yaml = WORKFLOW + "extra_http_headers: {Authorization: Bearer abc123def456}\n"
    steps = set_field("open", "url", "https://elsewhere.example/"), TEST, DONE
    events = await run_tested(connected, model, *steps, workflow_yaml=yaml)
    assert "elsewhere.example" in result_of_test(events).summary and not skyvern.requests
    assert events[-1].completed.proposal.risks


@pytest.mark.parametrize("reason", ["a finally block", "a retry"])
async def test_an_ended_reading_is_not_the_last_when_more_is_to_come(connected, model, skyvern, reason):
    yaml = WORKFLOW + "    - {block_type: wait, label: tidy, wait_sec: 1}\n  finally_block_label: tidy\n"
    first = Reading("failed", FAILED.timeline, retry_pending=reason == "a retry")
    tidying = Reading("running", [entry("tidy", "running"), *FAILED.timeline])
    skyvern.outcomes = [[first, tidying, Reading("failed", [entry("tidy"), *FAILED.timeline])]]
    await run_tested(connected, model, TEST, DONE, workflow_yaml=yaml if reason == "a finally block" else WORKFLOW)
    run = (await connected.activity.GetRun(GetRunRequest(run_id=next(iter(skyvern.runs))))).run
    assert (run.blocks[-1].label, run.blocks[-1].status) == ("tidy", RunStatus.RUN_STATUS_COMPLETED)


@pytest.mark.parametrize(
    "fault",
    [Fault(START, lose_answer=True), Fault(r"GET /v1/runs/\w+", times=2), Fault("GET .*/artifacts")],
    ids=["start", "poll", "page"],
)
async def test_a_test_rides_out_a_stumble(connected, model, skyvern, fault):
    skyvern.faults.append(fault)
    events = await run_tested(connected, model)
    assert events[-1].completed.proposal.verification == Verification.VERIFICATION_TEST_PASSED
    assert len(skyvern.sent(START)) == 1


@pytest.mark.parametrize(
    "fault",
    [Fault(START, 400, {"detail": "Missing value for parameter month"}), Fault("POST /v1/workflows", lose_answer=True)],
    ids=["missing parameter", "down"],
)
async def test_a_test_that_cannot_start_loses_no_work_and_is_swept(connected, model, skyvern, fault):
    skyvern.faults.append(fault)
    events = await run_tested(connected, model)
    assert result_of_test(events).summary.startswith("No result")
    assert events[-1].completed.proposal.verification == Verification.VERIFICATION_CHECKED
    skyvern.faults.clear()
    await scratch.sweep(connected.resources)
    await eventually(lambda: not skyvern.live)


@pytest.mark.parametrize("request_line", ["POST /v1/workflows", START], ids=["create", "start"])
async def test_a_test_starts_once_a_rate_limit_has_passed(connected, model, skyvern, request_line):
    skyvern.faults.append(Fault(request_line, 429, headers={"retry-after": "1"}, times=1))
    events = await run_tested(connected, model)
    assert events[-1].completed.proposal.verification == Verification.VERIFICATION_TEST_PASSED
    assert (len(skyvern.sent(request_line)), len(skyvern.runs)) == (2, 1)


async def test_a_rate_limit_too_long_to_wait_for_is_reported_as_one(connected, model, skyvern):
    skyvern.faults.append(Fault(START, 429, headers={"retry-after": "300"}))
    assert "HTTP 429" in result_of_test(await run_tested(connected, model)).summary
    assert len(skyvern.sent(START)) == 1 and not skyvern.live


@pytest.mark.parametrize("how", ["cancel", "delete"])
async def test_a_test_ends_with_its_turn(connected, model, skyvern, how):
    skyvern.outcomes = [[RUNNING]]
    model.play(set_wait(9), TEST)
    stream = open_turn(connected, allow_test_run=True)
    (started,) = await read_until(stream, "started")
    await eventually(lambda: skyvern.runs)
    if how == "cancel":
        await connected.copilot.CancelTurn(pb.CancelTurnRequest(turn_id=started.turn_id))
    else:
        await connected.copilot.DeleteChat(pb.DeleteChatRequest(chat_id=started.chat_id))
    (run,) = skyvern.runs.values()
    await eventually(lambda: run.readings[0].status == "canceled" and not skyvern.live)


@pytest.mark.slow
@pytest.mark.parametrize(
    "moment", ["POST /v1/workflows", START, r"GET /v1/runs/\w+/timeline", r"POST /v1/agents/\w+/delete"]
)
async def test_after_kill_9_the_same_run_is_followed_and_removed(start, sqlite_url, model, skyvern, moment):
    model.script = Script(steps=[set_wait(9), TEST, DONE], per_turn=True)
    skyvern.outcomes = [[RUNNING, PASSED]]
    killed = threading.Event()
    skyvern.faults.append(Fault(moment, delay=0.001, until=killed, times=1))  # It is served only after the kill.
    async with Process(sqlite_url, model.url, {"SKYVERN_API_KEY": KEY}, skyvern_url=skyvern.url) as doomed:
        (started,) = await read_until(open_turn(doomed, allow_test_run=True), "started")
        await eventually(lambda: skyvern.sent(moment))
        await doomed.kill()
    killed.set()
    successor = await start(skyvern_url=skyvern.url, extra_rules="A new prompt, so the model is asked anew.")
    model.script = Script(steps=[TEST, DONE], per_turn=True)
    proposal = (await watch(successor, started.turn_id))[-1].completed.proposal
    assert [proposal.test_run_id] == list(skyvern.runs)
    assert len(skyvern.versions) == 1 and not skyvern.live


async def test_a_replica_that_drains_leaves_its_test_to_the_next(start, model, skyvern):
    first = await start(skyvern_url=skyvern.url)
    model.play(set_wait(9), TEST, DONE)
    skyvern.outcomes = [[RUNNING]]
    (started,) = await read_until(open_turn(first, allow_test_run=True), "started")
    await eventually(lambda: skyvern.sent("GET .*/timeline"))
    await first.stop()
    (run,) = skyvern.runs.values()
    assert run.readings == [RUNNING]
    run.readings.append(PASSED)
    proposal = (await watch(await start(skyvern_url=skyvern.url), started.turn_id))[-1].completed.proposal
    assert [proposal.test_run_id] == list(skyvern.runs) and not skyvern.live
