"""The incident of code that fails, and whose fallback completes the run."""

from tests.support.account import reaching
from tests.support.healing import TIMEOUT, HealingAccount, by_code, by_fallback
from tests.support.page_replay import as_run
from tests.support.portal import INVOICES
from tests.support.replay import completed
from tests.support.runs import ran
from tests.support.turns import DONE, history, told
from workflow_copilot.incidents.triage import FALLBACK_MESSAGE
from workflow_copilot.v1 import activity_pb2 as pb


async def test_the_first_run_that_falls_back_opens_an_incident_with_no_model(account, model):
    account = await HealingAccount.after(account.service, account.skyvern)
    good, first = await account.runs(by_code(), by_fallback())
    incident = await account.incident()
    assert (incident.kind, incident.failed_block_label) == (pb.INCIDENT_KIND_FELL_BACK, "fast")
    assert (incident.sample_run_ids, incident.last_good_run_id) == ([first], good)
    assert "Locator.click" in incident.cause and "its fallback did the work" in incident.explanation.summary
    assert not (model.requests or incident.shape_changes or incident.failure_category)

    await account.runs(by_fallback("INV-1001", error=TIMEOUT.replace("30000", "500")), by_fallback(error="KeyError"))
    await account.service.activity.DeleteRun(pb.DeleteRunRequest(run_id=first))
    found = [(one.state, one.run_count, "Locator.click" in one.cause) for one in await account.incidents()]
    assert found == [(pb.INCIDENT_STATE_OPEN, 1, False), (pb.INCIDENT_STATE_OPEN, 1, True)]


async def test_a_recorded_run_needs_no_known_version(account):
    run = as_run(by_fallback(), workflow_id=account.workflow_id)
    await account.service.activity.RecordRun(pb.RecordRunRequest(run=run))
    assert [one.kind for one in await account.incidents()] == [pb.INCIDENT_KIND_FELL_BACK]


async def test_its_drafted_fix_is_pointed_to_the_error_and_the_pages(account, model):
    account = await HealingAccount.after(account.service, account.skyvern)
    await account.set(draft_fixes=True)
    model.play(DONE)
    await account.runs(by_fallback())
    incident = await reaching(account, pb.FIX_STATE_NOT_PROPOSED)
    assert (await history(account.service, incident.chat_id)).messages[0].content == FALLBACK_MESSAGE
    _, _, shown = told(model.requests[0]).partition("The code that failed:")
    assert "Locator.click" in shown and "read_pages shows those pages" in shown


async def test_it_is_no_newly_ignored_failure_even_in_a_loop(account):
    def looping(run_id, *passes):
        inner = (block for one in passes for block in as_run(one).blocks)
        run = completed(ran("each", block_type="for_loop"), *inner, run_id=run_id, workflow_id=account.workflow_id)
        return account.service.activity.RecordRun(pb.RecordRunRequest(run=run))

    for number in range(30):
        await looping(f"good-{number}", *map(by_code, INVOICES))
    await looping("mixed", by_code("INV-1001"), by_fallback(), by_code("INV-1003"))
    assert [(one.kind, one.run_count) for one in await account.incidents()] == [(pb.INCIDENT_KIND_FELL_BACK, 1)]


async def test_a_crashed_browser_starts_no_fix(account, model):
    account = await HealingAccount.after(account.service, account.skyvern)
    await account.set(draft_fixes=True)
    await account.runs(by_fallback(error="Failed to execute code block. Reason: Error: Page.goto: Page crashed"))
    incident = await account.incident()
    assert incident.explained_run_id and not incident.fix_state and not model.requests
