"""`always` rules, on what changed code reads from a run's pages."""

import time

import pytest

from tests.support.page_replay import OPEN, READ, SIGN_IN, as_run, booked, booking, code, text_of
from tests.support.portal import portal_run
from tests.support.replay import name
from workflow_copilot.browser.chain import pack
from workflow_copilot.proof.pages.judging import judge_each
from workflow_copilot.proof.replay.judging import Candidate
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.simulation.cases.rules import Rule

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("browser")]


@pytest.mark.parametrize(("replacements", "verdict"), [({}, "SAME"), ({"#amount": "#tax"}, "BROKEN")])
def test_code_that_reads_another_column_breaks_a_rule(replacements, verdict):
    that_ran, recorded = text_of(SIGN_IN, OPEN, READ, booking("read_output.extracted_information")), portal_run()
    text = WorkflowText(text_of(code(replacements=replacements), booking("fast_output")))
    rule = Rule("no small invoice", "book", "book_output.request_body.amount | float > 50")
    stored = as_run(recorded, booked()).SerializeToString(), WorkflowText(that_ran)
    candidate = Candidate(text, None, True, rules=(rule,))
    (replay,) = judge_each(candidate, [(stored, pack(recorded.chain()))], time.monotonic() + 60)
    assert (name(replay), bool(replay.broken_rules)) == (verdict, verdict == "BROKEN")
