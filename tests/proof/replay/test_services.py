"""Replays runs that a person rejected, and changes to the blocks that call a service."""

import json

import yaml

from tests.support.replay import completed, judge, name, parameter, post, workflow
from tests.support.runs import ran, run_of
from workflow_copilot.proof.replay.as_case import as_case
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.simulation.dry_run import dry_run

APPROVE = {"block_type": "human_interaction", "label": "approve", "recipients": ["ada@shop.example"]}
APPROVAL = workflow(APPROVE, post("order", "/order"))
REJECTION = json.dumps({"success": False, "reason": "status_changed:canceled"})
REJECTED = run_of(
    ran("approve", "cancelled", block_type="human_interaction", output=REJECTION), status="cancelled", error=""
)


def test_a_rejected_run_stays_rejected_whatever_follows():
    goes_on = workflow(APPROVE | {"continue_on_failure": True}, post("order", "/order", {"n": 2}))
    assert name(judge(goes_on, REJECTED, APPROVAL)) == "SAME"


def test_to_drop_an_approval_is_no_fix():
    assert name(judge(workflow(post("order", "/order")), REJECTED, APPROVAL)) == "CHANGED"


def test_a_run_that_is_cancelled_elsewhere_is_not_replayed():
    run = run_of(ran("order", "cancelled", block_type="http_request"), status="cancelled", error="")
    replay = judge(APPROVAL + " ", run, APPROVAL)
    assert name(replay) == "UNKNOWN" and "stopped from outside" in replay.reason


def test_the_case_of_a_rejected_run_expects_the_rejection():
    (case,) = yaml.safe_load(as_case(REJECTED, WorkflowText(APPROVAL), "no", as_it_ran=False))["cases"]
    assert case["expect"] == {"outcome": "canceled", "path": ["approve"]}
    assert dry_run(APPROVAL, {}, {}, json.dumps(case)).unmet == []


def test_a_prompt_is_the_same_request_whatever_keys_it_lists():
    def asking(prompt, **fields):
        ask = {"block_type": "text_prompt", "label": "ask", "prompt": prompt, **fields}
        return workflow(ask, parameters=[parameter("notes", default_value="Late")])

    run = completed(ran("ask", block_type="text_prompt", output='{"llm_response": "Which notes?"}'))
    assert name(judge(asking("Sum up", parameter_keys=["notes"]), run, asking("Sum up"))) == "SAME"
    assert name(judge(asking("Sum up {{ notes }}"), run, asking("Sum up"))) == "UNKNOWN"


def test_a_recipient_that_is_no_address_breaks_a_good_run():
    def mailing(recipient):
        fields = {"sender": "us@shop.example", "recipients": [recipient], "subject": "Hello", "body": "Done"}
        return workflow({"block_type": "send_email", "label": "mail", **fields})

    run = completed(ran("mail", block_type="send_email", output='{"success": true}'))
    assert name(judge(mailing("books.shop.example"), run, mailing("books@shop.example"))) == "BROKEN"
    assert name(judge(mailing("bills@shop.example"), run, mailing("books@shop.example"))) == "CHANGED"
