"""A fetched run knows the text that ran."""

import json

import pytest

from tests.support.calls import refused
from tests.support.skyvern import Fault, Reading, entry
from tests.support.turns import update
from workflow_copilot.skyvern.run_json import to_run
from workflow_copilot.store import migrate, workflows
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.activity_pb2 import GetRunRequest, SyncRunsRequest


def waiting(seconds):
    blocks = [{"block_type": "wait", "label": "pause", "wait_sec": seconds}]
    return {"title": "Wait", "workflow_definition": {"parameters": [], "blocks": blocks}}


@pytest.fixture
async def service(start, database_url, skyvern):
    return await start(database_url, skyvern_url=skyvern.url)


async def imported(service, skyvern_id):
    return (await service.workflows.ImportWorkflow(pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id))).workflow


async def what_ran(service, run_id):
    """Our version, and how long the text that ran waits."""
    run = (await service.activity.GetRun(GetRunRequest(run_id=run_id))).run
    text = await service.database.read(workflows.text_that_ran, "default", run)
    return run.workflow_version, text and int(text.partition("wait_sec: ")[2].split()[0])


async def test_each_run_has_its_version_over_imports_and_publishes(service, skyvern):
    skyvern_id = skyvern.save(waiting(1))
    runs = [skyvern.add_run(skyvern_id, Reading("completed"))]

    def save_and_run(seconds):
        skyvern.save(waiting(seconds), skyvern_id)
        runs.append(skyvern.add_run(skyvern_id, Reading("completed")))

    save_and_run(2)
    workflow = await imported(service, skyvern_id)
    for base_version, seconds in enumerate((9, 3), 1):
        text = "# Ours\n" + workflow.yaml.replace("sec: 2", f"sec: {seconds}")
        await update(service, workflow.workflow_id, text, base_version)
    await service.workflows.PublishWorkflow(pb.PublishWorkflowRequest(workflow_id=workflow.workflow_id))
    runs.append(skyvern.add_run(skyvern_id, Reading("completed")))
    save_and_run(4)
    save_and_run(5)
    await imported(service, skyvern_id)

    assert [await what_ran(service, run_id) for run_id in runs] == [(0, 1), (1, 2), (3, 3), (0, 4), (4, 5)]
    await service.workflows.DeleteWorkflow(pb.DeleteWorkflowRequest(workflow_id=workflow.workflow_id))
    assert not await service.database.read(lambda tx: tx.all("SELECT 1 FROM skyvern_versions"))


async def test_a_link_from_before_the_table_still_tells_the_version(service, skyvern):
    skyvern_id = skyvern.save(waiting(1))
    workflow = await imported(service, skyvern_id)
    first = skyvern.add_run(skyvern_id, Reading("completed"))
    await update(service, workflow.workflow_id, "# Ours\n" + workflow.yaml.replace("sec: 1", "sec: 2"))
    await service.workflows.PublishWorkflow(pb.PublishWorkflowRequest(workflow_id=workflow.workflow_id))
    second = skyvern.add_run(skyvern_id, Reading("completed"))
    await service.database.write(lambda tx: tx.run("DELETE FROM skyvern_versions"))
    await service.database.write(migrate._copy_links_to_skyvern_versions)
    assert [await what_ran(service, run_id) for run_id in (first, second)] == [(1, 1), (2, 2)]


@pytest.mark.parametrize(("was_seen", "before_the_edit"), [(True, (1, 1)), (False, (0, None))])
async def test_a_version_that_was_edited_in_place(service, skyvern, was_seen, before_the_edit):
    skyvern_id = skyvern.save(waiting(1))
    if was_seen:
        await imported(service, skyvern_id)
    skyvern.versions[skyvern_id][0] |= waiting(2) | {"modified_at": "2026-01-02T00:00:00"}
    if not was_seen:
        await imported(service, skyvern_id)
    early, late = (skyvern.add_run(skyvern_id, Reading("completed")) for _ in range(2))
    skyvern.runs[early].started_at, skyvern.runs[late].started_at = "2026-01-01T00:00:00", "2026-01-03T00:00:00"
    assert await what_ran(service, early) == before_the_edit
    assert await what_ran(service, late) == (0 if was_seen else 1, 2)


async def test_an_outage_is_not_mistaken_for_an_unknown_version(service, skyvern):
    skyvern_id = skyvern.save(waiting(1))
    await imported(service, skyvern_id)
    first, second = (skyvern.add_run(skyvern_id, Reading("completed")) for _ in range(2))
    skyvern.faults.append(Fault("GET /v1/workflows/.*/runs", times=1))
    with refused("UNAVAILABLE", "SKYVERN_UNAVAILABLE"):
        await what_ran(service, first)
    assert await what_ran(service, first) == (1, 1)
    skyvern.faults.append(Fault("GET /v1/workflows/.*/runs", status=403))
    assert await what_ran(service, second) == (0, None)


def test_a_run_keeps_its_lists_and_the_outputs_that_the_timeline_changes():
    timeline = [entry("say", output={"value": "hi"}), entry("rows"), entry("each", loop_values=[{"id": 1}])]
    run = to_run({"status": "completed", "output": {"rows_output": [], "say_output": "hi"}}, timeline)
    assert json.loads(run.blocks[0].loop_values_json) == [{"id": 1}]
    assert [block.output for block in run.blocks] == ["", "[]", '"hi"']


async def test_a_stored_run_says_that_it_was_cut(start, skyvern):
    service = await start(skyvern_url=skyvern.url, max_run_bytes=2000)
    run_id = skyvern.add_run(skyvern.save(waiting(1)), Reading("completed", [entry("pause", output=["x" * 5000])]))
    assert (await service.activity.GetRun(GetRunRequest(run_id=run_id))).run.shortened


async def test_a_version_is_found_among_more_than_one_answer_can_hold_and_past_gaps(service, skyvern, monkeypatch):
    monkeypatch.setattr("workflow_copilot.skyvern.client.MAX_ANSWER_BYTES", 20_000)
    skyvern_id, runs = skyvern.save(waiting(1)), []
    for seconds in range(2, 9):
        runs.append(skyvern.add_run(skyvern_id, Reading("completed")))
        skyvern.save(waiting(seconds) | {"description": "Long. " * 1000}, skyvern_id)
    skyvern.gaps |= {(skyvern_id, 3), (skyvern_id, 7)}
    await imported(service, skyvern_id)
    await service.activity.SyncRuns(SyncRunsRequest())
    assert [(await what_ran(service, run_id))[1] for run_id in runs] == [1, 2, None, 4, 5, 6, None]
