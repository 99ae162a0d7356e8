"""The copilot's test runs. Each has a row from before it starts until nothing is left of it in Skyvern."""

import dataclasses
from dataclasses import dataclass

from workflow_copilot.store import leases
from workflow_copilot.store.database import Row, Tx, now_micros


@dataclass(frozen=True)
class TestRunRow:
    """A stored test run. The `test_runs` table explains each column."""

    id: str
    organization: str
    scratch_id: str
    started: bool
    run_id: str
    removed: bool
    create_time: int


def _test_run(row: Row) -> TestRunRow:
    return TestRunRow(*(row[field.name] for field in dataclasses.fields(TestRunRow)))


async def begin(tx: Tx, test_id: str, organization: str, turn_id: str) -> None:
    """Record a test run before Skyvern is called. Does nothing if a replica that ran the turn earlier did so."""
    sql = """INSERT INTO test_runs (id, organization, turn_id, scratch_id, started, run_id, removed, sweep_after,
                                    create_time)
             VALUES ($1, $2, $3, '', FALSE, '', FALSE, 0, $4) ON CONFLICT DO NOTHING"""
    await tx.run(sql, test_id, organization, turn_id, now_micros())


async def get(tx: Tx, test_id: str) -> TestRunRow:
    (row,) = await tx.all("SELECT * FROM test_runs WHERE id = $1", test_id)
    return _test_run(row)


async def claim_start(tx: Tx, test_id: str, scratch_id: str) -> bool:
    """Mark the test run as started. Returns True only to the first caller, who then starts it in Skyvern."""
    sql = "UPDATE test_runs SET scratch_id = $2, started = TRUE WHERE id = $1 AND NOT started RETURNING id"
    return await tx.one(sql, test_id, scratch_id) is not None


async def set_run_id(tx: Tx, test_id: str, run_id: str) -> None:
    await tx.run("UPDATE test_runs SET run_id = $2 WHERE id = $1", test_id, run_id)


async def set_removed(tx: Tx, test_id: str) -> None:
    await tx.run("UPDATE test_runs SET removed = TRUE WHERE id = $1", test_id)


async def is_scratch(tx: Tx, organization: str, skyvern_id: str) -> bool:
    """Return whether that workflow in Skyvern was made for a test run."""
    sql = "SELECT 1 FROM test_runs WHERE organization = $1 AND scratch_id = $2"
    return await tx.one(sql, organization, skyvern_id) is not None


async def list_not_removed(tx: Tx, organization: str) -> list[TestRunRow]:
    rows = await tx.all("SELECT * FROM test_runs WHERE organization = $1 AND NOT removed", organization)
    return [_test_run(row) for row in rows]


_ABANDONED = f"{leases.UP_TO_DATE} AND NOT EXISTS (SELECT 1 FROM turns WHERE turns.id = turn_id AND state = 'running')"


async def any_abandoned(tx: Tx) -> bool:
    """Return whether `claim_abandoned` would find a test run, without the cost of a write transaction."""
    return await tx.one(f"SELECT 1 FROM test_runs WHERE sweep_after <= {{now}} AND {_ABANDONED} LIMIT 1") is not None


async def claim_abandoned(tx: Tx, limit: int, lease_ms: int) -> list[TestRunRow]:
    """Claim test runs whose turn is no longer running, in order to remove what they left in Skyvern."""
    rows = await leases.claim_batch(tx, "test_runs", _ABANDONED, limit, lease_ms, column="sweep_after")
    return [_test_run(row) for row in rows]


async def delete(tx: Tx, test_id: str) -> None:
    await tx.run("DELETE FROM test_runs WHERE id = $1", test_id)
