"""What a case can and cannot do about a browser block's demands. runs/ has what Skyvern did with such blocks."""

import json
import pickle

import pytest

from tests.support.sketch import block, loop, parameter, workflow
from workflow_copilot.workflow.simulation.dry_run import dry_run

URL = "https://shop.example"
OPEN = block("open", "goto_url", url=URL)
NO_URL = workflow(block("it", "navigation", navigation_goal="Buy it"))
SHOP = {"parameter_type": "credential", "key": "shop", "credential_id": "cred_1"}
UNBOUND = workflow(block("it", "login", url=URL), parameters=[SHOP])


def at_will(**fields):
    login = block("it", "login", url=URL, parameter_keys=["shop"], **fields)
    return workflow(login, parameters=[parameter("shop", kind="credential_id")])


def simulated(text, **case):
    return dry_run(text, {}, {}, json.dumps(case)).simulation


def send(text):
    return block("send", "http_request", method="POST", url=URL, body={"text": text})


@pytest.mark.parametrize(
    ("text", "parameters", "outcome"),
    [
        (NO_URL, {}, "failed"),
        (NO_URL, {"browser_session_id": "pbs_1"}, "completed"),
        (NO_URL, {"browser_profile_id": "bp_1"}, "failed"),
        (UNBOUND, {}, "failed"),
        (UNBOUND, {"browser_session_id": "pbs_1"}, "completed"),
        (UNBOUND, {"browser_profile_id": "bp_1"}, "completed"),
        (at_will(), {}, "completed"),
        (at_will(), {"shop": "cred_1"}, "completed"),
        (at_will(), {"shop": None}, "failed"),
        (at_will(), {"shop": None, "browser_session_id": "pbs_1"}, "failed"),
        (at_will(), {"shop": None, "browser_profile_id": "bp_1"}, "completed"),
        (at_will(skip_saved_profile=True), {"shop": None, "browser_profile_id": "bp_1"}, "failed"),
    ],
)
def test_a_result_gets_a_block_past_no_demand_but_a_session_or_profile_may(text, parameters, outcome):
    result = simulated(text, parameters=parameters, blocks={"it": {"output": {"status": "completed"}}})
    assert result.outcome.value == outcome


def test_a_list_that_needs_no_model_makes_no_task():
    each = loop("each", "[1] + [2] | list", block("rest"), continue_on_failure=True)
    listed = each | {"loop_variable_reference": "([1] + [2])"}
    validate = block("ok", "validation", complete_criterion="It is there")
    assert simulated(workflow(listed, validate)).outcome.value == "terminated"
    assert simulated(workflow(each, validate)).outcome.value == "failed"  # A model is asked, and finds no page.
    assert simulated(workflow(block("print", "print_page"), each, validate)).outcome.value == "terminated"


@pytest.mark.parametrize("blocks", [{}, {"open": {"output": {"status": "completed"}}}])
def test_a_status_is_an_enum_only_where_a_result_is_written_as_text(blocks):
    code = block("calc", "code", code="return {'is': open_output['status']}", parameter_keys=["open_output"])
    text = "{{ open.status }} {{ open.status | tojson }} {{ [open.status] }} {{ calc.is }}"
    result = simulated(workflow(OPEN, code, send(text)), blocks=blocks)
    assert (
        result.requests[0].body["text"] == """completed "completed" [<TaskStatus.completed: 'completed'>] completed"""
    )
    assert pickle.loads(pickle.dumps(result.outputs["open"]["status"])) == "completed"


def test_a_cancelled_task_leaves_no_output_but_a_task_v2_does():
    plan = block("open", "task_v2", url=URL, prompt="Buy it")
    task, planned = (simulated(workflow(one), blocks={"open": {"cancels": "by hand"}}) for one in (OPEN, plan))
    assert (task.outcome.value, task.outputs, planned.outputs["open"]["status"]) == ("canceled", {}, "canceled")
