"""What shows that a proposal fixes its incident, so that `--yes` may accept it."""

import pytest

from tests.support.calls import eventually
from tests.support.healing import HealingAccount, by_fallback, guarded
from tests.support.page_replay import code
from tests.support.replay import completed, with_runs
from tests.support.runs import ran, run_of
from tests.support.shifted import FIX, reading_with, run_of_row, with_shifted_run
from tests.support.sketch import block, workflow
from tests.support.skyvern import Reading, entry
from tests.support.turns import DONE, TEST, call, send, told
from workflow_copilot.incidents.triage import WRONG_DATA_MESSAGE
from workflow_copilot.store import organizations
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.cases_pb2 import UpdateCasesRequest
from workflow_copilot.v1.proposal_pb2 import HOLD_REASON_NO_EVIDENCE, Verification


async def proposal_for(service, model, incident, text, *steps):
    model.play(call("replace_workflow", yaml=text), *steps, DONE, DONE)
    fields = {"workflow_id": "", "incident_id": incident.incident_id, "auto_accept": True, "allow_test_run": True}
    proposal = (await send(service, **fields))[-1].completed.proposal
    assert (proposal.verification == Verification.VERIFICATION_CHECKED) != bool(steps), proposal
    return proposal


async def incidents_of(service):
    return (await service.activity.ListIncidents(pb.ListIncidentsRequest())).incidents


OPEN, PAUSE = block("open", "goto_url", url="https://portal.example/"), block("pause")
FIND = block("find", "navigation", navigation_goal="Find it")
BOOK = block("book", "http_request", method="POST", url="https://books.example/", body={"a": 1})


@pytest.mark.parametrize("rest", [[BOOK], []], ids=["a partial test", "a whole one"])
@pytest.mark.parametrize(
    ("instead", "status", "is_held"),
    [([], "", True), ([PAUSE], "completed", False), ([FIND | {"continue_on_failure": True}], "failed", True)],
    ids=["removed", "replaced", "passed over"],
)
async def test_a_test_counts_only_if_the_work_was_done(connected, model, skyvern, rest, instead, status, is_held):
    await with_runs(connected, workflow(OPEN, FIND, *rest), [run_of(ran("open"), ran("find", "failed"))])
    (incident,) = await incidents_of(connected)
    timeline = [entry("book", block_type="for_loop") for _ in rest] + [entry(one["label"], status) for one in instead]
    skyvern.outcomes = [[Reading("completed", [*timeline, entry("open")])]]
    proposal = await proposal_for(connected, model, incident, workflow(OPEN, *instead, *rest), TEST)
    assert (HOLD_REASON_NO_EVIDENCE in proposal.hold_reasons) == is_held


async def test_a_fixed_run_counts_only_for_its_own_incident(browser, account, model):
    account = await HealingAccount.after(account.service, account.skyvern)
    await account.runs(by_fallback(changes={'id="amount"': 'id="total"'}))
    (own,) = await account.incidents()
    failed = run_of(ran("fast", "failed"), error="Out of credits", workflow_id=account.workflow_id)
    await account.service.activity.RecordRun(pb.RecordRunRequest(run=failed))
    (other,) = (one for one in await account.incidents() if one.incident_id != own.incident_id)
    fix = guarded(code(replacements={"#amount": "#total"}))
    proposals = [await proposal_for(account.service, model, incident, fix) for incident in (other, own)]
    assert [(one.replay.fixed_count, one.hold_reasons) for one in proposals] == [
        (1, [HOLD_REASON_NO_EVIDENCE]),
        (1, []),
    ]


@pytest.mark.parametrize("falls_back", [True, False])
async def test_a_test_that_fell_back_too_shows_nothing(account, model, falls_back):
    account = await HealingAccount.after(account.service, account.skyvern)
    run = by_fallback()
    run.artifacts.clear()
    await account.runs(run)
    account.skyvern.outcomes = [[Reading("completed", run.timeline if falls_back else [entry("fast")])]]
    (incident,), fix = await account.incidents(), guarded(code(replacements={"#amount": "#total"}))
    proposal = await proposal_for(account.service, model, incident, fix, call("test_run", send=["*"]))
    assert (HOLD_REASON_NO_EVIDENCE in proposal.hold_reasons) == falls_back


async def test_a_fix_of_wrong_data_is_judged_by_its_own_incident(either_service, model):
    workflow_id, incident = await with_shifted_run(either_service)
    other = run_of_row(["INV-1031", "64.20"], "other", 31)
    other.blocks[-1].status = pb.RUN_STATUS_FAILED
    other.workflow_id, other.workflow_version = workflow_id, 1
    await either_service.activity.RecordRun(pb.RecordRunRequest(run=other))
    assert len(await incidents_of(either_service)) == 2
    proposal = await proposal_for(either_service, model, incident, reading_with(FIX))
    assert not proposal.hold_reasons and [run.run_id for run in proposal.replay.runs if run.wrong_data] == ["shifted"]


@pytest.mark.parametrize(("cells", "is_held"), [(("2027-01-03", "INV-1031"), True), (("INV-1031", "64.20"), False)])
async def test_a_test_of_page_code_counts_only_if_its_data_is_right(connected, model, skyvern, cells, is_held):
    on_page = "return {'number': await page.inner_text('td.a'), 'amount': await page.inner_text('td.b')}"
    _, incident = await with_shifted_run(connected, reading_with(on_page))
    read = entry("read", block_type="code", output=dict(zip(("number", "amount"), cells, strict=True)))
    skyvern.outcomes = [[Reading("completed", [entry("book", block_type="for_loop"), read, entry("row")])]]
    proposal = await proposal_for(connected, model, incident, reading_with(on_page.replace("td.a", "td.c")), TEST)
    assert proposal.hold_reasons == [HOLD_REASON_NO_EVIDENCE] * is_held


async def test_wrong_data_starts_a_drafted_fix(service, model):
    await service.database.write(organizations.update, "default", draft_fixes=True, activity_status=False)
    model.play(DONE)
    await with_shifted_run(service)
    await eventually(lambda: model.requests)
    assert WRONG_DATA_MESSAGE[:60] in told(model.requests[0]) and "What is wrong with its data" in told(
        model.requests[0]
    )


@pytest.mark.parametrize(("reason", "is_drafted"), [("HTTP 404", True), ("HTTP 503", False)])
async def test_an_ignored_outage_starts_no_fix(service, model, reason, is_drafted):
    workflow_id, _ = await with_shifted_run(service)
    await service.activity.DeleteRun(pb.DeleteRunRequest(run_id="shifted"))
    await service.database.write(organizations.update, "default", draft_fixes=True, activity_status=False)
    model.play(DONE)
    run = run_of_row(["INV-1031", "64.20"], "ignored", 31)
    run.blocks[-1].status, run.blocks[-1].failure_reason = pb.RUN_STATUS_FAILED, reason
    run.workflow_id, run.workflow_version = workflow_id, 1
    await service.activity.RecordRun(pb.RecordRunRequest(run=run))

    async def explained():
        return [one for one in await incidents_of(service) if one.explained_run_id]

    assert [bool(one.fix_state) for one in await eventually(explained)] == [is_drafted]


@pytest.mark.parametrize(("total", "is_held"), [(0, True), (5, False), ("*****", True)])
async def test_a_test_counts_only_if_it_keeps_the_broken_rule(connected, model, skyvern, total, is_held):
    text = workflow(block("read", "code", code="return {'total': int(await page.inner_text('#total'))}"))
    workflow_id = await with_runs(connected, text, [])
    rules = "cases: []\nalways: [{name: positive, after: read, that: read_output.total > 0}]"
    await connected.workflows.UpdateCases(UpdateCasesRequest(workflow_id=workflow_id, yaml=rules))
    run = completed(ran("read", block_type="code", output='{"total": 0}'), workflow_id=workflow_id, workflow_version=1)
    await connected.activity.RecordRun(pb.RecordRunRequest(run=run))
    (incident,) = await incidents_of(connected)
    skyvern.outcomes = [[Reading("completed", [entry("read", block_type="code", output={"total": total})])]]
    proposal = await proposal_for(connected, model, incident, text.replace("#total", "#sum"), TEST)
    assert proposal.hold_reasons == [HOLD_REASON_NO_EVIDENCE] * is_held
