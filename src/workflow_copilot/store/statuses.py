"""The statuses that explain runs in plain language. One replica at a time asks the model for one, under a lease."""

from dataclasses import dataclass
from typing import NamedTuple

from workflow_copilot.store import leases, runs
from workflow_copilot.store.database import Tx, now_micros
from workflow_copilot.store.leases import Lease
from workflow_copilot.v1.activity_pb2 import ActivitySource, ActivityStatus, Run

_THIS_STATUS = "organization = $1 AND content_hash = $2"


class StatusKey(NamedTuple):
    """The key of a run's explanation: a hash of the run's content, since a run that is not stored can be explained."""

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


def _parse_status(message: bytes | None) -> ActivityStatus | None:
    return None if message is None else ActivityStatus.FromString(message)


async def get_status(tx: Tx, key: StatusKey) -> StatusRow:
    sql = f"SELECT status, outcome, {leases.HELD} AS claimed FROM activity_statuses WHERE {_THIS_STATUS}"
    if (row := await tx.one(sql, *key)) is None:
        return StatusRow()
    return StatusRow(_parse_status(row["status"]), bool(row["claimed"]), _parse_status(row["outcome"]))


async def _ensure_status_row(tx: Tx, key: StatusKey, run: Run) -> None:
    await runs.require_workflow(tx, key.organization, run)
    sql = """INSERT INTO activity_statuses
                 (organization, content_hash, run_id, workflow_id, holder, lease_until, update_time)
             VALUES ($1, $2, $3, $4, '', 0, $5)
             ON CONFLICT (organization, content_hash) DO UPDATE SET update_time = $5"""
    await tx.run(sql, *key, run.run_id, run.workflow_id or None, now_micros())


async def put_status(tx: Tx, key: StatusKey, run: Run, status: ActivityStatus) -> None:
    await _ensure_status_row(tx, key, run)
    await tx.run(f"UPDATE activity_statuses SET status = $3 WHERE {_THIS_STATUS}", *key, status.SerializeToString())


async def claim_status(tx: Tx, lease: Lease, run: Run, force: bool) -> bool:
    """Claim the lease for explaining a run.

    Returns False if another holds it, or if the run is explained already and `force` is not set.
    """
    key = StatusKey(**lease.key)
    await _ensure_status_row(tx, key, run)
    if not await leases.claim(tx, lease, "TRUE" if force else "status IS NULL"):
        return False
    await tx.run(f"UPDATE activity_statuses SET outcome = NULL WHERE {_THIS_STATUS}", *key)
    return True


async def finish_status(tx: Tx, lease: Lease, outcome: ActivityStatus) -> None:
    """Release the lease and store the explanation, unless the lease was lost or the run was replaced or erased.

    A fallback that was made without the model is stored only for those who are waiting, so a later call asks again.
    """
    if await leases.release(tx, lease):
        message, is_final = outcome.SerializeToString(), outcome.source != ActivitySource.ACTIVITY_SOURCE_FACTS
        sql = f"UPDATE activity_statuses SET outcome = $3, status = coalesce($4, status) WHERE {_THIS_STATUS}"
        await tx.run(sql, *lease.key.values(), message, message if is_final else None)
