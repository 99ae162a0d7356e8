"""Runs' statuses, and the claims that let one replica at a time ask the model for one."""

from dataclasses import dataclass

from workflow_copilot.store import runs
from workflow_copilot.store.database import Tx, now_micros
from workflow_copilot.v1.activity_pb2 import ActivitySource, ActivityStatus, Run


@dataclass(frozen=True)
class Key:
    organization: str
    content_hash: str


@dataclass(frozen=True)
class Entry:
    status: ActivityStatus | None = None
    """The final one."""
    claimed: bool = False
    outcome: ActivityStatus | None = None
    """What the last claim came to, final or not. None if its holder gave up or vanished."""


_THIS = "organization = $1 AND content_hash = $2"


def _parse(message: bytes | None) -> ActivityStatus | None:
    return None if message is None else ActivityStatus.FromString(message)


async def get(tx: Tx, key: Key) -> Entry:
    row = await tx.one(
        f"SELECT status, outcome, lease_until > {{now}} AS claimed FROM activity_statuses WHERE {_THIS}",
        *(key.organization, key.content_hash),
    )
    return Entry(_parse(row["status"]), bool(row["claimed"]), _parse(row["outcome"])) if row else Entry()


async def _ensure_row(tx: Tx, key: Key, run: Run) -> None:
    await runs.require_workflow(tx, key.organization, run)
    await tx.run(
        """INSERT INTO activity_statuses
               (organization, content_hash, run_id, workflow_id, holder, lease_until, update_time)
           VALUES ($1, $2, $3, $4, '', 0, $5)
           ON CONFLICT (organization, content_hash) DO UPDATE SET update_time = $5""",
        *(key.organization, key.content_hash, run.run_id, run.workflow_id or None, now_micros()),
    )


async def put(tx: Tx, key: Key, run: Run, status: ActivityStatus) -> None:
    await _ensure_row(tx, key, run)
    sql = f"UPDATE activity_statuses SET status = $3 WHERE {_THIS}"
    await tx.run(sql, key.organization, key.content_hash, status.SerializeToString())


async def claim(tx: Tx, key: Key, run: Run, holder: str, seconds: float, force: bool) -> bool:
    """Refused while another's claim lasts and, unless forced, once there is a status."""
    await _ensure_row(tx, key, run)
    row = await tx.one(
        f"""UPDATE activity_statuses SET holder = $3, lease_until = {{now}} + $4, outcome = NULL
            WHERE {_THIS} AND lease_until <= {{now}} AND ($5 OR status IS NULL) RETURNING holder""",
        *(key.organization, key.content_hash, holder, int(seconds * 1000), force),
    )
    return row is not None


async def renew(tx: Tx, key: Key, holder: str, seconds: float) -> None:
    sql = f"UPDATE activity_statuses SET lease_until = {{now}} + $4 WHERE {_THIS} AND holder = $3"
    await tx.run(sql, key.organization, key.content_hash, holder, int(seconds * 1000))


async def release(tx: Tx, key: Key, holder: str, outcome: ActivityStatus | None) -> None:
    """Does nothing if the claim was taken over, or if the run was replaced or erased meanwhile."""
    message = outcome and outcome.SerializeToString()
    is_final = outcome is not None and outcome.source != ActivitySource.ACTIVITY_SOURCE_FACTS
    await tx.run(
        f"""UPDATE activity_statuses SET holder = '', lease_until = 0, outcome = $4, status = coalesce($5, status)
            WHERE {_THIS} AND holder = $3""",
        *(key.organization, key.content_hash, holder, message, message if is_final else None),
    )
