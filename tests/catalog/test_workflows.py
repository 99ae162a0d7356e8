"""Stored workflows and their versions, through their RPCs."""

import pytest

from tests.support.calls import refused
from tests.support.turns import DONE, history, send, stored, update
from workflow_copilot.v1 import copilot_pb2
from workflow_copilot.v1 import workflow_pb2 as pb


@pytest.fixture
def service(either_service):
    return either_service


async def create(service, yaml="not: [valid", **fields):
    return (await service.workflows.CreateWorkflow(pb.CreateWorkflowRequest(yaml=yaml, **fields))).workflow


async def all_pages(rpc, request, items):
    found = []
    while True:
        page = await rpc(request)
        found += getattr(page, items)
        if not page.next_page_token:
            return found
        request.page_token = page.next_page_token


async def test_text_is_kept_exactly_valid_or_not(service):
    text = "\ufefftitle: [broken\r\n\t# é \n"
    assert (await stored(service, (await create(service, text)).workflow_id)).yaml == text


async def test_an_update_names_its_base_version(service):
    workflow_id = (await create(service)).workflow_id
    assert (await update(service, workflow_id, "two")).version == 2
    assert (await update(service, workflow_id, "two", base_version=2)).version == 2
    with refused("ABORTED", "STALE_VERSION"):
        await update(service, workflow_id, "late")
    with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
        await update(service, workflow_id, "blind", base_version=0)
    with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
        await update(service, workflow_id, "", base_version=2)
    with refused("INVALID_ARGUMENT", "LIMIT_EXCEEDED") as refusal:
        await update(service, workflow_id, "é" * 600_000, base_version=2)
    assert refusal.metadata["limit"] == str(1 << 20)
    assert (await stored(service, workflow_id)).yaml == "two"


async def test_an_external_id_is_unique_and_finds_the_workflow(service):
    created = await create(service, external_id="git/invoices.yaml")
    found = await service.workflows.GetWorkflow(pb.GetWorkflowRequest(external_id="git/invoices.yaml"))
    assert found.workflow == created
    with refused("ALREADY_EXISTS", "EXTERNAL_ID_TAKEN") as refusal:
        await create(service, external_id="git/invoices.yaml")
    assert refusal.metadata["workflow_id"] == created.workflow_id
    with refused("NOT_FOUND", "WORKFLOW_NOT_FOUND"):
        await service.workflows.GetWorkflow(pb.GetWorkflowRequest(external_id="other"))


async def test_versions_record_when_who_and_how_and_can_be_restored(service):
    workflow_id = (await create(service, "one", note="First")).workflow_id
    await update(service, workflow_id, "two")
    request = pb.RestoreWorkflowVersionRequest(workflow_id=workflow_id, version=1, base_version=2)
    assert (
        await service.workflows.RestoreWorkflowVersion(request, metadata=[("x-actor", "u1")])
    ).workflow.yaml == "one"
    with refused("ABORTED", "STALE_VERSION"):
        await service.workflows.RestoreWorkflowVersion(request)
    with refused("NOT_FOUND", "VERSION_NOT_FOUND"):
        await stored(service, workflow_id, 2**32 - 1)

    listing = pb.ListWorkflowVersionsRequest(workflow_id=workflow_id, page_size=2)
    versions = await all_pages(service.workflows.ListWorkflowVersions, listing, "versions")
    assert [(v.version, v.source, v.actor, v.note, v.yaml) for v in versions] == [
        (3, pb.VERSION_SOURCE_RESTORE, "u1", "Restored version 1", ""),
        (2, pb.VERSION_SOURCE_WRITE, "", "", ""),
        (1, pb.VERSION_SOURCE_WRITE, "", "First", ""),
    ]
    assert versions[0].update_time.ToMicroseconds() > versions[2].update_time.ToMicroseconds()


async def test_workflows_are_listed_by_change_time(service):
    created = [await create(service) for _ in range(5)]
    await update(service, created[0].workflow_id, "changed")
    request = pb.ListWorkflowsRequest(page_size=2, changed_since=created[3].update_time)
    listed = await all_pages(service.workflows.ListWorkflows, request, "workflows")
    assert [workflow.workflow_id for workflow in listed] == [created[n].workflow_id for n in (3, 4, 0)]


@pytest.mark.parametrize(
    "token", ["junk", "é", "WzFd", "WzEsICJcdTAwMDAiXQ==", "WzEwMDAwMDAwMDAwMDAwMDAwMDAwMDAsICIiXQ=="]
)
async def test_a_bad_page_token_is_named(service, token):
    with refused("INVALID_ARGUMENT", "INVALID_FIELD") as refusal:
        await service.workflows.ListWorkflows(pb.ListWorkflowsRequest(page_token=token))
    assert refusal.metadata == {"field": "page_token"}


async def test_delete_takes_the_chats_along_unless_the_workflow_moved_on(service):
    workflow_id = (await create(service)).workflow_id
    chat_id = (await send(service, "/help", workflow_id=workflow_id))[0].chat_id
    with refused("ABORTED", "STALE_VERSION"):
        await service.workflows.DeleteWorkflow(pb.DeleteWorkflowRequest(workflow_id=workflow_id, base_version=7))
    await service.workflows.DeleteWorkflow(pb.DeleteWorkflowRequest(workflow_id=workflow_id))
    with refused("NOT_FOUND", "CHAT_NOT_FOUND"):
        await history(service, chat_id)


async def test_chats_are_listed_and_found_by_actor(service):
    workflow_id = (await create(service)).workflow_id
    actors = [[("x-actor", name)] for name in ("u1", "u2", "u1")]
    ids = [(await send(service, "/help", workflow_id=workflow_id, metadata=actor))[0].chat_id for actor in actors]
    await send(service, "/help", chat_id=ids[0])
    listed = await all_pages(service.copilot.ListChats, copilot_pb2.ListChatsRequest(page_size=1, actor="u1"), "chats")
    assert [chat.chat_id for chat in listed] == [ids[0], ids[2]]

    latest = copilot_pb2.GetChatHistoryRequest(workflow_id=workflow_id)
    assert (await service.copilot.GetChatHistory(latest, metadata=actors[1])).chat.chat_id == ids[1]
    assert await service.copilot.GetChatHistory(latest) == copilot_pb2.GetChatHistoryResponse()

    await service.copilot.UpdateChat(copilot_pb2.UpdateChatRequest(chat_id=ids[0], auto_accept=True))
    chat = (await service.copilot.UpdateChat(copilot_pb2.UpdateChatRequest(chat_id=ids[0], title="Mine"))).chat
    assert (chat.auto_accept, chat.title) == (True, "Mine")


async def test_history_pages_back_and_each_page_fits_a_default_client(start, database_url, model):
    service = await start(database_url, max_message_chars=10**6, context_tokens=10**9)
    model.script = lambda _: DONE
    chat_id = (await send(service, "/help"))[0].chat_id
    for number in range(5):
        await send(service, f"{number}" + "🧾" * 240_000, chat_id=chat_id)
    first = await history(service, chat_id)
    second = await history(service, chat_id, page_token=first.next_page_token)
    assert not second.next_page_token and not second.HasField("latest_turn")
    assert [message.content[0] for message in [*second.messages, *first.messages][::2]] == list("/01234")
