"""Import, link and publish: neither side's work is lost."""

import asyncio
import re
import threading

import pytest

from tests.support.calls import eventually, refused
from tests.support.skyvern import KEY, UPDATE, FakeSkyvern, Fault
from tests.support.turns import WORKFLOW, stored, update, waiting
from workflow_copilot.store import organizations
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.workflow import load
from workflow_copilot.workflow.format.schema import WORKFLOW as SETTINGS

WITH_SETTINGS = load(WORKFLOW) | {
    "description": "Monthly",
    "run_sequentially": True,
    "webhook_callback_url": "https://hooks.example/done",
    "extra_http_headers": {"Authorization": "Bearer abc123def456"},
    "cdp_connect_headers": {"x-key": "real-value"},
}


async def imported(service, skyvern_id, **fields):
    request = pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id, **fields)
    return await service.workflows.ImportWorkflow(request)


async def create(service, yaml=WORKFLOW):
    return (await service.workflows.CreateWorkflow(pb.CreateWorkflowRequest(yaml=yaml))).workflow.workflow_id


async def link(service, workflow_id, skyvern_id):
    request = pb.LinkWorkflowRequest(workflow_id=workflow_id, skyvern_workflow_id=skyvern_id)
    return (await service.workflows.LinkWorkflow(request)).workflow


async def publish(service, workflow_id, **fields):
    request = pb.PublishWorkflowRequest(workflow_id=workflow_id, **fields)
    return await service.workflows.PublishWorkflow(request, metadata=[("x-actor", "ana")])


def wait_of(skyvern, skyvern_id):
    return skyvern.versions[skyvern_id][-1]["workflow_definition"]["blocks"][1]["wait_sec"]


async def test_importing_again_makes_a_version_of_the_same_workflow(start, database_url, skyvern):
    service = await start(database_url, skyvern_url=skyvern.url)
    skyvern_id = skyvern.save(load(WORKFLOW))
    first, same = await asyncio.gather(imported(service, skyvern_id), imported(service, skyvern_id))
    assert first.workflow == same.workflow and first.changed != same.changed
    assert load(first.workflow.yaml)["workflow_definition"]["blocks"] == load(WORKFLOW)["workflow_definition"]["blocks"]

    skyvern.save(load(waiting(9)), skyvern_id)
    second = (await imported(service, skyvern_id, note="Again")).workflow
    assert (second.workflow_id, second.version) == (first.workflow.workflow_id, 2)
    assert (second.source, second.note, second.skyvern_link.skyvern_version) == (pb.VERSION_SOURCE_IMPORT, "Again", 2)
    assert "wait_sec: 9" in second.yaml
    found = await service.workflows.GetWorkflow(pb.GetWorkflowRequest(skyvern_workflow_id=skyvern_id))
    assert found.workflow == second


async def test_an_import_does_not_bury_unpublished_work(connected, skyvern):
    skyvern_id = skyvern.save(load(WORKFLOW))
    workflow_id = (await imported(connected, skyvern_id)).workflow.workflow_id
    await update(connected, workflow_id, waiting(7))
    skyvern.save(load(waiting(9)), skyvern_id)
    for base_version in (0, 1):
        with refused("ABORTED", "STALE_VERSION") as refusal:
            await imported(connected, skyvern_id, base_version=base_version)
        assert refusal.metadata["latest_version"] == "2"
    with refused("ABORTED", "SKYVERN_COPY_CHANGED"):  # A refused import has not seen the copy.
        await publish(connected, workflow_id)
    assert "wait_sec: 9" in (await imported(connected, skyvern_id, base_version=2)).workflow.yaml
    assert (await stored(connected, workflow_id, 2)).yaml == waiting(7)


async def test_a_slow_import_does_not_bury_what_was_published_meanwhile(connected, skyvern):
    skyvern_id = skyvern.save(load(WORKFLOW))
    workflow_id = (await imported(connected, skyvern_id)).workflow.workflow_id
    old = skyvern.answer(f"GET /v1/workflows/{skyvern_id}", {}, {"x-api-key": KEY}, None)[1]
    skyvern.faults.append(late := Fault("GET .*", 200, old, times=1, until=threading.Event()))
    importing = asyncio.ensure_future(imported(connected, skyvern_id))
    await eventually(lambda: not late.times)
    await update(connected, workflow_id, waiting(7))
    await publish(connected, workflow_id)
    late.until.set()
    with refused("ABORTED", "STALE_VERSION"):
        await importing


async def test_import_then_publish_loses_nothing_and_sends_no_mask(connected, skyvern):
    skyvern_id = skyvern.save(WITH_SETTINGS)
    workflow = (await imported(connected, skyvern_id)).workflow
    assert "real-value" not in workflow.yaml and "x-key" in workflow.yaml
    assert (await publish(connected, workflow.workflow_id)).outcome == pb.PUBLISH_OUTCOME_UNCHANGED
    assert not skyvern.sent(UPDATE)

    await update(connected, workflow.workflow_id, waiting(7, workflow.yaml))
    result = await publish(connected, workflow.workflow_id)
    assert [(change.name, [field.field for field in change.fields]) for change in result.changes] == [
        ("pause", ["wait_sec"])
    ]
    (sent,) = skyvern.sent(UPDATE)
    assert set(SETTINGS.fields) - set(sent) == {"cdp_connect_headers"}
    assert "***" not in str(sent)
    for name in WITH_SETTINGS.keys() - {"workflow_definition"}:
        assert skyvern.versions[skyvern_id][-1][name] == WITH_SETTINGS[name]
    link = (await stored(connected, workflow.workflow_id)).skyvern_link
    assert (link.published_version, link.skyvern_version, link.publish_actor) == (2, 2, "ana")
    assert link.HasField("publish_time") and not result.raced


async def test_a_setting_that_was_removed_is_cleared(connected, skyvern):
    skyvern_id = skyvern.save(WITH_SETTINGS | {"mask_secrets": True})
    workflow_id = (await imported(connected, skyvern_id)).workflow.workflow_id
    await update(connected, workflow_id, WORKFLOW + "cdp_connect_headers: {}\n")
    await publish(connected, workflow_id)
    saved = skyvern.versions[skyvern_id][-1]
    assert (saved["webhook_callback_url"], saved["mask_secrets"], saved["cdp_connect_headers"]) == (None, False, {})


@pytest.mark.parametrize(
    "line",
    [
        "cdp_connect_headers: {other: '***'}",
        "extra_http_headers: {Authorization: '***'}",
        "extra_http_headers: {X-Other: __MASKED_Authorization__}",
        "model: {temperature: .inf}",
        "max_elapsed_time_minutes: 0",
    ],
)
async def test_what_skyvern_would_refuse_or_misread_is_not_published(connected, skyvern, line):
    linked, unlinked = await create(connected, f"{WORKFLOW}{line}\n"), await create(connected, f"{WORKFLOW}{line}\n")
    await link(connected, linked, skyvern.save(WITH_SETTINGS))
    for workflow_id in (linked, unlinked):
        with refused("FAILED_PRECONDITION", "WORKFLOW_INVALID"):
            await publish(connected, workflow_id, force=True)
    assert not skyvern.sent("(POST|PUT) .*")


async def test_a_hidden_value_is_sent_when_it_changes_and_only_then(connected, skyvern):
    text = WORKFLOW + "cdp_connect_headers: {a: first, b: second}\n"
    workflow_id = await create(connected, text)
    skyvern_id = (await publish(connected, workflow_id)).workflow.skyvern_link.skyvern_workflow_id
    await update(connected, workflow_id, text + "# Only a comment.\n")
    assert (await publish(connected, workflow_id)).outcome == pb.PUBLISH_OUTCOME_UNCHANGED
    await update(connected, workflow_id, WORKFLOW + "cdp_connect_headers: {a: third, b: '***'}\n", 2)
    await publish(connected, workflow_id)
    assert skyvern.versions[skyvern_id][-1]["cdp_connect_headers"] == {"a": "third", "b": "second"}


async def test_publishing_creates_the_copy_once_and_can_be_tried_dry(connected, skyvern):
    workflow_id = await create(connected)
    assert (await publish(connected, workflow_id, validate_only=True)).outcome == pb.PUBLISH_OUTCOME_CREATED
    assert not skyvern.requests and not (await stored(connected, workflow_id)).HasField("skyvern_link")
    outcomes = [(await publish(connected, workflow_id)).outcome for _ in range(2)]
    assert outcomes == [pb.PUBLISH_OUTCOME_CREATED, pb.PUBLISH_OUTCOME_UNCHANGED]

    before = await stored(connected, workflow_id)
    trial = await publish(connected, workflow_id, validate_only=True, yaml=waiting(8))
    assert (trial.outcome, trial.changes[0].name) == (pb.PUBLISH_OUTCOME_UPDATED, "pause")
    assert len(skyvern.sent("(POST|PUT) .*")) == 1 and await stored(connected, workflow_id) == before
    assert not (await imported(connected, skyvern.live[0])).changed  # So the comments stay.
    with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
        await publish(connected, workflow_id, yaml=waiting(8))


async def test_a_lost_answer_makes_no_second_copy_and_no_false_conflict(connected, skyvern):
    workflow_id = await create(connected)
    skyvern.faults.append(Fault("POST /v1/workflows", lose_answer=True, times=1))
    with refused("UNAVAILABLE", "SKYVERN_UNAVAILABLE"):
        await publish(connected, workflow_id)
    await update(connected, workflow_id, waiting(7))
    await publish(connected, workflow_id)
    (skyvern_id,) = skyvern.live
    assert wait_of(skyvern, skyvern_id) == 7

    await update(connected, workflow_id, waiting(8), 2)
    skyvern.faults.append(Fault(UPDATE, lose_answer=True, times=1))
    with refused("UNAVAILABLE", "SKYVERN_UNAVAILABLE"):
        await publish(connected, workflow_id)
    link = (await publish(connected, workflow_id)).workflow.skyvern_link
    assert (link.published_version, link.skyvern_version, len(skyvern.versions[skyvern_id])) == (3, 3, 3)


@pytest.mark.parametrize("in_place", [False, True])
async def test_a_copy_that_changed_is_overwritten_only_by_force(connected, skyvern, in_place):
    workflow_id = await create(connected)
    skyvern_id = (await publish(connected, workflow_id)).workflow.skyvern_link.skyvern_workflow_id
    skyvern.save(load(waiting(9)), skyvern_id)
    if in_place:
        del skyvern.versions[skyvern_id][0]
    for validate_only in (True, False):
        with refused("ABORTED", "SKYVERN_COPY_CHANGED"):
            await publish(connected, workflow_id, validate_only=validate_only)
    assert wait_of(skyvern, skyvern_id) == 9
    await publish(connected, workflow_id, force=True)
    assert wait_of(skyvern, skyvern_id) == 5


async def overtaken_on_its_way(service, skyvern):
    """A stored workflow whose copy someone saves just before our update arrives."""
    workflow_id, skyvern_id = await create(service, waiting(7)), skyvern.save(load(WORKFLOW))
    await link(service, workflow_id, skyvern_id)
    answer = skyvern.answer

    def after_a_save(line, *request):
        if re.fullmatch(UPDATE, line):
            skyvern.save(load(waiting(9)), skyvern_id)
        return answer(line, *request)

    skyvern.answer = after_a_save
    return workflow_id, skyvern_id


async def test_a_save_between_the_check_and_the_write_is_kept(connected, skyvern):
    workflow_id, skyvern_id = await overtaken_on_its_way(connected, skyvern)
    with refused("ABORTED", "SKYVERN_COPY_CHANGED"):
        await publish(connected, workflow_id)
    assert wait_of(skyvern, skyvern_id) == 9


async def test_a_skyvern_that_cannot_refuse_such_a_write_has_it_reported(connected, skyvern):
    workflow_id, _ = await overtaken_on_its_way(connected, skyvern)
    skyvern.checks_version = False
    assert (await publish(connected, workflow_id)).raced


@pytest.mark.parametrize("status", [403, 404, 405, 501])
async def test_a_gateway_that_passes_only_the_public_routes_still_serves(connected, skyvern, status):
    workflow_id, skyvern_id = await create(connected, waiting(7)), skyvern.save(load(WORKFLOW))
    await link(connected, workflow_id, skyvern_id)
    skyvern.faults.append(Fault(UPDATE, status, b"<html>No</html>"))
    await publish(connected, workflow_id)
    assert wait_of(skyvern, skyvern_id) == 7


async def test_a_deleted_copy_is_replaced_only_by_force(connected, skyvern):
    workflow_id = await create(connected)
    await publish(connected, workflow_id)
    skyvern.deleted.update(skyvern.live)
    with refused("NOT_FOUND", "SKYVERN_WORKFLOW_NOT_FOUND"):
        await publish(connected, workflow_id)
    result = await publish(connected, workflow_id, force=True)
    assert skyvern.live == [result.workflow.skyvern_link.skyvern_workflow_id] and len(skyvern.deleted) == 1


@pytest.mark.parametrize("force", [False, True])
async def test_a_mistyped_id_creates_nothing_and_is_not_told_to_force(connected, skyvern, force):
    seen = pb.SkyvernRevision(skyvern_workflow_id="wpid_typo")
    with refused("NOT_FOUND", "SKYVERN_WORKFLOW_NOT_FOUND") as refusal:
        await connected.workflows.PublishWorkflow(pb.PublishWorkflowRequest(yaml=WORKFLOW, seen=seen, force=force))
    assert "Check the id" in refusal.message and not skyvern.live


async def test_a_workflow_from_git_is_linked_without_changing_either_text(connected, skyvern):
    workflow_id, skyvern_id = await create(connected), skyvern.save(load(WORKFLOW))
    workflow = await link(connected, workflow_id, skyvern_id)
    assert (workflow.yaml, workflow.version, workflow.skyvern_link.synced_version) == (WORKFLOW, 1, 1)
    assert (await publish(connected, workflow_id)).outcome == pb.PUBLISH_OUTCOME_UNCHANGED
    assert not skyvern.sent("(POST|PUT) .*")
    with refused("ALREADY_EXISTS", "SKYVERN_WORKFLOW_TAKEN"):
        await link(connected, await create(connected), skyvern_id)
    with refused("NOT_FOUND", "SKYVERN_WORKFLOW_NOT_FOUND"):
        await link(connected, workflow_id, "wpid_404")


async def test_each_organization_has_its_own_skyvern_with_no_restart(start, skyvern):
    service = await start(skyvern_url=skyvern.url, organization_header="x-org")

    def import_as_acme(skyvern_id):
        request = pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id)
        return service.workflows.ImportWorkflow(request, metadata=[("x-org", "acme")])

    with refused("FAILED_PRECONDITION", "SKYVERN_NOT_CONFIGURED"):
        await import_as_acme(skyvern.save(load(WORKFLOW)))
    with FakeSkyvern() as theirs:
        await service.database.write(organizations.update, "acme", skyvern_url=theirs.url, skyvern_key=KEY)
        assert "wait_sec: 9" in (await import_as_acme(theirs.save(load(waiting(9))))).workflow.yaml
    assert not skyvern.requests
