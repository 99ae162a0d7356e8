"""What cases and reports make of the blocks that call a service. runs/ has what Skyvern really did with them."""

import json

import pytest

from tests.support.sketch import block, parameter, workflow
from workflow_copilot.workflow.simulation.cases.nodes import CaseError
from workflow_copilot.workflow.simulation.dry_run import dry_run
from workflow_copilot.workflow.simulation.steps import Outcome

APPROVE = block("approve", "human_interaction", recipients=["ada@shop.example"], continue_on_failure=True)
APPROVAL = workflow(APPROVE, block("after"))
SHEET = {"spreadsheet_url": "https://docs.google.com/spreadsheets/d/1AbC", "credential_id": "Books", "range": "A:B"}


def run(text, **case):
    return dry_run(text, {}, {}, json.dumps(case))


@pytest.mark.parametrize("spelling", ["canceled", "cancelled"])
def test_a_case_can_expect_a_rejection(spelling):
    expect = {"outcome": spelling, "ends_at": "approve", "outputs": {"approve": {"success": False}}}
    result = run(APPROVAL, blocks={"approve": {"cancels": "too dear"}}, expect=expect)
    assert (result.outcome, result.unmet) == (Outcome.CANCELLED, [])
    assert result.simulation.message == 'It ends at block "approve": too dear.'
    assert len(run(APPROVAL, expect={"outcome": spelling}).unmet) == 1


def test_a_block_ends_in_one_way():
    with pytest.raises(CaseError, match="either fails or terminates or cancels"):
        run(APPROVAL, blocks={"approve": {"cancels": "no", "fails": "timeout"}})


@pytest.mark.parametrize("output", [{}, {"output": {"success": False}}])
def test_nothing_follows_an_approval_that_is_terminated(output):
    result = run(APPROVAL, blocks={"approve": {"terminates": "rejected", **output}})
    assert result.simulation.path == ["approve"]


def test_an_approval_whose_email_is_not_sent_leaves_no_output():
    result = run(APPROVAL, blocks={"approve": {"fails": "the email was refused"}})
    assert (result.outcome, list(result.simulation.outputs)) == (Outcome.COMPLETED, ["after"])


def test_an_unknown_recipient_is_taken_to_be_an_address():
    fields = {"sender": "us@shop.example", "recipients": ["boss", "{{ boss }}"], "subject": "Hello", "body": "Done"}
    text = workflow(block("mail", "send_email", **fields), parameters=[parameter("boss")])
    assert run(text, name="no value").outcome is Outcome.COMPLETED
    assert run(text, parameters={"boss": "Ada"}).outcome is Outcome.FAILED


@pytest.mark.parametrize(("rows", "outcome"), [([[1]], Outcome.COMPLETED), ([{"a": 1}], Outcome.FAILED)])
def test_the_rows_of_a_sheet_are_tested_as_they_come_out(rows, outcome):
    save = block("save", "google_sheets_write", values="{{ rows }}", **SHEET)
    text = workflow(save, parameters=[parameter("rows", kind="json")])
    assert run(text, parameters={"rows": rows}).outcome is outcome


def test_a_sheet_without_a_header_has_no_rows():
    text = workflow(block("read", "google_sheets_read", has_header_row=False, **SHEET))
    assert run(text, expect={"outputs": {"read": {"rows": None, "spreadsheet_id": "1AbC"}}}).unmet == []


def test_a_payload_passes_on_a_credential_that_the_run_lacks_as_empty_text():
    payload = {"bare": "{{ login }}", "typed": "{{ login | json }}", "within": "as {{ login }}"}
    trigger = block("child", "workflow_trigger", workflow_permanent_id="wpid_1", payload=payload)
    text = workflow(trigger, parameters=[parameter("login", kind="credential_id")])
    (step,) = run(text, parameters={"login": None}).simulation.steps
    assert step.fields["payload"] == {"bare": "", "typed": "", "within": "as None"}
