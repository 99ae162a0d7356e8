"""RerunIncident: which runs it lists and starts, on which version, and with which settings."""

import json

import pytest

from tests.support.calls import refused
from tests.support.reruns import INVOICES, START, Invoices, reasons, states, went
from tests.support.runs import ran
from tests.support.skyvern import NO_SUCH_ROUTE, Fault
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest, UpdateWorkflowRequest
from workflow_copilot.workflow import load


@pytest.fixture
async def invoices(start, skyvern):
    return await Invoices.of(await start(skyvern_url=skyvern.url, rerun_interval_seconds=0.001), skyvern)


def warnings(response):
    return [pb.RerunWarningKind.Name(found.kind).removeprefix("RERUN_WARNING_KIND_") for found in response.warnings]


async def record(invoices, run_id, **fields):
    fields = {"workflow_id": invoices.workflow_id, "status": "RUN_STATUS_FAILED", "error": "It broke"} | fields
    recorded = await invoices.service.activity.RecordRun(pb.RecordRunRequest(run=pb.Run(run_id=run_id, **fields)))
    invoices.incident_id = recorded.run.incident_id


async def test_every_run_is_listed_and_a_dry_run_starts_nothing(invoices):
    orders = [f"A-{number}" for number in range(7)]
    run_ids = [invoices.ran(order) for order in orders]
    await invoices.opened()
    reruns = await invoices.rerun(validate_only=True)
    assert [(rerun.run_id, json.loads(rerun.inputs_json)) for rerun in reruns] == [
        (run_id, {"order": order}) for run_id, order in zip(run_ids, orders, strict=True)
    ]
    assert states(reruns) == ["READY"] * 7 and not invoices.skyvern.sent("POST .*")

    reruns = await invoices.rerun(run_ids=run_ids[1:3])
    assert states(reruns) == ["STARTED"] * 2 and invoices.started == orders[1:3]
    assert [invoices.skyvern.runs[rerun.new_run_id].request["parameters"]["order"] for rerun in reruns] == orders[1:3]


async def test_a_run_that_posted_is_held_until_it_is_named_or_its_block_is_called_safe(invoices):
    first, _ = invoices.ran("A-1", "confirm"), invoices.ran("A-2", "confirm")
    await invoices.opened("confirm")
    reruns = await invoices.rerun()
    assert [(rerun.held, rerun.new_run_id, reasons(rerun)) for rerun in reruns] == [(True, "", ["REPEATS_WRITE"])] * 2
    assert "ledger.test/invoices" in reruns[0].holds[0].description and not invoices.started

    assert states(await invoices.rerun(start_anyway_run_ids=[first])) == ["STARTED", "HELD"]
    assert states(await invoices.rerun(safe_block_labels=["post"], validate_only=True)) == ["STARTED_BEFORE", "READY"]
    assert states(await invoices.rerun()) == ["STARTED_BEFORE", "HELD"]
    assert states(await invoices.rerun(safe_block_labels=["post"])) == ["STARTED_BEFORE", "STARTED"]
    asked = [event.rerun_changed for event in await invoices.events() if event.rerun_changed.change == 1]
    assert [(one.started_anyway, one.with_safe_blocks) for one in asked] == [(True, False), (False, True)]


async def test_a_masked_input_is_never_sent_even_if_the_run_is_named(invoices):
    run_id = invoices.ran("*****")
    await invoices.opened()
    (rerun,) = await invoices.rerun(start_anyway_run_ids=[run_id])
    assert (rerun.held, reasons(rerun), invoices.started) == (True, ["INPUTS_LOST"], [])


@pytest.mark.parametrize(
    ("field", "value", "said"),
    [
        ("run_ids", "wr_other", "wr_other"),
        ("start_anyway_run_ids", "*", '"*"'),
        ("safe_block_labels", "posts", 'did you mean "post"'),
    ],
)
async def test_an_unknown_run_or_block_is_named_and_nothing_is_started(invoices, field, value, said):
    invoices.ran("A-1")
    await invoices.opened()
    with refused("INVALID_ARGUMENT", "INVALID_FIELD") as refusal:
        await invoices.rerun(**{field: [value]})
    assert said in refusal.message and refusal.metadata["field"] == field and not invoices.started


async def test_it_judges_and_starts_the_text_that_skyvern_has_and_says_which_that_is(invoices):
    invoices.ran("A-1", "confirm")
    await invoices.opened("confirm")
    first = await invoices.answer()
    assert (warnings(first), states(first.reruns)) == (["SAME_VERSION"], ["HELD"])

    without_post = load(INVOICES)
    del without_post["workflow_definition"]["blocks"][1]
    update = UpdateWorkflowRequest(workflow_id=invoices.workflow_id, base_version=1, yaml=json.dumps(without_post))
    await invoices.service.workflows.UpdateWorkflow(update)
    response = await invoices.answer()
    assert (warnings(response), states(response.reruns)) == (["NOT_PUBLISHED", "SAME_VERSION"], ["HELD"])

    invoices.skyvern.save(without_post, invoices.skyvern_id)
    with refused("ABORTED", "SKYVERN_COPY_CHANGED"):
        await invoices.answer(published_digest=first.published_digest)
    response = await invoices.answer()
    assert "EDITED_IN_SKYVERN" in warnings(response) and response.published_version.engine_version == 2
    assert invoices.skyvern.runs[response.reruns[0].new_run_id].version == 2


@pytest.mark.parametrize("in_place", [False, True])
async def test_an_edit_in_skyvern_during_a_batch_stops_it(invoices, monkeypatch, in_place):
    skyvern, serve = invoices.skyvern, invoices.skyvern._start_version
    invoices.ran("A-1"), invoices.ran("A-2")
    await invoices.opened()

    def edit_then_start(*arguments):
        skyvern.save(load(INVOICES.replace("ledger", "other")), invoices.skyvern_id)
        if in_place:
            del skyvern.versions[invoices.skyvern_id][0]
        return serve(*arguments)

    monkeypatch.setattr(skyvern, "_start_version", edit_then_start)
    response = await invoices.answer()
    assert states(response.reruns) == ["STARTED", "NOT_REACHED"] and "changed after" in response.stop_reason
    assert skyvern.runs[response.reruns[0].new_run_id].version == 1


async def test_the_new_run_gets_what_its_caller_gave_and_not_what_the_old_version_did(invoices):
    skyvern, old = invoices.skyvern, {"webhook_callback_url": "https://old.test/hook", "proxy_location": "NONE"}
    skyvern.save(load(INVOICES) | old, invoices.skyvern_id)
    own = {"totp_identifier": "me@shop.test", "extra_http_headers": {"x-tenant": "7"}, "browser_profile_id": "bp_1"}
    invoices.ran("A-1", **old, **own, browser_seed_source="override")
    invoices.ran("A-2", browser_session_id="pbs_1", browser_address="ws://127.0.0.1:1/session")
    invoices.ran("A-3", browser_profile_id="bp_2", browser_seed_source="credential", proxy_location="RESIDENTIAL_DE")
    skyvern.save(load(INVOICES) | {"webhook_callback_url": "https://new.test/hook"}, invoices.skyvern_id)
    await invoices.opened()
    await invoices.rerun()
    sent = [{name: body[name] for name in body.keys() - {"data", "run_metadata"}} for body in skyvern.sent(START)]
    assert sent == [own, {}, {"proxy_location": "RESIDENTIAL_DE"}]


async def test_behind_a_gateway_that_lacks_the_older_route_the_public_one_is_used(invoices):
    invoices.ran("A-1", webhook_callback_url="https://own.test/hook")
    await invoices.opened()
    invoices.skyvern.faults.append(Fault(START, 404, NO_SUCH_ROUTE))
    assert states(await invoices.rerun()) == ["STARTED"]
    (body,) = invoices.skyvern.sent("POST /v1/run/workflows")
    assert (body["webhook_url"], body["proxy_location"], invoices.started) == ("https://own.test/hook", None, ["A-1"])


async def test_another_engines_run_is_held_for_good_and_a_workflow_with_no_link_is_refused(invoices):
    await record(invoices, "job-1", engine="airflow", inputs_json='{"order": "A-1"}')
    (rerun,) = await invoices.rerun(start_anyway_run_ids=["job-1"])
    assert rerun.held and reasons(rerun)[0] == "OTHER_ENGINE" and "airflow" in rerun.holds[0].description

    created = await invoices.service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=INVOICES))
    await record(invoices, "job-2", workflow_id=created.workflow.workflow_id)
    with refused("NOT_FOUND", "SKYVERN_WORKFLOW_NOT_FOUND") as refusal:
        await invoices.rerun()
    assert "is not in Skyvern" in refusal.message and not invoices.started


async def test_what_skyvern_says_of_a_run_now_can_hold_it(invoices):
    invoices.ran("A-1", parent_workflow_run_id="wr_parent")
    invoices.ran("A-2", browser_address="wss://browser.test", cdp_connect_headers={"x-api-key": "***"})
    retrying, completed, replaced = (invoices.ran(order) for order in ("A-3", "A-4", "A-5"))
    await invoices.opened()
    invoices.skyvern.runs[retrying].readings[0].retry_pending = True
    invoices.skyvern.runs[completed].readings = [went("A-4")]
    invoices.ran("A-5 with another login", "", retried_from_workflow_run_id=replaced)
    reruns = await invoices.rerun(start_anyway_run_ids=[retrying, completed, replaced])
    assert list(map(reasons, reruns)) == [["CHILD_RUN"], ["SETTINGS_LOST"], *[["RETRIED_BY_ENGINE"]] * 3]
    assert not invoices.started


async def test_a_run_recorded_with_no_version_is_judged_on_the_only_one_that_there_was(invoices):
    blocks = [ran("read", "failed", block_type="http_request", failure_reason="HTTP 503")]
    await record(invoices, "before", blocks=blocks, inputs_json='{"order": "A-1"}')
    update = UpdateWorkflowRequest(workflow_id=invoices.workflow_id, base_version=1, yaml=f"{INVOICES}# Edited\n")
    await invoices.service.workflows.UpdateWorkflow(update)
    await record(invoices, "after", blocks=blocks, inputs_json='{"order": "A-2"}')
    assert list(map(reasons, await invoices.rerun())) == [[], ["INCOMPLETE_RECORD"]] and invoices.started == ["A-1"]


@pytest.mark.parametrize("status", [404, 405])
async def test_a_gateway_with_few_routes_still_starts_follows_and_finds_twins(invoices, status):
    invoices.ran("A-1"), invoices.ran("A-2")
    await invoices.opened()
    invoices.ran("A-2", fails_at="")  # Someone did that one by hand, and it is not synced.
    invoices.skyvern.faults.append(Fault(r"\w+ (/api/.*|/v1/agents/.*|.*/tags)", status, NO_SUCH_ROUTE))
    invoices.skyvern.outcomes = [[went("A-1")]]
    assert states(await invoices.rerun()) == ["STARTED", "HELD"]
    assert states(await invoices.rerun()) == ["STARTED_BEFORE", "HELD"] and invoices.started == ["A-1"]
    assert await invoices.counts() == pb.RerunCounts(completed=1)
