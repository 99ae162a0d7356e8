"""A browser that crashed or was closed is no fault of the workflow, unless its own code closed it."""

import pytest

from tests.support.calls import eventually
from tests.support.history import History
from tests.support.runs import ran, run_of
from tests.support.sketch import block, fork, workflow
from workflow_copilot.runs.explain.rules import Rules
from workflow_copilot.v1 import activity_pb2 as pb

IN_CODE = "Failed to execute code block. Reason: "
CLOSED = "Target page, context or browser has been closed"
USED_AFTER_CLOSING = f"{IN_CODE}TargetClosedError: Page.click: {CLOSED}"
RULES = Rules()


async def explained(history):
    async def found():
        return (incident := await history.incident()).explained_run_id and incident

    return await eventually(found)


@pytest.mark.parametrize(
    "error",
    [
        USED_AFTER_CLOSING,
        f"{IN_CODE}TargetClosedError: {CLOSED}",
        f"{IN_CODE}TargetClosedError: Page.goto: Browser closed.\n==== Browser output: ====",
        f"{IN_CODE}Error: Locator.click: Target crashed \nCall log:\nwaiting for locator('#a')",
        f"{IN_CODE}Error: Page.goto: Page crashed",
        f"{IN_CODE}Error: Navigation failed because page crashed!",
        f"{IN_CODE}Error: Page.evaluate: Protocol error (Runtime.callFunctionOn): Target closed.",
        f"{IN_CODE}Error: Page.title: Browser has been closed",
        f"{IN_CODE}Error: Playwright connection closed",
        f"{IN_CODE}Exception: Page.content: Connection closed while reading from the driver",
        f"{IN_CODE}CdpTargetClosedError: Runtime.evaluate: connection closed",
        f"{IN_CODE}MissingBrowserStatePage: Browser state page is missing.  workflow_run_id=wr_1",
        f"Unexpected error: Page.screenshot: {CLOSED}",
        "Unexpected error: BrowserType.launch: Executable doesn't exist at /ms/chrome",
        "Unexpected error: BrowserType.connect_over_cdp: connect ECONNREFUSED 127.0.0.1:9222",
        "Failed to navigate to url https://a.example/. Error message: Page.goto: Page crashed",
        "Failed to take screenshot. Error message: Page.screenshot: Target crashed",
        "Browser state page is missing. task_id=tsk_1 workflow_run_id=wr_1",
        "The registered browser's CDP endpoint is unavailable: refused.",
    ],
)
def test_a_lost_browser_has_a_rule(error):
    for text in (error, f"code block failed. failure reason: {error}"):
        assert RULES.match(run_of(error=text)).name == "browser-lost"


@pytest.mark.parametrize(
    "error",
    [
        f"{IN_CODE}Exception: Target closed",
        f"{IN_CODE}ValueError: Page crashed",
        f'{IN_CODE}TimeoutError: Locator.click: Timeout 5ms exceeded.\nwaiting for get_by_text("Page crashed")',
        f"{IN_CODE}Error: Page.evaluate: Error: Target closed",
        f"{IN_CODE}Error: Page.evaluate: Execution context was destroyed, most likely because of a navigation",
        f"{IN_CODE}Error: Page.goto: net::ERR_CONNECTION_CLOSED at https://a.example/",
        "Target closed its store in Leeds",
        "Target closed. The shop no longer takes orders.",
        f"HTTP 500: {CLOSED}",
    ],
)
def test_words_that_only_look_like_it_do_not_match(error):
    rule = RULES.match(run_of(error=error))
    assert rule is None or rule.name != "browser-lost"


@pytest.mark.parametrize("with_statuses", [True, False])
@pytest.mark.parametrize(
    ("earlier", "code", "error", "is_the_codes_fault"),
    [
        ("pass", "await page.click('#a')", USED_AFTER_CLOSING, False),
        ("pass", "await page.click('#a')\nawait page.close()", USED_AFTER_CLOSING, False),
        (
            "pass",
            "tab = await page.context.new_page()\nawait tab.close()\nawait page.click('#a')",
            USED_AFTER_CLOSING,
            False,
        ),
        ("pass", "await page.close()\nawait page.click('#a')", f"{IN_CODE}Error: Page.close: Target crashed", False),
        ("pass", "await page.close()\nawait page.click('#a')", USED_AFTER_CLOSING, True),
        ("pass", "for _ in 'ab':\n    await page.click('#a')\n    await page.close()", USED_AFTER_CLOSING, True),
        ("pass", "link = page.locator('a')\nawait page.close()\nawait link.click()", USED_AFTER_CLOSING, True),
        ("await page.context.close()", "await page.click('#a')", USED_AFTER_CLOSING, True),
    ],
    ids=range(8),
)
async def test_it_starts_a_fix_only_if_the_code_closed_the_page(
    service, model, with_statuses, earlier, code, error, is_the_codes_fault
):
    history = await History.of(service, workflow(block("first", "code", code=earlier), block("go", "code", code=code)))
    await history.set(draft_fixes=True, daily_fix_limit=0, activity_status=with_statuses)
    await history.fails("go", 1, error, "code")
    incident = await explained(history)
    assert (incident.fix_state == pb.FIX_STATE_QUEUED, model.requests) == (is_the_codes_fault, [])
    category = pb.FAILURE_CATEGORY_WORKFLOW_DEFINITION if is_the_codes_fault else pb.FAILURE_CATEGORY_SERVICE_ERROR
    assert incident.failure_category == category
    assert incident.explanation.rule == ("invalid-code" if is_the_codes_fault else "browser-lost") * with_statuses


@pytest.mark.parametrize(("error", "wants_a_fix"), [(USED_AFTER_CLOSING, False), (f"{IN_CODE}KeyError: 'a'", True)])
async def test_a_fallback_after_a_crash_starts_no_fix(service, error, wants_a_fix):
    text = workflow(
        block("go", "code", code="await page.click('#a')", continue_on_failure=True),
        fork("check", "{{ go_output.status == 'failed' }}", "agent", None),
        block("agent", "navigation", navigation_goal="Click"),
    )
    history = await History.of(service, text)
    await history.set(draft_fixes=True, daily_fix_limit=0)
    code = ran("go", "failed", block_type="code", failure_reason=error)
    await history.record(code, ran("check", block_type="conditional"), ran("agent", block_type="navigation"), version=1)
    assert ((await explained(history)).fix_state == pb.FIX_STATE_QUEUED) == wants_a_fix


async def test_a_crash_that_only_its_block_reports_is_explained_by_the_rule(service, model):
    run = run_of(ran("read", "failed", failure_reason=f"{IN_CODE}Error: Page.goto: Page crashed"), error="")
    stored = (await service.activity.RecordRun(pb.RecordRunRequest(run=run))).run
    answer = await service.activity.GenerateActivityStatus(pb.GenerateActivityStatusRequest(run_id=stored.run_id))
    assert answer.activity_status.rule == "browser-lost" and not model.requests
