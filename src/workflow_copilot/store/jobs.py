"""Background work, and the claims that let one replica at a time do each piece of it."""

from dataclasses import dataclass
from typing import Literal

from workflow_copilot.store.database import Tx, now_micros

Kind = Literal["sync", "explain", "fix"]


@dataclass(frozen=True)
class Job:
    organization: str
    kind: Kind


_THIS = "organization = $1 AND kind = $2"
_IS_BEING_DELETED = "EXISTS (SELECT 1 FROM organizations WHERE name = $1 AND delete_time IS NOT NULL)"
_ENSURE = """INSERT INTO jobs (organization, kind, asked_again, holder, lease_until, failures, create_time)
             VALUES ($1, $2, FALSE, '', 0, 0, $3) ON CONFLICT DO NOTHING"""


async def schedule(tx: Tx, job: Job) -> None:
    """Make it due now. If it is under way, it is done once more afterwards."""
    await tx.run(_ENSURE, job.organization, job.kind, now_micros())
    await tx.run(f"UPDATE jobs SET due_at = {{now}}, asked_again = TRUE WHERE {_THIS}", job.organization, job.kind)


async def list_due(tx: Tx, limit: int) -> list[Job]:
    """Those that nobody holds, longest due first."""
    sql = "SELECT organization, kind FROM jobs WHERE due_at <= {now} AND lease_until <= {now} ORDER BY due_at LIMIT $1"
    return [Job(row["organization"], row["kind"]) for row in await tx.all(sql, limit)]


async def claim(tx: Tx, job: Job, holder: str, seconds: float, *, only_if_due: bool) -> int | None:
    """How many times in a row it has failed, or None if the claim is refused."""
    if not only_if_due:
        await tx.run(_ENSURE, job.organization, job.kind, now_micros())
    row = await tx.one(
        f"""UPDATE jobs SET holder = $3, lease_until = {{now}} + $4, asked_again = FALSE
            WHERE {_THIS} AND lease_until <= {{now}} AND (NOT $5 OR due_at <= {{now}}) AND NOT {_IS_BEING_DELETED}
            RETURNING failures""",
        *(job.organization, job.kind, holder, int(seconds * 1000), only_if_due),
    )
    return row["failures"] if row else None


async def renew(tx: Tx, job: Job, holder: str, seconds: float) -> bool:
    """False if the job was taken over, or if its organization is being deleted, which ends the lease."""
    row = await tx.one(
        f"""UPDATE jobs SET lease_until = CASE WHEN {_IS_BEING_DELETED} THEN 0 ELSE {{now}} + $4 END
            WHERE {_THIS} AND holder = $3 RETURNING lease_until""",
        *(job.organization, job.kind, holder, int(seconds * 1000)),
    )
    return bool(row and row["lease_until"])


async def hand_over(tx: Tx, job: Job, holder: str) -> None:
    sql = f"UPDATE jobs SET holder = '', lease_until = 0 WHERE {_THIS} AND holder = $3"
    await tx.run(sql, job.organization, job.kind, holder)


async def finish(tx: Tx, job: Job, holder: str, began: int, again_in: float | None) -> None:
    """`again_in` is in seconds. With None, the job waits until it is asked for."""
    await tx.run(
        f"""UPDATE jobs SET holder = '', lease_until = 0, failures = 0, done_time = $4,
                            due_at = CASE WHEN asked_again THEN due_at ELSE {{now}} + $5 END
            WHERE {_THIS} AND holder = $3""",
        *(job.organization, job.kind, holder, began, None if again_in is None else int(again_in * 1000)),
    )


async def fail(tx: Tx, job: Job, holder: str, again_in: float) -> None:
    """Work that was not due, and was done only for a call, does not become due."""
    await tx.run(
        f"""UPDATE jobs SET holder = '', lease_until = 0, failures = failures + 1,
                            due_at = CASE WHEN due_at IS NOT NULL THEN {{now}} + $4 END
            WHERE {_THIS} AND holder = $3""",
        *(job.organization, job.kind, holder, int(again_in * 1000)),
    )


async def done_time(tx: Tx, job: Job) -> int | None:
    row = await tx.one(f"SELECT done_time FROM jobs WHERE {_THIS}", job.organization, job.kind)
    return row["done_time"] if row else None


async def behind_since(tx: Tx, kind: Kind) -> dict[str, int]:
    """For each organization that has such work ahead, the time up to which it has been done."""
    sql = "SELECT organization, coalesce(done_time, create_time) AS since FROM jobs WHERE due_at >= 0 AND kind = $1"
    return {row["organization"]: row["since"] for row in await tx.all(sql, kind)}
