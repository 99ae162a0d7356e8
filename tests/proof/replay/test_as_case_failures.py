"""A case from a failure that cannot be simulated fails until something is done about it, and never refuses a fix."""

import pytest

from tests.support.replay import API, extract, extracted, get, post, requested, workflow
from tests.support.runs import ran, run_of
from workflow_copilot.proof.cases.results import CaseResult, SuiteResult
from workflow_copilot.proof.cases.saved import Passed, compare_results
from workflow_copilot.proof.cases.suite import Item, Suite, run_one
from workflow_copilot.proof.replay.as_case import as_case
from workflow_copilot.proof.report import make_report, refusals
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.simulation.cases.judging import Verdict

LIST = get("list", "/orders")
LISTED = requested("list", "GET", f"{API}/orders", answer={"id": 7})
REPORT = post("report", "/report", {"id": "{{ list_output.body.id }}"})
WAIT = {"block_type": "wait", "label": "pause", "wait_sec": 5}
MAIL = {"sender": "a@shop.example", "recipients": ["b@shop.example"], "subject": "Hello", "body": "Done"}
STEPS = {
    "navigation": ({"url": "https://shop.example", "navigation_goal": "Pay"}, {"navigation_goal": "Press Pay now"}),
    "action": ({"url": "https://shop.example", "navigation_goal": "Pay"}, {"url": "https://shop.example/pay"}),
    "code": ({"code": 'await page.click("#pay")'}, {"code": 'await page.click("#pay-now")'}),
    "text_prompt": ({"prompt": "Sum it up"}, {"prompt": "Sum it up in a line"}),
    "send_email": (MAIL, {"recipients": ["c@shop.example"]}),
    "http_request": ({"url": f"{API}/pay", "method": "POST", "body": {"a": 1}}, {"body": {"amount": 1}}),
}


def failure(kind):
    """Return the block that failed, the same block with a fix, and the run."""
    fields, fix = STEPS[kind]
    step = {"block_type": kind, "label": "step", **fields}
    status = "terminated" if kind == "action" else "failed"
    failed = ran("step", status, block_type=kind, failure_reason="It went wrong")
    if kind == "http_request":
        failed = requested("step", "POST", f"{API}/pay", {"a": 1}, status=422)
    return step, step | fix, run_of(LISTED, failed, status=status)


def tried(run, blocks, on, **definition):
    """Write a case from a run of `blocks`, and run it on the blocks `on`."""
    cases = as_case(run, WorkflowText(workflow(*blocks)), "it", as_it_ran=False)
    return run_one(Suite(WorkflowText(workflow(*on, **definition)), WorkflowText(cases)), Item(0))


def report_of(result):
    failing = SuiteResult([CaseResult("it", 1, Verdict.FAILED)])
    return make_report([], 0, compare_results(Passed.of(failing), SuiteResult([result])), stopped_early=False)


def is_refused(result):
    return bool(list(refusals(report_of(result), strict=False, refuse_broken=False)))


@pytest.mark.parametrize("kind", STEPS)
def test_it_fails_until_the_block_or_what_leads_to_it_changes(kind):
    step, fixed, run = failure(kind)
    blocks = [LIST, step, REPORT]
    for unfixed in (blocks, [LIST, step, REPORT | {"method": "PUT"}], [LIST, step | {"model": None}, REPORT]):
        result = tried(run, blocks, unfixed)
        assert result.verdict is Verdict.FAILED and is_refused(result)

    for result in (
        tried(run, blocks, [LIST, fixed, REPORT]),
        tried(run, blocks, [LIST, WAIT, step, REPORT]),
        tried(run, blocks, blocks, retry_policy={"retry_on": [{"status": "failed"}]}),
    ):
        assert result.verdict is Verdict.PASSED
        assert report_of(result).summary.startswith('fixes 1 case; for "step", success is only assumed')


@pytest.mark.parametrize("kind", STEPS)
def test_a_fix_may_handle_the_failure_or_replace_the_block(kind):
    step, fixed, run = failure(kind)
    handled = tried(run, [LIST, step], [LIST, step | {"continue_on_failure": True}])
    assert handled.verdict is Verdict.PASSED and "passes over a failure" in handled.message and not handled.assumption
    assert tried(run, [LIST, step], [LIST, fixed | {"label": "other"}]).verdict is Verdict.PASSED


@pytest.mark.parametrize("kind", STEPS)
def test_it_still_catches_a_fix_that_breaks_a_later_block(kind):
    step, fixed, run = failure(kind)
    broken = REPORT | {"body": {"id": "{{ list_output.body.order.id }}"}}
    result = tried(run, [LIST, step, REPORT], [LIST, fixed, broken])
    assert result.verdict is Verdict.FAILED and is_refused(result)


def each(reference):
    return {"block_type": "for_loop", "label": "each", "loop_variable_reference": reference, "loop_blocks": [REPORT]}


def test_what_the_run_never_saw_leaves_it_undecided_and_refuses_nothing():
    step, fixed, run = failure("navigation")
    rest = [get("more", "/more"), each("more_output.body.rows")]
    result = tried(run, [LIST, step, *rest], [LIST, fixed, *rest])
    assert result.verdict is Verdict.UNDECIDED and not is_refused(result)


def test_a_mistyped_address_can_be_fixed():
    run = run_of(requested("list", "GET", f"{API}/ordrs", status=404))
    assert tried(run, [get("list", "/ordrs")], [LIST]).verdict is Verdict.PASSED


def test_a_browser_block_that_found_nothing_can_be_fixed():
    loop = each("read_output.extracted_information.rows")
    run = run_of(LISTED, extracted("read", rows=[]), ran("each", "terminated"), status="terminated")
    blocks = [LIST, extract("read"), loop]
    assert is_refused(tried(run, blocks, blocks))
    assert not is_refused(tried(run, blocks, [LIST, extract("read", "Read the rows on the second tab"), loop]))
    assert tried(run, blocks, [LIST, extract("read"), loop | {"complete_if_empty": True}]).verdict is Verdict.PASSED


def test_a_file_that_has_the_fix_already_or_has_placeholders():
    step, fixed, run = failure("navigation")
    signed = LIST | {"headers": {"Authorization": "Bearer q7Zk29xWm4Lp8Rt5Vb1N"}}
    that_ran = WorkflowText(workflow(signed, step))
    for text, verdict in [(that_ran.masked, "failed"), (WorkflowText(workflow(signed, fixed)), "passed")]:
        cases = as_case(run, text, "it", as_it_ran=False, that_ran=that_ran)
        assert run_one(Suite(text, WorkflowText(cases)), Item(0)).verdict == verdict


def test_as_it_ran_keeps_the_failure_for_good():
    step, fixed, run = failure("navigation")
    cases = as_case(run, WorkflowText(workflow(LIST, step)), "it", as_it_ran=True)
    result = run_one(Suite(WorkflowText(workflow(LIST, fixed)), WorkflowText(cases)), Item(0))
    assert result.verdict is Verdict.PASSED and "It went wrong" in result.message
