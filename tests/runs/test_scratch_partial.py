"""A test that holds back writes or stops early: what the model and the proposal are told, and what it counts for."""

import json

import pytest

from tests.support.calls import eventually
from tests.support.replay import completed, with_runs
from tests.support.runs import ran, run_of
from tests.support.sketch import block, loop, parameter, workflow
from tests.support.skyvern import Reading, entry
from tests.support.terminal import Terminal
from tests.support.turns import DONE, TEST, call, kind, open_turn, read_until, run_tested, send, set_field, told, watch
from workflow_copilot.v1.activity_pb2 import GetRunRequest, ListIncidentsRequest, RunStatus
from workflow_copilot.v1.copilot_pb2 import Attachment
from workflow_copilot.v1.proposal_pb2 import HoldReason, Verification

PARTIAL, CHECKED = Verification.VERIFICATION_PARTIAL_TEST_PASSED, Verification.VERIFICATION_CHECKED
KEY = "books-7f3a9c1e5b"
READ = block("read", "code", code="return {'total': await page.inner_text('#total')}")
BOOK = block(
    "book",
    "http_request",
    method="POST",
    url="https://books.example/invoices",
    headers={"Authorization": f"Bearer {KEY}"},
    body={"total": "{{ read_output.total }}"},
)
TEXT = workflow(block("open", "goto_url", url="https://portal.example/"), READ, BOOK, block("pause"))
OPENED = [entry("read", block_type="code", output={"total": "12.50"}), entry("open", block_type="goto_url")]
HELD = entry("book", block_type="for_loop")
PASSED = Reading("completed", [entry("pause"), HELD, *OPENED])
STOPPED = Reading("terminated", [entry("copilot_stop_1", "terminated", "terminate"), OPENED[1]], "The test stops here.")
LONGER = set_field("pause", "wait_sec", 9)
STOP = call("test_run", stop_after="open")


async def proposed(service, model, *steps, **fields):
    fields = fields if "workflow_id" in fields else {"workflow_yaml": TEXT} | fields
    return (await run_tested(service, model, *steps, DONE, **fields))[-1].completed.proposal


async def test_writes_are_held_back_and_shown_masked(connected, model, skyvern):
    skyvern.outcomes = [[PASSED]]
    proposal = await proposed(connected, model, LONGER, TEST, TEST)
    ((saved,),) = skyvern.versions.values()
    assert "books.example" not in json.dumps(saved) and len(skyvern.runs) == 1
    test = proposal.partial_test
    assert (proposal.verification, test.ran_block_labels) == (PARTIAL, ["open", "read", "pause"])
    ((sample,),) = (write.samples for write in test.held_writes)
    assert json.loads(sample)["body"] == {"total": "12.50"} and sample in told(model.requests[2])
    assert KEY not in sample + json.dumps(model.requests)
    run = (await connected.activity.GetRun(GetRunRequest(run_id=proposal.test_run_id))).run
    assert (run.blocks[2].block_type, run.blocks[2].status) == ("http_request", RunStatus.RUN_STATUS_SKIPPED)


async def test_a_template_cannot_respell_a_secret_into_the_result(connected, model, skyvern):
    skyvern.outcomes = [[PASSED]]
    text = TEXT.replace("parameters: []", f"parameters: [{json.dumps(parameter('password'))}]")
    steps = set_field("book", "body.pin", "{{ password | reverse }}"), TEST
    inputs = json.dumps({"password": "s3cret-Value9"})
    proposal = await proposed(connected, model, *steps, workflow_yaml=text, test_parameters_json=inputs)
    assert "12.50" in str(proposal.partial_test) and "9eulaV" not in str(proposal) + json.dumps(model.requests)


async def test_a_write_that_could_not_have_been_sent_fails_the_test(connected, model, skyvern):
    skyvern.outcomes = [[PASSED]]
    steps = set_field("book", "body.total", "{{ read_output.total + 1 }}"), TEST, DONE, DONE
    pause = (await run_tested(connected, model, *steps, workflow_yaml=TEXT))[-1].user_action_required
    assert pause.block_label == "book" and "would have failed: body.total cannot be rendered" in pause.last_error


@pytest.mark.parametrize(("host", "ending"), [("books", "completed"), ("portal", "user_action_required")])
async def test_a_failure_has_no_result_if_the_missing_write_may_be_its_cause(connected, model, skyvern, host, ending):
    text = workflow(
        BOOK | {"body": {}}, block("verify", "http_request", url=f"https://{host}.example/"), block("pause")
    )
    skyvern.outcomes = [[Reading("failed", [entry("verify", "failed", "http_request"), HELD], "HTTP 404")]]
    last = (await run_tested(connected, model, LONGER, TEST, DONE, DONE, workflow_yaml=text))[-1]
    assert kind(last) == ending and last.completed.proposal.verification != PARTIAL


async def test_a_stop_inside_a_loop_is_no_failure(connected, model, skyvern):
    text = workflow(loop("each", "[1, 2]", block("first"), block("pause")))
    inside = [entry("copilot_stop_1", "terminated", "terminate"), entry("first")]
    skyvern.outcomes = [[Reading("terminated", [entry("each", "terminated", "for_loop", inside)], "It stops")]]
    proposal = await proposed(connected, model, LONGER, call("test_run", stop_after="first"), workflow_yaml=text)
    assert (proposal.partial_test.message, proposal.partial_test.ran_block_labels) == (
        'It stopped after "first".',
        ["first"],
    )
    assert "terminated" not in told(model.requests[-1])


async def test_stopping_sooner_does_not_undo_a_failure(connected, model, skyvern):
    skyvern.outcomes = [[Reading("failed", [entry("read", "failed", "code"), OPENED[1]], "No #total")], [STOPPED]]
    events = await run_tested(connected, model, LONGER, TEST, STOP, DONE, workflow_yaml=TEXT)
    assert "No #total" in events[-1].user_action_required.last_error


async def test_a_failure_that_was_passed_over_is_named(connected, model, skyvern):
    skyvern.outcomes = [[Reading("completed", [entry("pause", "failed"), HELD, *OPENED])]]
    test = (await proposed(connected, model, set_field("pause", "continue_on_failure", True), TEST)).partial_test
    assert test.message.endswith('past a failure of "pause".') and "pause" not in test.ran_block_labels


async def test_a_takeover_judges_the_test_that_was_started_whatever_the_model_asks_next(start, model, skyvern):
    first = await start(skyvern_url=skyvern.url)
    model.play(LONGER, TEST, call("test_run", send=["*"]), DONE)
    skyvern.outcomes = [[Reading("running")]]
    (started,) = await read_until(open_turn(first, workflow_yaml=TEXT, allow_test_run=True), "started")
    await eventually(lambda: skyvern.sent("GET .*/timeline"))
    await first.stop()
    (run,) = skyvern.runs.values()
    run.readings.append(PASSED)
    second = await start(skyvern_url=skyvern.url, extra_rules="A new prompt begins the conversation afresh.")
    proposal = (await watch(second, started.turn_id))[-1].completed.proposal
    assert (proposal.verification, len(skyvern.runs), len(model.requests)) == (PARTIAL, 1, 4)


async def test_a_full_test_can_follow_a_partial_one(connected, model, skyvern):
    skyvern.outcomes = [[PASSED], [Reading("completed", [entry("pause"), entry("book", block_type="http_request")])]]
    proposal = await proposed(connected, model, LONGER, TEST, call("test_run", send=["*"]), STOP)
    assert proposal.verification == Verification.VERIFICATION_TEST_PASSED and not proposal.HasField("partial_test")
    assert len(skyvern.runs) == 2


@pytest.mark.parametrize(("test", "reading", "is_held"), [(TEST, PASSED, False), (STOP, STOPPED, True)])
async def test_it_counts_only_for_the_blocks_that_it_ran(connected, model, skyvern, test, reading, is_held):
    failed = run_of(ran("open"), ran("read", "failed"), run_id="bad", error="No #total")
    await with_runs(connected, TEXT, [completed(ran("open")), failed])
    (incident,) = (await connected.activity.ListIncidents(ListIncidentsRequest())).incidents
    skyvern.outcomes = [[reading]]
    fix = set_field("read", "code", READ["code"].replace("#total", "#sum"))
    proposal = await proposed(
        connected, model, fix, test, workflow_id="", incident_id=incident.incident_id, auto_accept=True
    )
    holds = {HoldReason.HOLD_REASON_UNTRIED_PAGE_CODE, HoldReason.HOLD_REASON_NO_EVIDENCE}
    assert (proposal.verification, set(proposal.hold_reasons)) == (PARTIAL, holds if is_held else set())


@pytest.mark.slow
async def test_the_terminal_says_which_kind_of_test_passed(connected, model, skyvern, tmp_path):
    (file := tmp_path / "books.yaml").write_text(TEXT)
    skyvern.outcomes = [[PASSED]]
    model.play(LONGER, TEST, DONE)
    async with Terminal("chat", file, "Longer", "--yes", "--allow-test-run", "--server", connected.address) as terminal:
        assert await terminal.exit_code() == 0
        assert "passed a partial test" in terminal.text and "book would send" in terminal.text


# A new workflow's login


def signing_in(url, *parameters):
    login = block("sign_in", "login", url=url, parameter_keys=["login"])
    return call(
        "replace_workflow",
        yaml=workflow(login, parameters=[parameter("login", "cred_1", "credential_id"), *parameters]),
    )


PORTAL = "https://portal.example/login"
AS_INPUT = {"test_parameters_json": json.dumps({"site": PORTAL})}


@pytest.mark.parametrize(
    ("message", "fields", "draft", "is_run"),
    [
        ("Sign in to portal.example", {}, signing_in(PORTAL), True),
        ("Sign in to portal.example", {}, signing_in("{{ site }}", parameter("site", PORTAL)), True),
        ("Sign in", AS_INPUT, signing_in("{{ site }}", parameter("site")), True),
        ("Sign in at http://portal.example", {}, signing_in("http://portal.example"), True),
        ("Sign in to portal.example", {}, signing_in("http://portal.example"), False),
        ("Sign in to portal.example", {}, signing_in("https://sso.portal.example"), False),
        ("Sign in as ann@portal.example", {}, signing_in(PORTAL), False),
        ("Sign in", {}, signing_in(PORTAL), False),
        ("Sign in", AS_INPUT, signing_in("{{ site }}.other.example", parameter("site")), False),
        (
            "Sign in",
            {"test_parameters_json": '{"site": "May"}'},
            signing_in("https://{{ site }}", parameter("site")),
            False,
        ),
        ("Sign in", {"attachments": [Attachment(name="a.txt", content=PORTAL.encode())]}, signing_in(PORTAL), False),
    ],
)
async def test_only_a_host_that_the_user_typed_gets_their_login(
    connected, model, skyvern, message, fields, draft, is_run
):
    proposal = await proposed(connected, model, draft, TEST, message=message, workflow_yaml="", **fields)
    assert bool(skyvern.runs) == is_run and proposal.risks


@pytest.mark.parametrize(("answer", "is_run"), [("Use portal.example", False), ("It is portal.example", True)])
async def test_an_option_that_the_model_wrote_was_not_typed(connected, model, skyvern, answer, is_run):
    model.play(call("ask_user", question="Is it portal.example?", options=["Use portal.example", "No"]))
    chat_id = (await send(connected, "Sign in", workflow_yaml=""))[-1].chat_id
    await run_tested(connected, model, signing_in(PORTAL), TEST, DONE, message=answer, chat_id=chat_id)
    assert bool(skyvern.runs) == is_run


async def test_the_input_of_a_debugged_run_was_not_typed(connected, model, skyvern):
    run = run_of(ran("pause", "failed"), run_id="bad", error=PORTAL, inputs_json=AS_INPUT["test_parameters_json"])
    workflow_id = await with_runs(connected, workflow(block("pause")), [run])
    draft = signing_in("{{ site }}", parameter("site"))
    proposal = await proposed(connected, model, draft, TEST, workflow_id=workflow_id, run_id="bad")
    assert not skyvern.runs and proposal.verification == CHECKED
