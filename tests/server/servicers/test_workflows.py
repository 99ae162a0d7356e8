"""A workflow with many versions can be deleted, even on a full disk, and versions can be capped."""

import sys

import pytest

from tests.support.calls import eventually, refused
from tests.support.service import COMMAND, Process
from tests.support.turns import WORKFLOW, accept, propose, waiting
from workflow_copilot.store import deletion, organizations
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.copilot_pb2 import UpdateChatRequest
from workflow_copilot.v1.proposal_pb2 import HOLD_REASON_TOO_MANY_VERSIONS


async def create(service, **fields):
    return (await service.workflows.CreateWorkflow(pb.CreateWorkflowRequest(yaml=WORKFLOW, **fields))).workflow


async def add_versions(service, workflow, count, size=300_000):
    for version in range(1, count + 1):
        text = f"# {version} " + "x" * size
        update = pb.UpdateWorkflowRequest(workflow_id=workflow.workflow_id, base_version=version, yaml=text)
        await service.workflows.UpdateWorkflow(update)


async def delete(service, workflow):
    await service.workflows.DeleteWorkflow(pb.DeleteWorkflowRequest(workflow_id=workflow.workflow_id))


async def count_versions(service):
    return (await service.database.read(lambda tx: tx.one("SELECT count(*) AS n FROM workflow_versions")))["n"]


async def test_many_versions_go_a_few_at_a_time(either_service, monkeypatch):
    service, batches, erase = either_service, [], deletion.erase_some_of_workflow
    monkeypatch.setattr(deletion, "erase_some_of_workflow", lambda *arguments: batches.append(1) or erase(*arguments))
    kept, doomed = await create(service), await create(service)
    await add_versions(service, doomed, 10)
    await delete(service, doomed)
    assert len(batches) == 4 and await count_versions(service) == 1
    await service.workflows.GetWorkflow(pb.GetWorkflowRequest(workflow_id=kept.workflow_id))


async def test_a_deletion_that_was_cut_off_shows_nothing_and_is_finished_later(start, database_url):
    service = await start(database_url, event_retention_hours=0.2 / 3600)
    doomed = await create(service, external_id="ours")
    await add_versions(service, doomed, 10)
    assert await service.database.write(deletion._disown, "default", doomed.workflow_id, 0, Author())
    with refused("NOT_FOUND", "WORKFLOW_NOT_FOUND"):
        await service.workflows.GetWorkflow(pb.GetWorkflowRequest(workflow_id=doomed.workflow_id))
    await create(service, external_id="ours")

    async def is_finished():
        return await count_versions(service) == 1

    await eventually(is_finished)


@pytest.mark.slow
async def test_deleting_works_on_a_full_disk_and_makes_room(sqlite_url):
    limit = "from resource import *; import os, sys; setrlimit(RLIMIT_FSIZE, (6 << 20, 6 << 20))"
    limit += "; os.execv(sys.argv[1], sys.argv[1:])"
    async with Process(sqlite_url, command=[sys.executable, "-c", limit, *COMMAND]) as cramped:
        doomed = await create(cramped)
        with refused("RESOURCE_EXHAUSTED", "STORAGE_FULL"):
            await add_versions(cramped, doomed, 100)
        await delete(cramped, doomed)
        await add_versions(cramped, await create(cramped), 10)


async def test_serve_keeps_room_for_deleting(service, tmp_path):
    reserve = tmp_path / "copilot.sqlite3-serve"
    size = reserve.stat().st_size
    await service.database.free_reserved_space()
    assert size > reserve.stat().st_size == 0
    await delete(service, await create(service))
    assert reserve.stat().st_size == size


async def test_at_the_cap_on_versions_writes_are_refused_and_nothing_is_lost(either_service, model):
    service = either_service
    await service.database.write(organizations.update, "default", max_versions=3)
    other = await create(service)
    await add_versions(service, other, 1, size=1)
    first = await propose(service, model)
    await service.copilot.UpdateChat(UpdateChatRequest(chat_id=first.chat_id, auto_accept=True))
    proposal = await propose(service, model, 20, chat_id=first.chat_id)
    assert proposal.hold_reasons == [HOLD_REASON_TOO_MANY_VERSIONS]
    for write in (create(service), accept(service, proposal)):
        with refused("RESOURCE_EXHAUSTED", "TOO_MANY_VERSIONS") as refusal:
            await write
        assert refusal.metadata == {"limit": "3"}

    await delete(service, other)
    assert (await accept(service, proposal)).yaml == waiting(20)
