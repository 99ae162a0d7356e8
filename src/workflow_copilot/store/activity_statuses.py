"""The statuses that explain runs. One replica at a time asks the model for a status, under a lease."""

from dataclasses import dataclass
from typing import NamedTuple

from workflow_copilot.store import leases, runs
from workflow_copilot.store.database import Tx, now_micros
from workflow_copilot.store.leases import Lease
from workflow_copilot.v1.activity_pb2 import ActivitySource, ActivityStatus, Run

_THIS = "organization = $1 AND content_hash = $2"


class Key(NamedTuple):
    """The key of a status. It goes by the run's content, since a run can be explained without being stored."""

    organization: str
    content_hash: str

    def new_lease(self, seconds: float) -> Lease:
        return Lease("activity_statuses", self._asdict(), seconds)


@dataclass(frozen=True)
class StatusRow:
    status: ActivityStatus | None = None
    """The final status, once there is one."""
    claimed: bool = False
    outcome: ActivityStatus | None = None
    """The result of the last claim, which may be a fallback. It is None if the holder gave up or died."""


def _parse(message: bytes | None) -> ActivityStatus | None:
    return None if message is None else ActivityStatus.FromString(message)


async def get(tx: Tx, key: Key) -> StatusRow:
    row = await tx.one(f"SELECT status, outcome, {leases.HELD} AS claimed FROM activity_statuses WHERE {_THIS}", *key)
    return StatusRow(_parse(row["status"]), bool(row["claimed"]), _parse(row["outcome"])) if row else StatusRow()


async def _ensure_row(tx: Tx, key: Key, run: Run) -> None:
    await runs.require_workflow(tx, key.organization, run)
    sql = """INSERT INTO activity_statuses
                 (organization, content_hash, run_id, workflow_id, holder, lease_until, update_time)
             VALUES ($1, $2, $3, $4, '', 0, $5)
             ON CONFLICT (organization, content_hash) DO UPDATE SET update_time = $5"""
    await tx.run(sql, *key, run.run_id, run.workflow_id or None, now_micros())


async def put(tx: Tx, key: Key, run: Run, status: ActivityStatus) -> None:
    await _ensure_row(tx, key, run)
    await tx.run(f"UPDATE activity_statuses SET status = $3 WHERE {_THIS}", *key, status.SerializeToString())


async def claim(tx: Tx, lease: Lease, run: Run, force: bool) -> bool:
    """Claim the right to ask the model. Returns False while another has it, or if there is a status and no `force`."""
    key = Key(**lease.key)
    await _ensure_row(tx, key, run)
    if not await leases.claim(tx, lease, "TRUE" if force else "status IS NULL"):
        return False
    await tx.run(f"UPDATE activity_statuses SET outcome = NULL WHERE {_THIS}", *key)
    return True


async def finish(tx: Tx, lease: Lease, outcome: ActivityStatus) -> None:
    """Release the lease and store its result, unless the lease was taken over or the run was replaced or erased."""
    if await leases.release(tx, lease):
        message, is_final = outcome.SerializeToString(), outcome.source != ActivitySource.ACTIVITY_SOURCE_FACTS
        sql = f"UPDATE activity_statuses SET outcome = $3, status = coalesce($4, status) WHERE {_THIS}"
        await tx.run(sql, *lease.key.values(), message, message if is_final else None)
