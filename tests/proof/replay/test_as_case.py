"""A real run is written down as a case, by `as_case` and by the `add-case` command."""

import json

import pytest

from tests.support import replay
from tests.support.orders import ORDERS
from tests.support.runs import ran, run_of
from tests.support.terminal import piped
from workflow_copilot.proof.cases.suite import Item, Suite, run_one
from workflow_copilot.proof.replay.as_case import as_case
from workflow_copilot.workers import cache
from workflow_copilot.workflow import load
from workflow_copilot.workflow.limits import DEFAULT_LIMITS
from workflow_copilot.workflow.simulation.cases.judging import Verdict


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path / "orders.yaml"


@pytest.mark.slow
async def test_last_nights_failure_becomes_a_case_that_only_a_fix_passes(service, file):
    file.write_text(replay.ORDERS)
    await replay.with_runs(service)
    good, _, failed = (run.run_id for run in replay.recorded(replay.ORDERS))

    async def add(run_id, *options):
        return await piped("add-case", file, run_id, *options, "--server", service.address)

    assert "passed     the old format" in (await add(good, "--name", "the old format")).out
    assert f"failed     run {failed}" in (await add(failed)).out
    again = await add(failed)
    assert again.code == 2 and "already" in again.err

    for text, verdicts in [(replay.NEW_FORMAT_ONLY, ["failed", "passed"]), (replay.BOTH_FORMATS, ["passed"] * 2)]:
        file.write_text(text)
        (tested,) = json.loads((await piped("test", file, "--format", "json")).out)["workflows"]
        assert [case["verdict"] for case in tested["cases"]] == verdicts


def written_and_run(run, text):
    workflow = cache.get_text("", text, DEFAULT_LIMITS)
    cases = as_case(run, workflow, "it", as_it_ran=True)
    return cases, run_one(Suite(workflow, workflow.changed_to(cases)), Item(0))


@pytest.mark.parametrize("text", [replay.ORDERS, replay.SIGNED_IN], ids=["orders", "signed in"])
def test_each_real_run_passes_as_it_ran(text):
    for run in replay.recorded(text):
        cases, result = written_and_run(run, text)
        assert result.verdict is Verdict.PASSED, result
        assert load(cases)["cases"][0]["expect"]["requests"]


@pytest.mark.parametrize("place", ["/orders?page=1&key={{ api_key }}", "/{{ api_key }}/orders"])
def test_a_case_from_a_run_has_no_secret_and_still_passes(place):
    key, session = "plainword", "anotherword"
    declared = "parameters:\n    - {parameter_type: workflow, key: api_key, workflow_parameter_type: string}"
    text = replay.changed(ORDERS, {"/orders": place, "parameters:": declared, "value.id": "value.access_token"})
    url = "https://shop.example" + place.replace("{{ api_key }}", key)
    (run,) = replay.recorded(replay.ORDERS)[:1]
    run.inputs_json = json.dumps({"api_key": key})
    del run.blocks[:]
    run.blocks.append(replay.requested("list_orders", "GET", url, answer={"orders": [{"access_token": session}]}))
    run.blocks.extend([replay.ran("any", "completed"), replay.ran("each_order", "completed")])
    run.blocks.append(replay.requested("send", "POST", "https://shop.example/send", {"id": session}))
    cases, result = written_and_run(run, text)
    assert result.verdict is Verdict.PASSED, result
    assert key not in cases and session not in cases


@pytest.mark.parametrize("rule", [{"status": "failed"}, {"status": "failed", "error_codes": ["BUSY"]}])
def test_the_last_attempt_of_a_retried_run_passes_as_it_ran(rule):
    text = replay.workflow(replay.get("list", "/a"), replay.post("pay", "/pay"), retry_policy={"retry_on": [rule]})
    listed = replay.requested("list", "GET", f"{replay.API}/a")
    run = run_of(listed, replay.requested("pay", "POST", f"{replay.API}/pay", status=503))
    assert written_and_run(run, text)[1].verdict is Verdict.PASSED


def test_a_record_with_each_try_of_a_retried_block_passes_as_it_ran():
    text = replay.workflow(replay.extract("read", url="https://shop.example", max_retries=2))
    run = replay.completed(ran("read", "failed", block_type="extraction"), replay.extracted("read", total=1))
    assert written_and_run(run, text)[1].verdict is Verdict.PASSED
