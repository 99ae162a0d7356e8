"""What the model is told of a run, and the facts that stand in for its answer."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.runs import ran, run_of
from tests.support.sketch import block, loop, workflow
from workflow_copilot.runs.explain.digest import MAX_BYTES, digest
from workflow_copilot.runs.explain.status import from_facts
from workflow_copilot.runs.record import failed_block
from workflow_copilot.runs.redaction import LOOK_AHEAD_CHARS, RunRedactor
from workflow_copilot.v1.activity_pb2 import FALLBACK_REASON_MODEL_FAILED
from workflow_copilot.workflow.text import WorkflowText

TOKEN = "ghp_" + "Ab3dE6gH9" * 4


def read(run, workflow_yaml=""):
    text = digest(run, workflow_yaml, [WorkflowText(workflow_yaml)])
    assert len(text.encode()) <= MAX_BYTES
    return json.loads(text)


def test_it_tells_the_goal_each_blocks_executions_and_what_never_ran():
    planned = workflow(
        loop("each", "{{ items }}", block("fetch", "navigation", navigation_goal="Open the invoice")),
        block("send"),
        block("tidy"),
        title="Invoices",
        description="Download every invoice",
    )
    run = run_of(
        ran("each", "failed", block_type="for_loop"),
        *(ran("fetch", output=f"invoice {number}") for number in range(3)),
        ran("fetch", "failed", failure_reason="Signed out"),
        ran("extra", "skipped"),
        error="Signed out",
        inputs_json='{"month": "May", "items": [1, 2, 3, 4, 5]}',
        start_time={"seconds": 100},
        end_time={"seconds": 160},
    )
    assert read(run, planned) == {
        "goal": "Invoices\nDownload every invoice",
        "status": "failed",
        "error": "Signed out",
        "ended_by_block": "fetch",
        "seconds": 60,
        "inputs": '{"month": "May", "items": ["5 items, among them:", 1, 2, 3]}',
        "executions": {"failed": 2, "completed": 3, "skipped": 1},
        "blocks": [
            {"label": "each", "type": "for_loop", "executions": {"failed": 1}, "executions_with_output": 0},
            {
                "label": "fetch",
                "type": "task",
                "purpose": "Open the invoice",
                "executions": {"completed": 3, "failed": 1},
                "executions_with_output": 3,
                "outputs": ["invoice 0", "invoice 2"],
                "errors": ["Signed out"],
            },
        ],
        "never_ran": ["send", "tidy", "extra"],
    }


def test_no_block_is_said_to_have_never_run_when_that_is_not_known():
    planned = workflow(block("a"), block("b"))
    assert "never_ran" not in read(run_of(), planned)
    assert "never_ran" not in read(run_of(ran("a"), copilot_test=True), planned)
    assert "never_ran" not in read(run_of(ran("a")), "not: [a workflow")


@pytest.mark.parametrize("labels", [1, 10, 10_000])
def test_ten_thousand_executions_stay_within_the_bound_and_keep_the_failure(labels):
    blocks = [ran(f"step_{number % labels}", output=f"row {number} " * 30) for number in range(10_000)]
    blocks.insert(5000, ran("culprit", "failed", failure_reason="The button was missing"))
    told = read(run_of(*blocks))
    assert told["executions"] == {"completed": 10_000, "failed": 1}
    assert {block["label"]: block.get("errors") for block in told["blocks"]}["culprit"] == ["The button was missing"]
    assert len(told["blocks"]) + told.get("blocks_not_shown", 0) == labels + 1
    assert "row 9999" in json.dumps(told)


@pytest.mark.parametrize("character", ["\x01", "😀"])
def test_the_bound_holds_when_every_text_is_as_costly_as_can_be(character):
    long = character * 600
    blocks = [
        ran(f"{n}{long}", status, block_type=long, output=f"{status}{long}", failure_reason=f"{status}{long}")
        for n in range(50)
        for status in ("completed", "failed")
    ]
    planned = [block(f"{n}{long}", "task", prompt=long) for n in range(100)]
    run = run_of(*blocks, error=long, goal=long, inputs_json=json.dumps({long: long}), error_codes=[long] * 20)
    assert read(run, workflow(*planned))["blocks"]


texts = st.text(max_size=40) | st.sampled_from(['{"a": "\\ud800"}', "[" * 5000, "[" * 200 + "]" * 200, "[NaN]", "{"])


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(texts, texts, texts, texts)
def test_any_text_can_be_digested(label, output, error, workflow_yaml):
    run = run_of(ran(label, "failed", output=output, failure_reason=error), error=error, inputs_json=output)
    assert read(run, workflow_yaml)["status"] == "failed"
    assert from_facts(run, FALLBACK_REASON_MODEL_FAILED, [WorkflowText(workflow_yaml)]).summary.startswith(
        "This run failed"
    )


@pytest.mark.parametrize(
    ("secret", "fields", "output"),
    [
        (TOKEN, {"goal": f"Use {TOKEN}", "error": f"{TOKEN} was refused"}, TOKEN),
        ("swordfish", {"inputs_json": '{"portal_password": "swordfish"}', "error": "typed swordfish"}, "swordfish"),
        ("4821", {"inputs_json": '{"card": {"pin": 4821}}'}, ""),
        ("correct horse", {"inputs_json": '{"passphrase": "correct horse"}'}, "typed correct horse twice"),
        ("pässwörd9", {"inputs_json": '{"password": "pässwörd9"}'}, json.dumps({"typed": "pässwörd9"})),
        ("c00kie-value", {"error": "c00kie-value ended"}, '{"cookies": [{"name": "a", "value": "c00kie-value"}]}'),
        ("opaque", {}, '{"headers": [{"name": "X-Api-Key", "value": "opaque"}]}'),
        ("abc123xyz", {"error": "abc123xyz has expired"}, '{"body": {"access_token": "abc123xyz"}}'),
        ("hunter2x", {"error": "cannot reach https://bob:hunter2x@shop.example"}, ""),
        ("k3y-of-the-workflow", {"error": "the server refused k3y-of-the-workflow"}, ""),
    ],
)
def test_secrets_are_masked_wherever_they_turn_up(secret, fields, output):
    planned = workflow(block("call", "http_request", headers={"X-Api-Key": "k3y-of-the-workflow"}))
    run = run_of(ran("call", "failed", output=output), **fields)
    text = digest(run, planned, [WorkflowText(planned)])
    assert "__MASKED_" in text
    assert secret not in text + from_facts(run, FALLBACK_REASON_MODEL_FAILED, [WorkflowText(planned)]).summary


def test_each_of_many_secrets_is_found_also_when_it_is_escaped_or_cut_short():
    inputs = {f"user_{number}_password": f"Same-Start-9/{number}z" for number in range(3000)}
    show = RunRedactor(run_of(inputs_json=json.dumps(inputs))).show
    for echo in ("Same-Start-9/2999z", "Same-Start-9%2F17z", "Same-Start-9/1"):
        assert show(f"typed {echo} twice", 100) == "typed __MASKED_redacted__ twice"


def test_a_secret_is_not_shown_in_part_where_a_text_is_cut():
    redactor = RunRedactor(run_of())
    for chars in range(5, 40):
        assert "ghp_A" not in redactor.show(f"use {TOKEN} here", chars)
    long_secret = "ghp_" + "A1" * (LOOK_AHEAD_CHARS // 2 + 40)
    assert "ghp_A" not in redactor.show(f"{long_secret} {TOKEN}", 100)


def test_the_failed_block_is_the_one_that_ended_the_run():
    tolerated = ran("optional", "failed", failure_reason="No banner")
    around = ran("each", "failed", failure_reason="Signed out")
    inner = ran("fetch", "failed", failure_reason="Signed out")
    finally_block = ran("report", "failed", failure_reason="No mail server")
    error = "for_loop block failed. failure reason: Signed out"
    assert failed_block(run_of(tolerated, around, inner, finally_block, error=error)) == inner
    assert failed_block(run_of(tolerated, inner, ran("report"), error="")) == inner
    assert failed_block(run_of(tolerated, status="completed")) is None
