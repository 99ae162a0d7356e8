"""The organization's event log, through its RPC."""

import asyncio
import contextlib

from tests.support.calls import collect, eventually, refused
from tests.support.runs import run_of
from tests.support.skyvern import KEY, FakeRun, FakeSkyvern, Reading
from tests.support.turns import DONE, accept, propose, send, set_wait
from workflow_copilot.client import Client
from workflow_copilot.store import event_log, organizations
from workflow_copilot.store.database import now_micros
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.subscriptions import MAX_BATCH_EVENTS
from workflow_copilot.v1 import activity_pb2, copilot_pb2, workflow_pb2
from workflow_copilot.v1.event_pb2 import Event, RunDeleted, StreamEventsRequest
from workflow_copilot.v1.proposal_pb2 import ProposalState


def open_stream(service, metadata=(), **fields):
    return service.events.StreamEvents(StreamEventsRequest(**fields), metadata=metadata)


async def logged(service, metadata=(), **fields):
    return [event for page in await collect(open_stream(service, metadata, **fields)) for event in page.events]


async def append(tx, *names, organization="default"):
    for name in names:
        await event_log.append(tx, organization, Author(), Event(run_deleted=RunDeleted(run_id=str(name))))


def names(events):
    return [(event.sequence, event.run_deleted.run_id) for event in events]


async def test_each_kind_is_logged_once_with_its_actor_and_key(start, database_url, model, monkeypatch):
    monkeypatch.setenv("SKYVERN_API_KEY", KEY)
    with FakeSkyvern() as skyvern:
        service = await start(database_url, skyvern_url=skyvern.url)
        ada, bob, rival = [
            [("x-api-key", await service.database.write(organizations.create_key, name)), ("x-actor", actor)]
            for name, actor in [("default", "ada"), ("default", "bob"), ("rival", "eve")]
        ]
        first = await propose(service, model, metadata=ada)
        in_chat = {"chat_id": first.chat_id, "metadata": ada}
        second = await propose(service, model, 11, **in_chat)
        for _ in range(2):
            reject = copilot_pb2.RejectProposalRequest(proposal_id=second.proposal_id)
            await service.copilot.RejectProposal(reject, metadata=bob)
        third = await propose(service, model, 12, **in_chat)
        for _ in range(2):
            agree = copilot_pb2.AcceptProposalRequest(proposal_id=third.proposal_id)
            await service.copilot.AcceptProposal(agree, metadata=bob)
        model.play(set_wait(13), DONE)
        await send(service, auto_accept=True, **in_chat)
        for _ in range(2):
            publish = workflow_pb2.PublishWorkflowRequest(workflow_id=first.workflow_id)
            link = (await service.workflows.PublishWorkflow(publish, metadata=bob)).workflow.skyvern_link
    run = run_of(status="completed", workflow_id=first.workflow_id)
    await service.activity.RecordRun(activity_pb2.RecordRunRequest(run=run), metadata=ada)
    await service.activity.DeleteRun(activity_pb2.DeleteRunRequest(run_id=run.run_id), metadata=bob)
    await service.copilot.DeleteChat(copilot_pb2.DeleteChatRequest(chat_id=first.chat_id), metadata=bob)
    await service.workflows.DeleteWorkflow(
        workflow_pb2.DeleteWorkflowRequest(workflow_id=first.workflow_id), metadata=ada
    )

    events = await logged(service, ada)
    assert [f"{event.actor} {event.WhichOneof('kind')}" for event in events] == [
        *("ada workflow_changed", "ada chat_changed", "ada proposal_made", "ada chat_changed"),
        *("ada chat_changed", "ada proposal_decided", "ada proposal_made", "ada chat_changed", "bob proposal_decided"),
        *("ada chat_changed", "ada proposal_made", "ada chat_changed", "bob workflow_changed", "bob proposal_decided"),
        *("ada chat_changed", "ada chat_changed", "ada proposal_made", "ada workflow_changed", "ada proposal_decided"),
        *("ada chat_changed", "bob workflow_published", "bob workflow_changed"),
        *("bob run_deleted", "bob chat_deleted", "ada workflow_deleted"),
    ]
    decisions = [event.proposal_decided for event in events if event.HasField("proposal_decided")]
    assert [(ProposalState.Name(d.state)[15:], d.accepted_version, d.auto_accepted) for d in decisions] == [
        ("SUPERSEDED", 0, False),
        ("REJECTED", 0, False),
        ("ACCEPTED", 2, False),
        ("ACCEPTED", 3, True),
    ]
    assert [d.proposal_id for d in decisions[:3]] == [first.proposal_id, second.proposal_id, third.proposal_id]
    assert [one.workflow_changed.version for one in events if one.HasField("workflow_changed")] == [1, 2, 3, 0]
    published = events[20].workflow_published
    assert (published.version, published.skyvern_workflow_id) == (3, link.skyvern_workflow_id)
    keys, _ = await service.database.read(organizations.list_keys, "default", PageRequest())
    assert {(event.actor, event.key_id) for event in events} == {("ada", keys[0].id), ("bob", keys[1].id)}
    assert {event.workflow_id for event in events} == {first.workflow_id}
    assert [event.sequence for event in events] == list(range(1, 26))
    assert await logged(service, rival) == []


async def test_what_was_refused_leaves_no_event(either_service, model):
    proposal = await propose(either_service, model)
    update = workflow_pb2.UpdateWorkflowRequest(workflow_id=proposal.workflow_id, yaml="title: Other", base_version=1)
    await either_service.workflows.UpdateWorkflow(update)
    before = await logged(either_service)
    with refused("ABORTED", "STALE_VERSION"):
        await accept(either_service, proposal, auto_accept=True)
    assert await logged(either_service) == before


async def test_a_slow_commit_delays_no_writer_and_is_not_passed_over(start, postgres_url):
    writer, reader = await start(postgres_url), await start(postgres_url)
    written, may_commit = asyncio.Event(), asyncio.Event()

    async def slowly(tx):
        await append(tx, "slow")
        written.set()
        await may_commit.wait()

    stream = open_stream(reader, follow=True)
    assert (await stream.read()).cursor == 0
    slow = asyncio.create_task(writer.database.write(slowly))
    await written.wait()
    await writer.database.write(append, "quick")
    assert names((await stream.read()).events) == [(1, "quick")]
    may_commit.set()
    await slow
    assert names((await stream.read()).events) == [(2, "slow")]


async def test_a_follower_gets_each_event_once_across_a_drain(start, database_url):
    first, second = await start(database_url), await start(database_url)
    await first.database.write(append, "before")
    drops, seen = [], []

    async def follow():
        async with Client(f"ipv4:{first.address},{second.address}", on_drop=drops.append) as client:
            async for event in client.follow_events():
                seen.append(event)

    following = asyncio.create_task(follow())
    await eventually(lambda: seen)
    await second.database.write(append, *range(4 * MAX_BATCH_EVENTS + 50))
    await first.stop()
    await second.database.write(append, "after")
    await eventually(lambda: seen[-1].run_deleted.run_id == "after")
    following.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await following
    assert names(seen) == list(enumerate(["before", *map(str, range(4 * MAX_BATCH_EVENTS + 50)), "after"], 1))
    assert drops[0].reason == "DRAINING"


async def test_many_streams_share_one_read(service, monkeypatch):
    await service.database.write(append, "old")
    opened = [open_stream(service, from_now=True, follow=True) for _ in range(50)]
    assert {(await stream.read()).cursor for stream in opened} == {1}
    reads, read = [], event_log.list_after
    monkeypatch.setattr(event_log, "list_after", lambda *arguments: reads.append(arguments) or read(*arguments))
    await service.database.write(append, "new")
    assert [names((await stream.read()).events) for stream in opened] == [[(2, "new")]] * 50
    assert len(reads) == 1


async def test_cursors_that_cannot_be_served(either_service):
    service = either_service
    await service.database.write(append, "a", "b", "c")
    before = now_micros()
    await service.database.write(append, "d")
    assert names(await logged(service, cursor=2)) == [(3, "c"), (4, "d")]
    assert await service.database.write(event_log.expire, before, 50) == 3
    assert names(await logged(service)) == names(await logged(service, cursor=3)) == [(4, "d")]
    with refused("OUT_OF_RANGE", "CURSOR_EXPIRED") as refusal:
        await logged(service, cursor=2)
    assert refusal.metadata == {"cursor": "2", "oldest_cursor": "3"}
    for fields in ({"cursor": 5}, {"cursor": 2**64 - 1}, {"cursor": 4, "from_now": True}):
        with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
            await logged(service, **fields)


async def test_numbers_go_on_after_the_whole_log_has_expired(start):
    service = await start(event_log_retention_days=0.3 / 86_400)
    await service.database.write(append, "a", "b")

    async def is_empty():
        return not await logged(service)

    await eventually(is_empty)
    stream = open_stream(service, cursor=2, follow=True)
    assert (await stream.read()).cursor == 2
    await service.database.write(append, "c")
    assert [page.cursor for page in await collect(open_stream(service, from_now=True))] == [3]


async def test_a_stream_ends_when_its_key_is_revoked(service):
    key = await service.database.write(organizations.create_key, "default")
    stream = open_stream(service, [("x-api-key", key)], follow=True)
    await stream.read()
    await service.database.write(organizations.revoke_key, key)
    await service.database.write(append, "private")
    with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
        await stream.read()


async def test_a_deleted_run_is_never_fetched_again_but_can_be_recorded(start, database_url, monkeypatch):
    monkeypatch.setenv("SKYVERN_API_KEY", KEY)
    get, delete = activity_pb2.GetRunRequest(run_id="wr_1"), activity_pb2.DeleteRunRequest(run_id="wr_1")
    with FakeSkyvern() as skyvern:
        theirs = skyvern.save({"title": "Theirs", "workflow_definition": {"parameters": [], "blocks": []}})
        skyvern.runs["wr_1"] = FakeRun({"workflow_id": theirs}, [Reading("timed_out")])
        service = await start(database_url, skyvern_url=skyvern.url)
        await service.activity.GenerateActivityStatus(activity_pb2.GenerateActivityStatusRequest(run_id="wr_1"))
        await service.activity.DeleteRun(delete)
        for call in (service.activity.GetRun(get), service.activity.DeleteRun(delete)):
            with refused("NOT_FOUND", "RUN_NOT_FOUND"):
                await call
    for table in ("runs", "run_bodies", "activity_statuses"):
        assert not await service.database.read(lambda tx, table=table: tx.all(f"SELECT * FROM {table}"))
    await service.activity.RecordRun(activity_pb2.RecordRunRequest(run=run_of(run_id="wr_1")))
    assert (await service.activity.GetRun(get)).run.run_id == "wr_1"
