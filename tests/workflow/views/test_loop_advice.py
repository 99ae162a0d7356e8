"""What `describe` says of loops, tried on the simulator in its own spelling."""

import pytest

from tests.support.sketch import block, loop, workflow
from workflow_copilot.workflow import check
from workflow_copilot.workflow.simulation.dry_run import dry_run
from workflow_copilot.workflow.simulation.steps import Outcome
from workflow_copilot.workflow.views.guide import describe


def advised(spelling):
    assert f"`{spelling}`" in describe(["loops", "failures"])
    return spelling


def send(template, label="send"):
    return block(label, "http_request", method="POST", url="https://x.example/", body={"v": template})


def sent(*blocks, **more):
    text = workflow(*blocks, **more)
    simulation = dry_run(text, {}, {}).simulation
    assert simulation.outcome is Outcome.COMPLETED and not check(text).diagnostics
    return [request.body["v"] for request in simulation.requests]


def test_the_outer_item_is_back_after_an_inner_loop():
    outer = loop(
        "outer", "['a', 'b']", loop("inner", "[7, 8, 9]", block("pause")), send("{{ current_value ~ current_index }}")
    )
    assert sent(outer) == ["a0", "b1"]


def test_each_entry_has_the_item_of_its_pass():
    assert sent(
        loop("each", "[7, 8]", block("pause")), send(f"{{{{ each_output[1][0].{advised('loop_value')} }}}}")
    ) == ["8"]


def test_a_loop_with_no_passes_gives_an_empty_list():
    empty = loop("each", "[]", block("pause"), complete_if_empty=True)
    assert sent(empty, send("{{ each_output | tojson }} {{ pause_output is defined }}")) == ["[] False"]


def test_a_block_carries_a_value_from_pass_to_pass():
    so_far = advised("{{ tally_output.total if current_index > 0 else 0 }}")
    tally = block("tally", "code", code=f"return {{'total': {so_far} + {{{{ current_value }}}}}}")
    assert sent(loop("each", "[1, 2, 4]", tally, send("{{ tally_output.total }}"))) == ["1", "3", "7"]


@pytest.mark.parametrize(("condition", "requests"), [("1 < 2", ["tidied"]), ("1 > 2", [])])
def test_a_finally_block_that_runs_only_sometimes(condition, requests):
    reference = advised("([1] if condition else [])").replace("condition", condition)
    assert (
        sent(block("pause"), loop("tidy", reference, send("tidied"), complete_if_empty=True), last="tidy") == requests
    )
