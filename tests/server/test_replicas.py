"""Real processes that are killed, frozen and drained, and databases that fail."""

import asyncio
import contextlib
import sys

import asyncpg
import grpc
import pytest

from tests.support.calls import eventually, refused
from tests.support.postgres import Postgres
from tests.support.service import COMMAND, Process
from tests.support.turns import (
    DONE,
    HANG,
    accept,
    history,
    kind,
    open_turn,
    propose,
    read_until,
    retry,
    send,
    set_wait,
    shown,
    stored,
    waiting,
    watch,
    whole,
)
from workflow_copilot.copilot.runner import MAX_CRASHES
from workflow_copilot.store import turns
from workflow_copilot.testing import Step
from workflow_copilot.v1 import turn_pb2, workflow_pb2

pytestmark = pytest.mark.slow


async def finishes_cleanly(service, seen):
    """The turn went on from its checkpoint: one edit, the hung text taken back, one proposal."""
    events = whole(seen + await watch(service, seen[0].turn_id, seen[-1].sequence))
    assert shown(events) == "Done." and [kind(event) for event in events].count("tool_call") == 1
    assert events[-1].completed.proposal.workflow_yaml == waiting(10)
    return events


async def test_after_kill_9_a_restart_has_the_history_and_the_proposal_and_goes_on(sqlite_url, model):
    async with Process(sqlite_url, model.url, lease_seconds=600) as service:
        proposal = await propose(service, model)
        before = await history(service, proposal.chat_id)
        model.play(set_wait(10), HANG, DONE)
        seen = await read_until(open_turn(service), "text_delta")
        await service.kill()
        await service.start()
        assert await history(service, proposal.chat_id) == before and before.pending_proposal == proposal
        assert (await accept(service, proposal)).version == 2
        await finishes_cleanly(service, seen)


async def test_a_killed_replicas_turn_is_taken_over(postgres_url, start, model):
    other = await start(postgres_url)
    async with Process(postgres_url, model.url, lease_seconds=1) as doomed:
        model.play(set_wait(10), HANG, DONE)
        seen = await read_until(open_turn(doomed), "text_delta")
        await doomed.kill()
        await finishes_cleanly(other, seen)


async def test_a_frozen_replica_is_taken_over_and_can_write_nothing_when_it_wakes(postgres_url, start, model):
    other = await start(postgres_url)
    async with Process(postgres_url, model.url, lease_seconds=1) as sleeper:
        model.play(set_wait(10), Step(text="stale " * 200, interval=0.02), DONE)
        stream = open_turn(sleeper)
        seen = await read_until(stream, "text_delta")
        sleeper.freeze()
        events = await finishes_cleanly(other, seen)
        sleeper.thaw()
        with contextlib.suppress(grpc.aio.AioRpcError):  # If it froze inside a transaction, its stream is UNAVAILABLE.
            while kind(seen[-1]) != "completed":
                seen.append(await stream.read())
        assert seen == events[: len(seen)]
        await sleeper.stop()
        assert await watch(other, seen[0].turn_id) == events


@pytest.mark.parametrize("step", [Step(text="stale " * 20, interval=0.01), Step()], ids=["text", "closing"])
async def test_a_runner_that_has_not_noticed_a_takeover_can_write_nothing(either_service, model, monkeypatch, step):
    monkeypatch.setattr("workflow_copilot.copilot.runner.Runner._check_ownership_and_claim", lambda _: asyncio.sleep(0))
    claude, handed_over, turn_tasks = either_service.resources.model, asyncio.Event(), []

    async def complete_later(*arguments, complete=claude.complete):
        turn_tasks.append(asyncio.current_task())
        await handed_over.wait()
        return await complete(*arguments)

    monkeypatch.setattr(claude, "complete", complete_later)
    model.play(step)
    first = (await read_until(open_turn(either_service), "progress"))[0]
    await either_service.database.write(turns.hand_over, {first.turn_id: 1})
    handed_over.set()
    await eventually(lambda: model.requests and turn_tasks[0].done())
    events = await either_service.database.read(turns.events_after, first.turn_id, 0)
    assert [kind(event) for event in events] == ["started", "progress"]


async def test_a_live_replica_keeps_its_turn_past_the_lease(postgres_url, start, model):
    owner, _ = await start(postgres_url, lease_seconds=1.5), await start(postgres_url)
    model.play(Step(text="Done.", delay=3))
    assert (await send(owner))[-1].completed.message == "Done." and len(model.requests) == 1


async def test_sigterm_hands_turns_over_at_once_and_closes_streams(postgres_url, start, model):
    other = await start(postgres_url)
    async with Process(postgres_url, model.url, lease_seconds=600) as leaving:
        model.play(set_wait(10), HANG, DONE)
        stream = open_turn(leaving)
        seen = await read_until(stream, "text_delta")
        assert await leaving.stop() == 0
        with refused("UNAVAILABLE", "DRAINING"):
            await read_until(stream, "completed")
        await finishes_cleanly(other, seen)


async def test_a_turn_that_keeps_losing_its_runner_ends_in_an_error(either_service, model):
    service = either_service
    model.play(*[HANG] * (MAX_CRASHES + 1), DONE)
    turn_id = (await open_turn(service).read()).turn_id
    for calls in range(1, MAX_CRASHES + 2):
        await eventually(lambda calls=calls: len(model.requests) == calls)
        await service.database.write(turns.end_all_leases)
    error = whole(await watch(service, turn_id))[-1]
    assert error.error.code == turn_pb2.ERROR_CODE_RUNNER_LOST
    assert (await retry(service, error))[-1].completed.message == "Done."


async def test_while_the_database_is_down_calls_are_unavailable_and_then_all_recovers(postgres, start, model):
    with Postgres() as own:
        service = await start(own.url(), lease_seconds=1)
        model.play(set_wait(10), Step(text="stale " * 500, interval=0.02), DONE)
        stream = open_turn(service)
        seen = await read_until(stream, "text_delta")
        await asyncio.to_thread(own.stop)
        with refused("UNAVAILABLE", "DATABASE_UNAVAILABLE"):
            await read_until(stream, "completed")
        with refused("UNAVAILABLE", "DATABASE_UNAVAILABLE") as refusal:
            await history(service, seen[0].chat_id)
        assert refusal.retry_after

        async def is_unready():
            return await service.health() is False and await service.health("liveness")

        await eventually(is_unready)
        await asyncio.to_thread(own.start)
        await eventually(service.health)
        await finishes_cleanly(service, seen)
        await service.stop()


async def test_a_full_disk_is_a_clear_error_and_corrupts_nothing(sqlite_url, model):
    limit = "from resource import *; import os, sys; setrlimit(RLIMIT_FSIZE, (2 << 20, 2 << 20))"
    limit += "; os.execv(sys.argv[1], sys.argv[1:])"
    kept = []
    async with Process(sqlite_url, model.url, command=[sys.executable, "-c", limit, *COMMAND]) as cramped:
        with refused("RESOURCE_EXHAUSTED", "STORAGE_FULL"):
            for number in range(20):
                request = workflow_pb2.CreateWorkflowRequest(yaml=str(number) * 300_000)
                kept.append((await cramped.workflows.CreateWorkflow(request)).workflow)
        assert await stored(cramped, kept[-1].workflow_id) == kept[-1]
    async with Process(sqlite_url, model.url) as roomy:
        listed = (await roomy.workflows.ListWorkflows(workflow_pb2.ListWorkflowsRequest())).workflows
        assert [await stored(roomy, workflow.workflow_id) for workflow in listed] == kept
        assert kind((await send(roomy, "/help"))[-1]) == "completed"


async def test_a_database_that_refuses_connections_is_an_outage_too(postgres, start):
    admin = await asyncpg.connect(postgres.url())
    await admin.execute("CREATE DATABASE closing")
    service = await start(postgres.url().removesuffix("postgres") + "closing")
    await admin.execute("ALTER DATABASE closing ALLOW_CONNECTIONS false")
    await admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'closing'")

    async def is_unready():
        return await service.health() is False

    await eventually(is_unready)
    with refused("UNAVAILABLE", "DATABASE_UNAVAILABLE"):
        await send(service, "/help")
    await admin.execute("ALTER DATABASE closing ALLOW_CONNECTIONS true")
    await admin.close()
    await eventually(service.health)
