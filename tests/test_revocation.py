"""Once a key is revoked or has expired, its streams end and nothing more is done on its authority."""

import threading

import pytest

from tests.support.calls import collect, eventually, refused
from tests.support.pages import FakePage
from tests.support.skyvern import Fault, Reading
from tests.support.turns import DONE, HANG, WORKFLOW, call, kind, open_turn, read_until, send, set_wait
from workflow_copilot import revocation
from workflow_copilot.store import organizations
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.turn_pb2 import TURN_STATE_RUNNING
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest, GetWorkflowRequest

TEST = call("test_run")
LOOK = call("open_page", address="https://reports.example/")
ALLOWED = {"allow_test_run": True, "allow_live_pages": True, "auto_accept": True}


@pytest.fixture
def fake(skyvern):
    skyvern.pages["https://reports.example/"] = FakePage("<h1>Reports</h1>")
    return skyvern


@pytest.fixture
def replica(start, database_url, fake):
    return lambda **settings: start(database_url, skyvern_url=fake.url, **settings)


@pytest.fixture
def no_polling(monkeypatch):
    """Leaves only the checks at the moment of acting."""
    monkeypatch.setattr(revocation, "POLL_SECONDS", 3600)


async def new_key(service):
    return [("x-api-key", await service.database.write(organizations.create_key, "default"))]


async def revoke(service, key):
    await service.database.write(organizations.revoke_key, key[0][1])


async def expire(service, key):
    key_id = (await service.database.read(organizations.get_key, key[0][1])).id
    await service.database.write(lambda tx: tx.run("UPDATE api_keys SET expire_time = 1 WHERE id = $1", key_id))


def watch(service, turn_id, key):
    return service.copilot.WatchTurn(pb.WatchTurnRequest(turn_id=turn_id), metadata=key)


async def ends_unauthenticated(stream):
    with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
        while await stream.read():
            pass


async def version_of(service, started, key):
    request = GetWorkflowRequest(workflow_id=started.started.workflow_id)
    return (await service.workflows.GetWorkflow(request, metadata=key)).workflow.version


@pytest.mark.parametrize("end", [revoke, expire])
async def test_its_streams_end_on_every_replica_and_its_turn_is_cancelled(replica, model, end):
    first, second = await replica(), await replica()
    key, other = await new_key(first), await new_key(first)
    model.play(HANG, HANG)
    own = open_turn(first, metadata=key)
    own_id = (await read_until(own, "text_delta"))[0].turn_id
    others = open_turn(first, metadata=other)
    others_id = (await read_until(others, "text_delta"))[0].turn_id
    watching = [watch(second, turn_id, key) for turn_id in (own_id, others_id)]
    for stream in watching:
        await stream.read()
    # To steer a turn is not to take it over.
    await first.copilot.SteerTurn(pb.SteerTurnRequest(turn_id=own_id, message="Go on"), metadata=other)

    await end(second, key)
    for stream in (own, *watching):
        await ends_unauthenticated(stream)
    assert kind((await collect(watch(second, own_id, other)))[-1]) == "cancelled"
    turn = (await first.copilot.GetTurn(pb.GetTurnRequest(turn_id=others_id), metadata=other)).turn
    assert turn.state == TURN_STATE_RUNNING


@pytest.mark.parametrize(
    ("tool", "moment", "runs"),
    [(TEST, "POST /v1/workflows", 0), (LOOK, "POST /v1/workflows", 0), (TEST, r"POST /v1/agents/\w+/delete", 1)],
    ids=["test run", "live page", "auto-accept"],
)
async def test_a_revocation_just_before_acting_is_seen(no_polling, replica, model, fake, tool, moment, runs):
    service = await replica()
    key, other = await new_key(service), await new_key(service)
    fake.faults.append(Fault(moment, delay=0.001, times=1, until=(revoked := threading.Event())))
    model.play(set_wait(9), tool, DONE)
    stream = open_turn(service, metadata=key, **ALLOWED)
    (started,) = await read_until(stream, "started")
    await eventually(lambda: fake.sent(moment))
    await revoke(service, key)
    revoked.set()

    await ends_unauthenticated(stream)
    assert kind((await collect(watch(service, started.turn_id, other)))[-1]) == "cancelled"
    assert (len(fake.runs), await version_of(service, started, other)) == (runs, 1)
    await eventually(lambda: not fake.live)


async def test_a_test_run_under_way_is_stopped(replica, model, fake):
    service = await replica()
    key = await new_key(service)
    fake.outcomes = [[Reading("running")]]
    model.play(set_wait(9), TEST)
    stream = open_turn(service, metadata=key, **ALLOWED)
    (run,) = (await eventually(lambda: fake.runs)).values()
    await revoke(service, key)
    await ends_unauthenticated(stream)
    await eventually(lambda: run.readings[0].status == "canceled" and not fake.live)


async def test_a_takeover_does_not_go_on_with_it(no_polling, replica, model):
    first = await replica()
    key, other = await new_key(first), await new_key(first)
    model.play(HANG, set_wait(9), TEST, DONE)
    started = (await read_until(open_turn(first, metadata=key, **ALLOWED), "text_delta"))[0]
    await revoke(first, key)
    await first.stop()
    assert kind((await collect(watch(await replica(), started.turn_id, other)))[-1]) == "cancelled"
    assert len(model.requests) == 1


@pytest.mark.parametrize("is_revoked", [False, True])
async def test_another_key_can_retry_a_turn_but_inherits_no_leave_from_a_revoked_one(replica, model, fake, is_revoked):
    service = await replica()
    key, other = await new_key(service), await new_key(service)
    created = await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=WORKFLOW), metadata=key)
    model.play(*[Step(status=529)] * 50)
    failed = (await send(service, metadata=key, workflow_id=created.workflow.workflow_id, **ALLOWED))[-1]
    if is_revoked:
        await revoke(service, key)
    model.play(set_wait(9), TEST, LOOK, DONE)
    events = await collect(service.copilot.RetryTurn(pb.RetryTurnRequest(turn_id=failed.turn_id), metadata=other))
    assert events[-1].completed.proposal.accepted_version == 2
    assert len(fake.runs) == (0 if is_revoked else 2)


async def test_a_resumed_turn_runs_on_the_key_that_resumed_it(replica, model):
    service = await replica(max_model_calls=1)
    key, other = await new_key(service), await new_key(service)
    model.play(set_wait(9), HANG)
    pause = (await send(service, metadata=key))[-1]
    request = pb.ResumeTurnRequest(turn_id=pause.turn_id, action="USER_ACTION_CONTINUE")
    stream = service.copilot.ResumeTurn(request, metadata=other)
    await read_until(stream, "text_delta")
    await revoke(service, other)
    await ends_unauthenticated(stream)
    assert kind((await collect(watch(service, pause.turn_id, key)))[-1]) == "cancelled"
