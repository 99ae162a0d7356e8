"""Page replay in the service: which runs it takes, what the report says, and what holds or refuses a text."""

import pytest

from tests.support import portal
from tests.support.account import Account
from tests.support.calls import refused
from tests.support.portal import CODE, INVOICES, PASSWORD, WORKFLOW, RecordedRun, portal_run
from tests.support.replay import changed
from tests.support.skyvern import ago
from tests.support.turns import DONE, call, send, told, update
from workflow_copilot.browser import chromium
from workflow_copilot.proof.report import details, hold_reasons
from workflow_copilot.v1.activity_pb2 import ReplayRunsRequest
from workflow_copilot.v1.proposal_pb2 import HoldReason
from workflow_copilot.v1.workflow_pb2 import PublishWorkflowRequest
from workflow_copilot.workflow import load

STALE = changed(CODE, {'name="Sign in"': 'name="Log in"'})
WRONG_COLUMN = changed(CODE, {"#amount": "#tax"})
OTHER_SHAPES = ", though the blocks and the shapes of their outputs differ"


async def with_portal(account, *recorded, text=WORKFLOW):
    """Import a workflow and sync its runs, which are given oldest first. Returns its id."""
    skyvern_id = account.skyvern.save(load(text))
    workflow_id = await account.import_workflow(skyvern_id)
    for age, run in enumerate(reversed(recorded or list(map(portal_run, INVOICES)))):
        times = dict.fromkeys(("created_at", "started_at", "finished_at"), ago(minutes=age + 1))
        vars(account.skyvern.runs[run.add_to(account.skyvern, skyvern_id)]).update(times)
    await account.sync()
    account.skyvern.requests.clear()
    return workflow_id


async def replayed(account, workflow_id, text):
    return (
        await account.service.activity.ReplayRuns(ReplayRunsRequest(workflow_id=workflow_id, workflow_yaml=text))
    ).report


async def test_a_few_runs_with_different_inputs_are_replayed(browser, either_account):
    numbers = [*INVOICES, *["INV-1003"] * 5]
    workflow_id = await with_portal(either_account, *map(portal_run, numbers))
    report = await replayed(either_account, workflow_id, CODE)
    assert report.summary.startswith(
        f"same on 5 recorded runs with 3 different inputs{OTHER_SHAPES}; its page code was not tried on 3 other runs"
    )
    assert (report.page_run_count, report.unknown_count, report.stopped_early) == (5, 3, False)
    assert not any(line.startswith("UNKNOWN") for line in details(report)) and PASSWORD not in str(report)


async def test_a_text_that_was_the_same_needs_no_browser_again(browser, account, monkeypatch):
    workflow_id = await with_portal(account, portal_run())
    first = await replayed(account, workflow_id, CODE)
    monkeypatch.setattr(account.service.resources.workers.browsers, "run_capped", None)
    assert await replayed(account, workflow_id, CODE) == first and first.same_count == 1


async def test_a_text_with_no_changed_page_code_fetches_no_pages(account):
    workflow_id = await with_portal(account)
    report = await replayed(account, workflow_id, changed(WORKFLOW, {"Read an invoice": "Invoices"}))
    assert report.summary == "3 good runs unchanged" and not account.skyvern.requests
    assert "browsers" not in vars(account.service.resources.workers)


async def test_without_a_browser_it_says_what_would_help(account, monkeypatch):
    monkeypatch.setattr(chromium, "why_unavailable", lambda: "the extra `browser` is not installed")
    report = await replayed(account, await with_portal(account), CODE)
    assert report.summary == "cannot tell for 3 runs, since the extra `browser` is not installed"
    assert "the extra `browser`" in report.runs[0].reason and not account.skyvern.requests


async def test_runs_of_code_have_no_pages_to_fetch(account, monkeypatch):
    monkeypatch.setattr(chromium, "why_unavailable", str)
    run = RecordedRun(number="INV-1002", password=PASSWORD).block("read", "code", output={"amount": "87.00"})
    report = await replayed(account, await with_portal(account, run, text=CODE), STALE)
    assert report.summary.endswith("a test run captures them") and not account.skyvern.requests


async def test_a_sample_that_is_not_finished_stops_the_replay(browser, start, skyvern):
    account = await Account.of(await start(skyvern_url=skyvern.url, page_replay_seconds=2), skyvern)
    text = changed(CODE, {"return": "while True:\n          await page.title()\n        return"})
    report = await replayed(account, await with_portal(account), text)
    assert report.stopped_early and HoldReason.HOLD_REASON_REPLAY_STOPPED in hold_reasons(report)


def renamed_button(monkeypatch, number):
    with monkeypatch.context() as patch:
        patch.setattr(portal, "LOGIN", portal.LOGIN.replace("<button>Sign in", "<button>Log in"))
        return portal_run(number)


async def test_runs_from_before_the_site_changed_are_reported_apart(browser, account, monkeypatch):
    runs = portal_run("INV-1001"), portal_run("INV-1002"), renamed_button(monkeypatch, "INV-1003")
    workflow_id = await with_portal(account, *runs)
    fits_now, fitted_then = [await replayed(account, workflow_id, text) for text in (STALE, CODE)]
    assert fits_now.summary.startswith(f"same on 1 recorded run{OTHER_SHAPES}; 2 runs from before the site changed not")
    assert not hold_reasons(fits_now) and "(from before the site changed), line 14" in details(fits_now)[-1]
    assert (fitted_then.broken_count, fitted_then.same_count, len(fitted_then.runs_apart)) == (1, 0, 2)


async def test_a_selector_that_fits_only_the_newest_data_is_broken(browser, account):
    text = changed(CODE, {'page.locator("#amount")': "page.locator(\"h1:has-text('INV-1003') + dl #amount\")"})
    report = await replayed(account, await with_portal(account), text)
    assert (report.broken_count, report.same_count, len(report.runs_apart)) == (2, 1, 0)


@pytest.mark.parametrize(
    ("text", "reasons", "found"),
    [
        (CODE, [], "same on 1 recorded run"),
        (STALE, ["BREAKS_PAST_RUNS", "UNTRIED_PAGE_CODE"], "line 4 of its code"),
        (WRONG_COLUMN, ["DIFFERS_ON_PAGES", "UNTRIED_PAGE_CODE"], "read at line 6"),
    ],
    ids=["right", "stale", "wrong column"],
)
async def test_only_code_that_does_what_the_runs_did_is_auto_accepted(browser, account, model, text, reasons, found):
    workflow_id = await with_portal(account, portal_run())
    model.play(call("replace_workflow", yaml=text), call("replay_runs"), DONE, DONE)
    proposal = (await send(account.service, workflow_id=workflow_id, auto_accept=True))[-1].completed.proposal
    assert [HoldReason.Name(one).removeprefix("HOLD_REASON_") for one in proposal.hold_reasons] == reasons
    assert found in told(model.requests[2]) and PASSWORD not in str(model.requests)


async def test_the_gate_refuses_a_stale_selector_and_when_strict_a_wrong_column(browser, account):
    workflow_id, publish = await with_portal(account, portal_run()), account.service.workflows.PublishWorkflow
    await update(account.service, workflow_id, STALE)
    with refused("FAILED_PRECONDITION", "PUBLISH_REFUSED") as error:
        await publish(PublishWorkflowRequest(workflow_id=workflow_id))
    assert "breaks 1, at read" in error.message
    await update(account.service, workflow_id, WRONG_COLUMN, base_version=2)
    with refused("FAILED_PRECONDITION", "PUBLISH_REFUSED") as error:
        await publish(PublishWorkflowRequest(workflow_id=workflow_id, strict=True))
    assert "differs on 1 recorded run, at read" in error.message
    await publish(PublishWorkflowRequest(workflow_id=workflow_id))
