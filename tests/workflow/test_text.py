"""A text's errors are found without its warnings, and are still those of a whole check."""

import pytest

from tests.support.turns import WORKFLOW
from workflow_copilot.workflow import WorkflowText, check
from workflow_copilot.workflow.checks.rules import RULES
from workflow_copilot.workflow.diagnostics import Severity


def test_errors_and_diagnostics_are_those_of_a_check_when_the_errors_are_asked_for_first():
    for written in (WORKFLOW, "", "a: [", *(rule.example_workflow(corrected=False) for rule in RULES)):
        text, report = WorkflowText(written), check(written, whole=True)
        assert (text.errors, text.diagnostics) == (report.errors, report.diagnostics)


@pytest.mark.parametrize(("asked", "warned"), [("errors", False), ("diagnostics", True)])
def test_no_warning_is_looked_for_in_a_valid_text_until_it_is_asked_for(asked, warned):
    text = WorkflowText(WORKFLOW)
    getattr(text, asked)
    assert {rule.find in text.workflow.findings for rule in RULES if rule.severity is Severity.WARNING} == {warned}
