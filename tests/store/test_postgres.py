"""PostgreSQL through real PgBouncer, in transaction mode."""

import asyncio
import os

import asyncpg
import pytest

from tests.support import pgbouncer
from tests.support.calls import collect, eventually
from tests.support.postgres import opened
from tests.support.turns import DONE, HANG, open_turn, propose, read_until, send
from workflow_copilot.errors import ServiceError
from workflow_copilot.settings import SettingsError
from workflow_copilot.store import open_database, organizations
from workflow_copilot.v1.copilot_pb2 import AcceptProposalRequest, CancelTurnRequest, WatchTurnRequest


@pytest.fixture
async def pooled_url(postgres, postgres_url):
    if not pgbouncer.PROGRAM:
        why = "pgbouncer is not installed"
        pytest.fail(why) if os.environ.get("REQUIRE_POSTGRES") else pytest.skip(why)
    async with pgbouncer.pgbouncer(postgres) as port:
        yield postgres_url.replace(f":{postgres.port}/", f":{port}/")


async def test_two_replicas_start_together_and_serve_one_anothers_turns(pooled_url, start, model):
    first, second = await asyncio.gather(start(pooled_url), start(f"{pooled_url}&pgbouncer=true"))
    proposal = await propose(first, model)
    accepted = await second.copilot.AcceptProposal(AcceptProposalRequest(proposal_id=proposal.proposal_id))
    assert accepted.workflow.version == 2

    model.play(*[DONE] * 12)
    turns = await asyncio.gather(*(send(replica) for replica in [first, second] * 6))
    assert {events[-1].WhichOneof("event") for events in turns} == {"completed"}

    model.play(HANG)
    stream = open_turn(first)
    turn_id = (await read_until(stream, "text_delta"))[0].turn_id
    watched = asyncio.create_task(collect(second.copilot.WatchTurn(WatchTurnRequest(turn_id=turn_id))))
    await first.copilot.CancelTurn(CancelTurnRequest(turn_id=turn_id))
    assert (await watched)[-1].HasField("cancelled")


async def test_it_leaves_nothing_on_the_connections_that_others_will_get(pooled_url):
    async with opened(pooled_url) as database:
        await asyncio.gather(*(database.write(organizations.lock, f"o{number}") for number in range(8)))
    stranger = await asyncpg.connect(pooled_url.partition("?")[0], statement_cache_size=0)
    left = """SELECT current_setting('search_path'), current_setting('idle_in_transaction_session_timeout'),
              (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_listening_channels())"""
    assert {tuple(await stranger.fetchrow(left)) for _ in range(8)} == {('"$user", public', "0", 0, 0)}
    await stranger.close()


async def test_a_frozen_transaction_still_loses_its_locks_with_its_lease(pooled_url):
    locked, editable_copy = asyncio.Event(), asyncio.Event()

    async def freeze(tx):
        await organizations.lock(tx, "acme")
        locked.set()
        await editable_copy.wait()

    async with opened(pooled_url, lease_seconds=0.5) as frozen, opened(pooled_url) as healthy:
        write = asyncio.create_task(frozen.write(freeze))
        await locked.wait()
        await healthy.write(organizations.lock, "acme")
        editable_copy.set()
        with pytest.raises(ServiceError, match="cannot be reached"):
            await write


async def test_notifications_come_by_the_direct_url(pooled_url, postgres_url):
    hints = []
    async with opened(pooled_url, direct_url=postgres_url) as listener, opened(pooled_url) as sender:

        async def is_heard():
            await sender.write(lambda tx: tx.notify(["turn_1"]))
            return hints

        listening = asyncio.create_task(listener.listen(hints.append))
        assert set(await eventually(is_heard)) == {"turn_1"}
        listening.cancel()
        await asyncio.gather(listening, return_exceptions=True)


async def test_a_wrong_direct_url_or_option_is_named_at_start_up(pooled_url, postgres):
    with pytest.raises(SettingsError, match=r"--database-direct-url.*absent"):
        await open_database(pooled_url, direct_url=postgres.url("absent"))
    with pytest.raises(SettingsError, match="no_such_setting"):
        await open_database(f"{pooled_url}&no_such_setting=1")
