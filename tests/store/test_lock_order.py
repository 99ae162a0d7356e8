"""Transactions take their locks in one order, and so never deadlock."""

import asyncio

import pytest

from tests.support.calls import eventually
from tests.support.database import new_turn
from tests.support.lock_order import out_of_order, watch_locks
from tests.support.postgres import opened
from tests.support.runs import ran, run_of
from tests.support.turns import DONE, propose, send, set_wait
from workflow_copilot.store import chats, deletion, organizations, turns, workflows
from workflow_copilot.store.event_log import Author
from workflow_copilot.testing import Step
from workflow_copilot.v1 import activity_pb2, copilot_pb2, workflow_pb2
from workflow_copilot.v1.workflow_pb2 import Workflow


async def lock_organization(tx, turn, workflow_id):
    await organizations.lock(tx, "acme")


async def lock_chat(tx, turn, workflow_id):
    await chats.get(tx, "acme", turn.chat_id, lock=True)


async def lock_turn(tx, turn, workflow_id):
    await turns.get(tx, "acme", turn.id, lock=True)


async def start_chat(tx, turn, workflow_id):
    await chats.create(tx, "acme", workflow_id, "", "")


async def add_file(tx, turn, workflow_id):
    await chats.add_file(tx, "acme", turn.chat_id, "file", b"")


async def add_version(tx, turn, workflow_id):
    await workflows.add_version(tx, "acme", workflow_id, 1, "new text", Workflow(), Author())


async def writing_a_version(database, turn, workflow_id):
    await database.write(add_version, turn, workflow_id)


async def cancelling(database, turn, workflow_id):
    async def lock_both(tx):
        await lock_chat(tx, turn, workflow_id)
        await lock_turn(tx, turn, workflow_id)

    await database.write(lock_both)


async def deleting_the_workflow(database, turn, workflow_id):
    await deletion.delete_workflow(database, "acme", workflow_id, 0, Author())


async def deleting_the_organization(database, turn, workflow_id):
    marked = await deletion.write(database, deletion.begin_organization, "acme")
    await deletion.write(database, deletion.finish_organization, marked)


@pytest.mark.parametrize(
    ("first", "rival", "then"),
    [
        pytest.param(lock_organization, writing_a_version, start_chat, id="a message under a quota, and a write"),
        pytest.param(lock_turn, cancelling, add_file, id="a screenshot, and a cancel"),
        pytest.param(lock_chat, deleting_the_workflow, add_version, id="an accept, and DeleteWorkflow"),
        pytest.param(lock_chat, deleting_the_organization, lock_organization, id="a retry, and DeleteOrganization"),
    ],
)
async def test_a_transaction_and_a_rival_that_waits_for_it_both_commit(postgres_url, monkeypatch, first, rival, then):
    monkeypatch.setattr("workflow_copilot.store.postgres.TRIES", 1)  # A deadlock is raised, and not retried.
    has_first_lock = asyncio.Event()

    async def two_steps(tx):
        await first(tx, turn, workflow_id)
        has_first_lock.set()
        await eventually(lambda: tx.one("SELECT 1 FROM pg_locks WHERE NOT granted"))
        await then(tx, turn, workflow_id)

    async def start_rival():
        await has_first_lock.wait()
        await rival(database, turn, workflow_id)

    async with opened(postgres_url) as database:
        await database.write(organizations.update, "acme", max_versions=100)
        turn = await database.write(new_turn)
        workflow_id = (await database.read(chats.get, "acme", turn.chat_id)).chat.workflow_id
        assert await asyncio.gather(database.write(two_steps), start_rival(), return_exceptions=True) == [None, None]


async def test_the_calls_that_take_several_locks_take_them_in_order(start, model, monkeypatch):
    seen = watch_locks(monkeypatch)
    service = await start()
    quotas = {"max_versions": 100, "max_concurrent_turns": 10, "daily_token_quota": 10**9}
    await service.database.write(organizations.update, "default", **quotas)
    key = [("x-api-key", await service.database.write(organizations.create_key, "default"))]

    overflow = Step(status=400, error_message="prompt is too long: 300000 tokens > 200000 maximum")
    model.play(set_wait(10), overflow, Step(text="A summary."), DONE)
    workflow_id = (await send(service, auto_accept=True, metadata=key))[-1].completed.proposal.workflow_id
    for error in ("The table was empty", "The page did not load"):  # The run moves from one incident to another.
        run = run_of(ran("open", "failed", failure_reason=error), workflow_id=workflow_id, error=error)
        await service.activity.RecordRun(activity_pb2.RecordRunRequest(run=run), metadata=key)
    (incident,) = (await service.activity.ListIncidents(activity_pb2.ListIncidentsRequest(), metadata=key)).incidents
    fix = await propose(service, model, 20, workflow_id=workflow_id, incident_id=incident.incident_id, metadata=key)
    await service.copilot.AcceptProposal(copilot_pb2.AcceptProposalRequest(proposal_id=fix.proposal_id), metadata=key)
    await service.activity.DeleteRun(activity_pb2.DeleteRunRequest(run_id=run.run_id), metadata=key)
    await service.workflows.DeleteWorkflow(workflow_pb2.DeleteWorkflowRequest(workflow_id=workflow_id), metadata=key)

    assert {("chats", "turns"), ("workflows", "organizations"), ("runs", "incidents"), ("turns", "api_keys")} <= seen
    assert not out_of_order(seen)
