import json

import pytest

from tests.support.page_replay import LINES, OPEN, READ, SIGN_IN, code, text_of
from tests.support.portal import PASSWORD, SITE, WORKFLOW, PortalAccount, RecordedRun, act, invoice, portal_run
from tests.support.repeats import held, reasons
from tests.support.runs import ran, run_of
from workflow_copilot.incidents.reruns.judging import what_would_repeat
from workflow_copilot.skyvern.run_json import add_actions
from workflow_copilot.store import organizations
from workflow_copilot.v1.activity_pb2 import Anomaly, GetRunRequest, PageAction, Run, RunPage
from workflow_copilot.v1.workflow_pb2 import UpdateWorkflowRequest

INPUTS = json.dumps({"number": "INV-1001", "password": PASSWORD})
PAY = {"block_type": "action", "label": "pay", "navigation_goal": "Pay it."}


async def judge(account, text, *runs, safe=()):
    service = account.service
    organization = await service.database.read(organizations.get, "default")
    return await what_would_repeat(service.resources, organization, text, [[run] for run in runs], safe)


async def with_wrong_data(account, *recorded):
    found = [await account.service.activity.GetRun(GetRunRequest(run_id=one)) for one in await account.add(*recorded)]
    for one in found:
        one.run.anomalies.append(Anomaly())
    return [one.run for one in found]


async def test_model_driven_blocks_are_judged_by_their_own_pages(connected, skyvern):
    text = text_of(SIGN_IN, OPEN, READ, PAY)
    account = await PortalAccount.of(connected, skyvern, text)
    page = f"{SITE}/invoices/INV-1002", invoice("INV-1002")
    looked = portal_run().block("pay", "action").step(*page, act("complete"))
    paid = portal_run().block("pay", "action").step(*page, act("click", "//button"), act("complete"))
    runs = await with_wrong_data(account, looked, paid, portal_run().block("pay", "action"))

    reruns = await judge(account, text, *runs)

    assert list(map(reasons, reruns)) == [[], ["MAY_HAVE_SUBMITTED"], ["MAY_HAVE_SUBMITTED"]]
    assert reruns[1].holds[0].description.startswith(f'In the run, block "pay" clicked "Pay" on {page[0]}.')
    assert PASSWORD not in str(reruns)
    assert not any(rerun.holds for rerun in await judge(account, text, *runs, safe=["pay"]))


async def test_a_click_in_code_is_cleared_by_the_pages_of_another_run(connected, skyvern):
    account = await PortalAccount.of(connected, skyvern, WORKFLOW)
    text = text_of(code([*LINES[:5], "await page.click('button')\n", "return {}"]))
    await connected.workflows.UpdateWorkflow(
        UpdateWorkflowRequest(workflow_id=account.workflow_id, yaml=text, base_version=1)
    )
    fields = {"workflow_id": account.workflow_id, "workflow_version": 2, "inputs_json": INPUTS}
    waits = (
        'Failed to execute code block. Reason: TimeoutError: Page.click: Timeout.\n  - waiting for locator("button")'
    )
    early = run_of(ran("fast", "failed", block_type="code", failure_reason=waits), **fields)
    late = run_of(ran("fast", "failed", block_type="code", failure_reason="No."), run_id="run-2", **fields)
    assert [len(rerun.holds) for rerun in await judge(account, text, early, late)] == [2, 3]

    await account.add(portal_run())

    safe, paid = await judge(account, text, early, late)
    assert not safe.holds
    assert [hold.description for hold in paid.holds] == [
        'In the run, block "fast" may have run "page.click(\'button\')" (line 6). '
        "No recorded page shows that this submits nothing."
    ]


@pytest.mark.parametrize(
    ("fields", "page", "expected"),
    [
        ({}, RunPage(url=SITE), []),
        ({}, RunPage(actions=[PageAction(action_type="terminate")]), []),
        ({}, RunPage(actions=[PageAction(action_type="click", status="failed")]), ["SUSPECT"]),
        ({}, None, ["SUSPECT"]),
        ({"max_retries": 1}, RunPage(url=SITE), ["SUSPECT"]),
        ({"block_type": "extraction", "data_extraction_goal": "Read."}, None, []),
    ],
)
def test_a_model_driven_block_that_failed_before_any_action_needs_no_pages(fields, page, expected):
    run = run_of(ran("pay", "failed"), page=page, inputs_json=INPUTS, engine_workflow_id="wpid_1")
    assert held(run, text_of(PAY | {"url": SITE} | fields)) == expected


@pytest.mark.parametrize(("line", "expected"), [(1, []), (3, ["SUSPECT"])])
def test_the_line_at_which_code_raised_is_taken_from_skyverns_timeline(line, expected):
    raised = {"action_type": "null_action", "status": "failed", "output": {"code_line": line}}
    run = Run(run_id="run-1", status="RUN_STATUS_FAILED", blocks=[ran("fast", "failed")], inputs_json=INPUTS)
    add_actions(run, RecordedRun().block("fast", "code", actions=[raised]).timeline, 0)
    assert held(run, text_of(code(["int(number)\n", "await page.click('#pay')\n", "int(number)"]))) == expected
