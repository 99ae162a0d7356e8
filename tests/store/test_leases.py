"""Leases, and the rule that a replica takes no work from a newer release."""

import asyncio

import pytest

from tests.support.calls import eventually
from tests.support.database import new_turn
from workflow_copilot.errors import ServiceError
from workflow_copilot.store import open_database, turns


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
