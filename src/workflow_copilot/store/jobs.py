"""Background jobs. An organization has at most one job of each kind, which one replica at a time does under a lease."""

from dataclasses import dataclass
from typing import Literal

from workflow_copilot.store import leases
from workflow_copilot.store.database import Tx, now_micros
from workflow_copilot.store.leases import Lease

Kind = Literal["sync", "explain", "fix", "reruns"]

_THIS = "organization = $1 AND kind = $2"
_NOT_BEING_DELETED = "NOT EXISTS (SELECT 1 FROM organizations WHERE name = organization AND delete_time IS NOT NULL)"


@dataclass(frozen=True)
class Job:
    organization: str
    kind: Kind

    def new_lease(self, seconds: float) -> Lease:
        key = {"organization": self.organization, "kind": self.kind}
        return Lease("jobs", key, seconds, only_while=f"{leases.UP_TO_DATE} AND {_NOT_BEING_DELETED}")


async def _ensure_row(tx: Tx, organization: str, kind: str) -> None:
    sql = """INSERT INTO jobs (organization, kind, asked_again, holder, lease_until, failures, create_time)
             VALUES ($1, $2, FALSE, '', 0, 0, $3) ON CONFLICT DO NOTHING"""
    await tx.run(sql, organization, kind, now_micros())


async def schedule(tx: Tx, job: Job) -> None:
    """Make the job due now. If it is running, it runs once more afterwards."""
    await _ensure_row(tx, job.organization, job.kind)
    await tx.run(f"UPDATE jobs SET due_at = {{now}}, asked_again = TRUE WHERE {_THIS}", job.organization, job.kind)


async def list_due(tx: Tx, limit: int) -> list[Job]:
    """List the due jobs that this replica could claim, the longest overdue first."""
    sql = f"""SELECT organization, kind FROM jobs WHERE due_at <= {{now}} AND {leases.ENDED} AND {leases.UP_TO_DATE}
              ORDER BY due_at LIMIT $1"""
    return [Job(row["organization"], row["kind"]) for row in await tx.all(sql, limit)]


async def claim(tx: Tx, lease: Lease, *, only_if_due: bool) -> int | None:
    """Claim a job's lease. Returns how many times in a row the job has failed, or None if it cannot be claimed now.

    Without `only_if_due`, a client is waiting for the job. A replica that is older than the database's schema then
    raises ServiceError, so that the client tries another replica.
    """
    if not only_if_due:
        if await leases.is_outdated(tx):
            raise leases.newer_work_error()
        await _ensure_row(tx, *lease.key.values())
    row = await leases.claim(tx, lease, "due_at <= {now}" if only_if_due else "TRUE")
    if row is None:
        return None
    await tx.run(f"UPDATE jobs SET asked_again = FALSE WHERE {_THIS}", *lease.key.values())
    return int(row["failures"])


async def finish(tx: Tx, lease: Lease, began: int, again_in: float | None) -> None:
    """Release a job that succeeded, and make it due in `again_in` seconds. With None, it waits for `schedule`."""
    if await leases.release(tx, lease):
        sql = f"""UPDATE jobs SET failures = 0, done_time = $3,
                                  due_at = CASE WHEN asked_again THEN due_at ELSE {{now}} + $4 END WHERE {_THIS}"""
        await tx.run(sql, *lease.key.values(), began, None if again_in is None else int(again_in * 1000))


async def fail(tx: Tx, lease: Lease, again_in: float) -> None:
    """Release a job that failed, and retry it in `again_in` seconds. One that ran only on request is not retried."""
    if await leases.release(tx, lease):
        sql = f"""UPDATE jobs SET failures = failures + 1, due_at = CASE WHEN due_at IS NOT NULL THEN {{now}} + $3 END
                  WHERE {_THIS}"""
        await tx.run(sql, *lease.key.values(), int(again_in * 1000))


async def done_time(tx: Tx, job: Job) -> int | None:
    """Return when the job's last successful run began, or None if it has had none."""
    row = await tx.one(f"SELECT done_time FROM jobs WHERE {_THIS}", job.organization, job.kind)
    return row["done_time"] if row else None


async def behind_since(tx: Tx, kind: Kind) -> dict[str, int]:
    """Return when each organization's scheduled job of this kind last succeeded, or else when it was created."""
    sql = "SELECT organization, coalesce(done_time, create_time) AS since FROM jobs WHERE due_at >= 0 AND kind = $1"
    return {row["organization"]: row["since"] for row in await tx.all(sql, kind)}
