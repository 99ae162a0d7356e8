"""A run that was given a browser session or a saved profile got past demands that other runs fail on."""

import json

import pytest

from tests.support.replay import API, completed, extract, extracted, judge, name, parameter, workflow
from tests.support.runs import ran, run_of
from workflow_copilot.proof.replay.as_case import as_case
from workflow_copilot.skyvern.run_json import to_run
from workflow_copilot.workflow.simulation.cases.judging import Verdict, run_case
from workflow_copilot.workflow.simulation.cases.reading import read_cases
from workflow_copilot.workflow.text import WorkflowText

STORED = {"parameter_type": "credential", "key": "shop", "credential_id": "cred_1"}
LOGIN = {"block_type": "login", "label": "first", "url": API}
EXCUSED = {
    "no url": ([extract("first")], []),
    "an unbound credential": ([LOGIN], [STORED]),
    "a null credential": ([LOGIN | {"parameter_keys": ["shop"]}], [parameter("shop", "credential_id")]),
}


@pytest.mark.parametrize(("blocks", "parameters"), EXCUSED.values(), ids=EXCUSED)
def test_such_a_run_is_replayed_and_makes_a_case_that_passes(blocks, parameters):
    text, run = workflow(*blocks, parameters=parameters), completed(extracted("first"))
    assert name(judge(text + "\n", run, text)) == "SAME"
    that_ran = WorkflowText(text)
    (case,) = read_cases(as_case(run, that_ran, "it", as_it_ran=True), that_ran.workflow)
    assert run_case(that_ran.workflow, case).verdict is Verdict.PASSED


def test_a_run_that_showed_no_sign_of_one_is_broken_by_the_loss_of_its_url_or_credential():
    bound, run = LOGIN | {"parameter_keys": ["shop"]}, completed(extracted("first"))
    for changed in (LOGIN, bound | {"url": None}):
        replay = judge(workflow(changed, parameters=[STORED]), run, workflow(bound, parameters=[STORED]))
        assert (name(replay), replay.failed_block_label) == ("BROKEN", "first")


@pytest.mark.parametrize(
    ("state", "verdict"),
    [
        ({"browser_session_id": "pbs_1"}, "UNKNOWN"),
        ({"browser_profile_id": "bp_1"}, "UNKNOWN"),
        ({"browser_profile_id": "bp_1", "browser_seed_source": "credential"}, "BROKEN"),
    ],
)
def test_a_run_whose_record_names_one_is_not(state, verdict):
    run = to_run({"run_id": "wr_1", "status": "completed"} | state)
    run.blocks.extend(completed(extracted("first")).blocks)
    bound = workflow(LOGIN | {"parameter_keys": ["shop"]}, parameters=[STORED])
    assert name(judge(workflow(LOGIN, parameters=[STORED]), run, bound)) == verdict
    assert ("browser_" in as_case(run, WorkflowText(bound), "it", as_it_ran=True)) == (verdict != "BROKEN")


@pytest.mark.parametrize(
    ("output", "had_a_session"),
    [({"branch_index": 0}, True), ({"branch_index": 1, "evaluation_error": "It has no starting URL set."}, False)],
)
def test_a_branch_that_a_model_judged_shows_that_a_page_was_open(output, had_a_session):
    branches = [{"criteria": {"expression": "The cart is empty"}}, {"is_default": True}]
    text = workflow({"block_type": "conditional", "label": "pick", "branch_conditions": branches})
    run = completed(ran("pick", output=json.dumps(output)))
    assert name(judge(text + " ", run, text)) == "SAME"
    assert ("browser_session_id" in as_case(run, WorkflowText(text), "it", as_it_ran=True)) == had_a_session


def test_a_run_that_failed_for_want_of_one_had_none():
    reason = "The workflow's 'shop' credential is not bound, so this login block has nothing to sign in with."
    text = WorkflowText(workflow(LOGIN, parameters=[STORED]))
    assert "browser_" not in as_case(run_of(ran("first", "failed", failure_reason=reason)), text, "it", as_it_ran=True)
    refused = run_of(ran("first", "failed", failure_reason="The password is wrong"))
    assert "browser_session_id" in as_case(refused, text, "it", as_it_ran=True)
