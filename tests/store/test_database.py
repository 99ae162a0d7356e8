"""What both drivers promise."""

import asyncio

import pytest

from tests.support.database import count, new_turn
from workflow_copilot.errors import ServiceError
from workflow_copilot.store import workflows
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1.workflow_pb2 import Workflow


async def raises_halfway(tx):
    await new_turn(tx)
    raise LookupError


async def has_wrong_sql(tx):
    await new_turn(tx)
    await tx.run("SELECT * FROM no_such_table")


@pytest.mark.parametrize("failing", [raises_halfway, has_wrong_sql])
async def test_a_failed_write_leaves_nothing_and_spares_the_writes_beside_it(database, failing):
    writes = [database.write(query) for query in (new_turn, failing, new_turn)]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert [isinstance(outcome, Exception) for outcome in outcomes] == [False, True, False]
    assert await count(database, "workflows") == 2


async def test_the_database_itself_allows_one_open_turn_a_chat(database):
    turn = await database.write(new_turn)
    with pytest.raises(Exception, match=r"(?i)unique"):
        await database.write(new_turn, chat_id=turn.chat_id)


async def test_of_writes_from_one_base_version_one_wins(database):
    created = await database.write(workflows.create, "acme", "text", Workflow(), Author())
    writes = [
        database.write(workflows.add_version, "acme", created.workflow_id, 1, f"v{n}", Workflow(), Author())
        for n in range(5)
    ]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert sorted(type(outcome).__name__ for outcome in outcomes) == [ServiceError.__name__] * 4 + ["Workflow"]
