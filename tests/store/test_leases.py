"""Leases, and the rule that a replica takes no work from a newer release."""

import asyncio
from importlib.metadata import version

import pytest

from tests.support.calls import eventually, refused
from tests.support.database import add_migration, count, new_turn
from tests.support.postgres import opened
from tests.support.turns import DONE, resume, retry, send, set_wait, waiting
from workflow_copilot.background import retention
from workflow_copilot.errors import ServiceError
from workflow_copilot.store import (
    deletion,
    incidents,
    jobs,
    leases,
    migrate,
    open_database,
    releases,
    scratch_runs,
    turns,
    workflows,
)
from workflow_copilot.store.event_log import Author
from workflow_copilot.testing import Step
from workflow_copilot.v1.account_pb2 import Release
from workflow_copilot.v1.activity_pb2 import Incident
from workflow_copilot.v1.workflow_pb2 import Workflow

JOB = jobs.Job("acme", "sync")
SCHEMA_OF_RELEASE = {"0.1.0": 11, "0.2.0": 15}


async def test_a_turn_is_claimed_once_and_only_after_its_lease(database):
    alive, dead = await database.write(new_turn), await database.write(new_turn, lease_ms=-1)
    claims = await asyncio.gather(*(database.write(turns.claim, 10, 60_000) for _ in range(4)))
    assert [(turn.id, turn.epoch, turn.crashes) for claim in claims for turn in claim] == [(dead.id, 2, 1)]
    assert await database.write(turns.renew_leases, {alive.id: 1, dead.id: 1}, 60_000) == [alive.id]


async def test_a_handover_is_no_crash(database):
    turn = await database.write(new_turn)
    await database.write(turns.hand_over, {turn.id: turn.epoch})
    assert [claimed.crashes for claimed in await database.write(turns.claim, 10, 60_000)] == [0]


async def test_a_frozen_transaction_loses_its_locks_with_its_lease(postgres_url):
    frozen, healthy = await open_database(postgres_url, lease_seconds=0.5), await open_database(postgres_url)
    turn = await healthy.write(new_turn, lease_ms=-1)
    locked, thaw = asyncio.Event(), asyncio.Event()

    async def freeze(tx):
        await turns.get(tx, "acme", turn.id, lock=True)
        locked.set()
        await thaw.wait()
        await turns.reset_crashes(tx, turn.id)

    write = asyncio.create_task(frozen.write(freeze))
    await locked.wait()
    await eventually(lambda: healthy.write(turns.claim, 1, 60_000))
    thaw.set()
    with pytest.raises(ServiceError, match="cannot be reached"):
        await write
    assert (await frozen.read(turns.get, "acme", turn.id)).crashes == 1
    await frozen.close()
    await healthy.close()


async def test_a_lease_has_one_holder_and_a_holder_that_was_replaced_can_do_nothing(database):
    await database.write(jobs.schedule, JOB)
    frozen, rivals = JOB.new_lease(-1), [JOB.new_lease(60) for _ in range(4)]
    assert await database.write(leases.claim, frozen)
    claims = await asyncio.gather(*(database.write(leases.claim, lease) for lease in rivals))
    (winner,) = [lease for lease, row in zip(rivals, claims, strict=True) if row]
    assert not await database.write(leases.renew, frozen) and not await database.write(leases.release, frozen)
    assert await database.write(leases.renew, winner) and not await database.write(leases.claim, frozen)
    assert await database.write(leases.release, winner) and not await database.write(leases.renew, winner)
    assert await database.write(leases.claim, frozen)


async def test_a_lease_is_renewed_while_its_work_runs(database):
    async def until_renewed():
        async def is_renewed():
            return (await database.read(lambda tx: tx.one("SELECT * FROM jobs")))["lease_until"] > row["lease_until"]

        return await eventually(is_renewed)

    await database.write(jobs.schedule, JOB)
    row = await database.write(leases.claim, lease := JOB.new_lease(0.06))
    assert await leases.run_renewing(database, lease, until_renewed(), stop_if_lost=True)


async def test_work_stops_when_its_lease_is_taken_over(database):
    await database.write(jobs.schedule, JOB)
    await database.write(leases.claim, lease := JOB.new_lease(0.03))
    await eventually(lambda: database.write(leases.claim, JOB.new_lease(60)))
    with pytest.raises(leases.LeaseLost):
        await leases.run_renewing(database, lease, asyncio.Event().wait(), stop_if_lost=True)
    assert not await database.write(leases.claim, lease)


async def test_work_that_is_cancelled_releases_its_lease(database):
    await database.write(jobs.schedule, JOB)
    await database.write(leases.claim, lease := JOB.new_lease(60))
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await leases.run_renewing(database, lease, asyncio.Event().wait(), stop_if_lost=True)
    assert await database.write(leases.claim, JOB.new_lease(60))


def test_every_release_adds_a_migration():
    """Replicas tell which release is newer by that. If no table changes, add a migration that holds only a comment."""
    schemas = list(SCHEMA_OF_RELEASE.values())
    assert schemas == sorted(set(schemas))
    assert list(SCHEMA_OF_RELEASE)[-1] == version("workflow-copilot") and schemas[-1] <= len(migrate.migrations())


async def test_a_replica_takes_over_the_turns_of_older_releases_and_not_of_newer_ones(
    database, database_url, monkeypatch
):
    async def abandoned_turn(tx):
        turn = await new_turn(tx, lease_ms=-1)
        await turns.save_checkpoint(tx, turn, b"{}")
        return turn.id

    async def taken_by(replica):
        return {turn.id for turn in await replica.write(turns.claim, 10, -1)}

    add_migration(monkeypatch)
    async with opened(database_url) as newer:
        new = await newer.write(abandoned_turn)
        assert not await database.read(turns.any_lease_ended)
        old = await database.write(abandoned_turn)
        assert (await taken_by(database), await taken_by(newer)) == ({old}, {old, new})


async def test_only_the_newer_release_resumes_or_retries_its_turn(start, postgres_url, model, monkeypatch):
    older = await start(postgres_url)
    add_migration(monkeypatch)
    newer = await start(postgres_url)
    model.play(set_wait(0), set_wait(-1), set_wait(-2), *[Step(status=529)] * 4, set_wait(9), DONE)
    pause = (await send(newer))[-1]
    with refused("UNAVAILABLE", "DRAINING"):
        await resume(older, pause, "CONTINUE")
    error = (await resume(newer, pause, "CONTINUE"))[-1]
    with refused("UNAVAILABLE", "DRAINING"):
        await retry(older, error)
    assert (await retry(newer, error))[-1].completed.proposal.workflow_yaml == waiting(9)


async def test_an_outdated_replica_finds_no_background_work(database, database_url, monkeypatch):
    async def make_work(tx):
        workflow_id = (await workflows.create(tx, "acme", "text", Workflow(), Author())).workflow_id
        await jobs.schedule(tx, JOB)
        await scratch_runs.begin(tx, "test_1", "acme", "turn_1")
        await releases.begin(tx, "acme", releases.Intent("send_1", workflow_id, "", 0, Release()), 0)
        await incidents.create(tx, "acme", "fingerprint", Incident(workflow_id=workflow_id))

    async def find_work(tx):
        found = [
            await jobs.list_due(tx, 1),
            await leases.claim(tx, JOB.new_lease(0)),
            await scratch_runs.claim_abandoned(tx, 1, 0),
            await releases.organizations_with_intents(tx),
            await incidents.list_to_rewrite(tx, None),
        ]
        return set(map(bool, found))

    await database.write(make_work)
    assert await database.write(find_work) == {True}
    add_migration(monkeypatch)
    async with opened(database_url) as newer:
        assert (await database.write(find_work), await newer.write(find_work)) == ({False}, {True})
    with pytest.raises(ServiceError, match="newer release"):
        await database.write(jobs.claim, JOB.new_lease(60), only_if_due=False)


async def test_an_outdated_replica_erases_nothing(service, sqlite_url, monkeypatch):
    add_migration(monkeypatch)
    async with opened(sqlite_url) as newer:
        await newer.write(workflows.create, deletion.NOBODY, "half deleted", Workflow(), Author())
        await retention.erase_expired(service.resources)
        assert await count(newer, "workflows") == 1
