"""A fix for code that fell back: what proves it, and when the older pages no longer count."""

import pytest

from tests.support.healing import HealingAccount, by_code, by_fallback, by_model, guarded
from tests.support.page_replay import LINES, code, text_of
from workflow_copilot.proof.report import details, hold_reasons, refusals
from workflow_copilot.v1.activity_pb2 import ReplayRunsRequest

A, B, C = "INV-1001", "INV-1002", "INV-1003"
OTHER_MARKUP = {'<dt>Amount</dt><dd id="amount">': '<dt>Total</dt><dd id="total">'}
"""The pages alone cannot tell this from an invoice of another kind."""
OTHER_ID = {'id="amount"': 'id="total"'}
FIX = guarded(code(replacements={"#amount": "#total"}))


async def report_on(account, text, *runs, older=(A,)):
    account = await HealingAccount.after(account.service, account.skyvern, *map(by_model, older))
    await account.runs(*runs)
    request = ReplayRunsRequest(workflow_id=account.workflow_id, workflow_yaml=text)
    return (await account.service.activity.ReplayRuns(request)).report


@pytest.mark.parametrize(
    "runs",
    [
        lambda: [by_code(B), by_fallback(B, OTHER_MARKUP)],
        lambda: [by_fallback(A, OTHER_MARKUP)],
        lambda: [by_code(B), by_fallback(C, OTHER_ID)],
        lambda: [by_fallback(B, OTHER_MARKUP), by_code(A), *(by_fallback(n, OTHER_MARKUP) for n in (A, B, C) * 2)],
    ],
    ids=["it worked for those inputs", "a page that was reached alike", "the pages show it", "it fails for all"],
)
async def test_breaking_only_a_site_that_is_gone_refuses_nothing(browser, account, runs):
    report = await report_on(account, FIX, *runs())
    assert "fixes the code that failed" in report.summary and "1 run from before the site changed" in report.summary
    assert not hold_reasons(report) and not list(refusals(report, strict=True, refuse_broken=True))
    assert {(run.fell_back, run.pages.exclusion_reason) for run in report.runs if run.HasField("pages")} == {(True, 0)}
    assert details(report)[-1].startswith("NOT COUNTED") and "BROKEN" not in str(details(report))


@pytest.mark.parametrize(
    "runs",
    [
        lambda: [by_code(B), by_fallback(C, OTHER_MARKUP)],
        lambda: [by_code(B), by_fallback(B, OTHER_ID), by_code(A)],
        lambda: [by_fallback(C, OTHER_ID), by_code(B), by_fallback(C, OTHER_ID)],
    ],
    ids=["only new inputs fail", "good runs go on", "it has come and gone"],
)
async def test_a_site_that_did_not_change_excuses_nothing(browser, account, runs):
    report = await report_on(account, FIX, *runs())
    assert report.fixed_count and report.does_less_count == 1 and hold_reasons(report) and not report.excluded_runs


async def test_a_page_that_did_not_change_still_counts(browser, account):
    fits_one = guarded(code(replacements={"#amount": "#total", "name=number": f'name="{B}"'}))
    report = await report_on(account, fits_one, by_code(B), by_fallback(B, OTHER_MARKUP))
    assert report.summary.startswith("differs on 1 recorded run") and hold_reasons(report)


SWALLOWING = [
    "try:\n",
    *(f"    {line}" for line in LINES),
    "except Exception:\n",
    "    return {'extracted_information': {}}\n",
]


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        (guarded(code()).replace("Read an invoice", "Invoices"), "1 run would still need the fallback"),
        (text_of(code(continue_on_failure=True)), "does less"),
        (text_of(code()), "breaks 1"),
        (guarded(code(SWALLOWING)), "differs on"),
        (guarded(code(["if not number:\n", '    await page.goto("/")\n', "return None\n"])), ""),
    ],
    ids=["no fix", "no fallback", "no second chance", "a swallowed error", "always the fallback"],
)
async def test_hiding_the_failure_is_no_fix(browser, account, text, summary):
    report = await report_on(account, text, by_fallback(B, OTHER_ID), older=())
    assert not report.fixed_count and report.summary.startswith(summary), details(report)
