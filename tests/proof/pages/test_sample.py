"""Page replay in the service: which runs it takes, what the report says, and what holds or refuses a text."""

import pytest

from tests.support import portal
from tests.support.account import Account
from tests.support.calls import refused
from tests.support.captured import recorded, seen
from tests.support.page_replay import as_run
from tests.support.portal import CODE, INVOICES, PASSWORD, WORKFLOW, RecordedRun, portal_run, with_portal
from tests.support.replay import changed, completed, with_runs, workflow
from tests.support.runs import ran
from tests.support.skyvern import Reading, entry
from tests.support.turns import DONE, call, send, set_field, told, update
from workflow_copilot.browser import chromium
from workflow_copilot.proof.report import details, hold_reasons
from workflow_copilot.runs import chains
from workflow_copilot.store import organizations
from workflow_copilot.v1.activity_pb2 import RecordRunRequest, ReplayRunsRequest
from workflow_copilot.v1.proposal_pb2 import HoldReason
from workflow_copilot.v1.workflow_pb2 import PublishWorkflowRequest

STALE = changed(CODE, {'name="Sign in"': 'name="Log in"'})
WRONG_COLUMN = changed(CODE, {"#amount": "#tax"})
OTHER_SHAPES = ", though the blocks and the shapes of their outputs differ"


def holds(proposal):
    return [HoldReason.Name(reason).removeprefix("HOLD_REASON_") for reason in proposal.hold_reasons]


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
    account = await Account.of(await start(skyvern_url=skyvern.url, page_replay_seconds=0.001), skyvern)
    workflow_id, resources = await with_portal(account), account.service.resources
    organization = await resources.database.read(organizations.get, "default")
    await chains.get(resources, organization, list(skyvern.runs), seconds=60)
    report = await replayed(account, workflow_id, changed(CODE, {"Read an invoice": "Not replayed before"}))
    assert report.stopped_early and HoldReason.HOLD_REASON_REPLAY_STOPPED in hold_reasons(report)


def renamed_button(monkeypatch, number):
    with monkeypatch.context() as patch:
        patch.setattr(portal, "LOGIN", portal.LOGIN.replace("<button>Sign in", "<button>Log in"))
        return portal_run(number)


async def test_runs_from_before_the_site_changed_are_excluded(browser, account, monkeypatch):
    runs = portal_run("INV-1001"), portal_run("INV-1002"), renamed_button(monkeypatch, "INV-1003")
    workflow_id = await with_portal(account, *runs)
    fits_now, fitted_then = [await replayed(account, workflow_id, text) for text in (STALE, CODE)]
    assert fits_now.summary.startswith(f"same on 1 recorded run{OTHER_SHAPES}; 2 runs from before the site changed not")
    assert not hold_reasons(fits_now) and "(from before the site changed), line 14" in details(fits_now)[-1]
    assert details(fits_now)[-1].startswith("NOT COUNTED")
    assert (fitted_then.broken_count, fitted_then.same_count, len(fitted_then.excluded_runs)) == (1, 0, 2)


async def test_a_change_of_one_page_excuses_no_harm_on_another(browser, account, monkeypatch):
    runs = portal_run("INV-1001"), renamed_button(monkeypatch, "INV-1003")
    fits_the_newest = changed(CODE, {', name="Sign in"': "", "name=number": 'name="INV-1003"'})
    report = await replayed(account, await with_portal(account, *runs), fits_the_newest)
    assert hold_reasons(report) == [HoldReason.HOLD_REASON_DIFFERS_ON_PAGES] and not report.excluded_runs


async def test_a_selector_that_fits_only_the_newest_data_is_broken(browser, account):
    text = changed(CODE, {'page.locator("#amount")': "page.locator(\"h1:has-text('INV-1003') + dl #amount\")"})
    report = await replayed(account, await with_portal(account), text)
    assert (report.broken_count, report.same_count, len(report.excluded_runs)) == (2, 1, 0)


@pytest.mark.parametrize(
    ("text", "reasons", "found"),
    [
        (CODE, [], "same on 3 recorded runs"),
        (STALE, ["BREAKS_PAST_RUNS", "UNTRIED_PAGE_CODE"], "line 4 of its code"),
        (WRONG_COLUMN, ["DIFFERS_ON_PAGES", "UNTRIED_PAGE_CODE"], "read at line 6"),
    ],
    ids=["right", "stale", "wrong column"],
)
async def test_only_code_that_does_what_the_runs_did_is_auto_accepted(browser, account, model, text, reasons, found):
    workflow_id = await with_portal(account)
    model.play(call("replace_workflow", yaml=text), call("replay_runs"), *[DONE] * 3)
    proposal = (await send(account.service, workflow_id=workflow_id, auto_accept=True))[-1].completed.proposal
    assert holds(proposal) == reasons + ["UNPROVEN_REPLACEMENT"] * bool(reasons)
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


async def test_a_change_that_leaves_page_code_alone_needs_no_pages(account, model):
    workflow_id = await with_portal(account)
    await update(account.service, workflow_id, CODE)
    run = as_run(RecordedRun(number="INV-1002", password=PASSWORD).block("read", "code", output={"amount": "87.00"}))
    run.workflow_id, run.workflow_version = workflow_id, 2
    await account.service.activity.RecordRun(RecordRunRequest(run=run))
    model.play(call("replace_workflow", yaml=changed(CODE, {"Read an invoice": "Invoices"})), DONE)
    proposal = (await send(account.service, workflow_id=workflow_id))[-1].completed.proposal
    assert (proposal.replay.same_count, proposal.replay.unknown_count) == (1, 3)
    assert "browsers" not in vars(account.service.resources.workers)


# A workflow that is made of code


def clicking(selector):
    return f'await page.goto("https://shop.example/orders")\nawait page.click("{selector}")\nreturn "sent"'


class CodeChat:
    """Changes the one selector of a workflow that has a real run, and has each change accepted if it may be."""

    async def begin(self, account, model):
        self.account, self.model = account, model
        text = workflow({"block_type": "code", "label": "send", "code": clicking("#old")})
        self.workflow_id = await with_runs(account.service, text, [completed(ran("send", block_type="code"))])
        return self

    async def change(self, selector, tested_on="", accept=True):
        if tested_on:
            page = f"<form method=post><button @ id={tested_on}>Send</button><button @ id=no name=no>Drop</button>"
            opened = {"call": "goto", "on": "page", "value": "https://shop.example/orders"}
            calls = seen("goto", "", "about:blank") | opened, seen("click", page, element=1), seen("end", "<p @>Sent")
            block = entry("send", block_type="code", output="sent", actions=recorded(*calls))
            self.account.skyvern.outcomes = [[Reading("completed", [block])]]
        self.model.play(
            set_field("send", "code", clicking(selector)), *[call("test_run")] * bool(tested_on), DONE, DONE
        )
        events = await send(self.account.service, workflow_id=self.workflow_id, auto_accept=accept, allow_test_run=True)
        proposal = events[-1].completed.proposal
        return holds(proposal), proposal.replay.summary


async def test_a_test_run_proves_later_changes_to_its_code(browser, either_account, model):
    chat = await CodeChat().begin(either_account, model)
    assert (await chat.change("#send", tested_on="send"))[0] == []
    assert (await chat.change("#sned"))[0] == ["BREAKS_PAST_RUNS", "UNTRIED_PAGE_CODE"]
    assert (await chat.change("#no"))[0] == ["DIFFERS_ON_PAGES", "UNTRIED_PAGE_CODE"]
    assert await chat.change("text=Send") == (
        [],
        "same on 1 recorded test run; its page code was not tried on 1 other run",
    )


async def test_a_newer_test_shows_that_an_older_one_is_out_of_date(browser, account, model):
    chat = await CodeChat().begin(account, model)
    await chat.change("#send", tested_on="send")
    reasons, summary = await chat.change("#submit", tested_on="submit")
    assert reasons == [] and "1 run from before the site changed not counted" in summary


async def test_a_draft_that_was_only_tested_sets_no_standard_but_its_pages_are_real(browser, account, model):
    chat = await CodeChat().begin(account, model)
    await chat.change("#send", tested_on="send", accept=False)
    reasons, summary = await chat.change("#no")
    assert reasons == ["UNTRIED_PAGE_CODE"] and summary.endswith("1 run of another draft not counted")
    reasons, summary = await chat.change("#sned")  # The base's selector is not on that page either.
    assert reasons == ["UNTRIED_PAGE_CODE"] and summary.startswith("breaks 1, at send (1 of them before this change")
