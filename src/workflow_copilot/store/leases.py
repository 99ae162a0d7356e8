"""Leases, which let one replica at a time do a piece of work, and another take over if that one dies.

The work is a row, and its `lease_until` is a time on the database's clock, so the replicas' clocks need not agree.

1. A replica *claims* a row whose time has passed. One UPDATE checks the time and sets it, so one claimant wins.
2. The holder *renews* the lease while it works, each time a third of the lease has gone by.
3. The holder *releases* the lease in the transaction that stores its result.

A replica that froze may wake up after another has taken over. So each claim also stores a new token in the row, and a
holder writes only if its token is still there. The token is `holder`; for a turn it is `epoch`, which a cancel raises
too. The work itself may then be done twice, so it must be safe to repeat.

Jobs, run statuses and sends to Skyvern each have a `Lease`. Turns and abandoned test runs are many, so they are
claimed in batches, by `claim_batch`.

During a rolling upgrade, a replica takes no work from a newer release, whose rules it does not know. Every release
adds a migration, so the schema version tells which release is newer. A turn's checkpoint records the version that saved
it. Background work reads rows that any replica may have written, so a replica stops it all once it is *outdated*, which
means that a newer release has migrated the database.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from workflow_copilot.errors import ServiceError
from workflow_copilot.store.database import Database, Row, T, Tx
from workflow_copilot.v1.errors_pb2 import ErrorReason

RENEWALS_PER_LEASE = 3

# Conditions for SQL.
ENDED = "lease_until <= {now}"
HELD = "lease_until > {now}"
UP_TO_DATE = "NOT EXISTS (SELECT 1 FROM schema_versions WHERE version > {schema_version})"


@dataclass(frozen=True)
class Lease:
    """One holder's lease on one row. The row's table has the columns `holder` and `lease_until`."""

    table: str
    key: Mapping[str, str]
    """The row's primary key, by column."""
    seconds: float
    only_while: str = "TRUE"
    """An SQL condition without which the lease can be neither claimed nor renewed."""
    holder: str = field(default_factory=lambda: secrets.token_hex(8))


class LeaseLost(Exception):
    """Work was stopped because its lease could not be renewed."""


async def claim(tx: Tx, lease: Lease, only_if: str = "TRUE") -> Row | None:
    """Take the lease if nobody holds it and the row meets the SQL condition `only_if`. Returns the row, if taken."""
    return await _update(tx, lease, lease.seconds, f"{ENDED} AND {lease.only_while} AND {only_if}")


async def renew(tx: Tx, lease: Lease) -> bool:
    """Extend the lease. Returns False if it was released or taken over, or if its row is gone."""
    return (
        await _update(tx, lease, lease.seconds, f"holder = $1 AND lease_until > 0 AND {lease.only_while}") is not None
    )


async def release(tx: Tx, lease: Lease) -> bool:
    """End the lease. Returns False if it was taken over or its row is gone, and then no result may be stored."""
    return await _update(tx, lease, None, "holder = $1") is not None


async def _update(tx: Tx, lease: Lease, seconds: float | None, condition: str) -> Row | None:
    """Set the row's holder and extend its lease by `seconds`, if it meets the SQL condition. None ends the lease."""
    is_this_row = " AND ".join(f"{column} = ${number}" for number, column in enumerate(lease.key, 3))
    sql = f"""UPDATE {lease.table} SET holder = $1, lease_until = coalesce({{now}} + $2, 0)
              WHERE {is_this_row} AND {condition} RETURNING *"""
    return await tx.one(sql, lease.holder, None if seconds is None else int(seconds * 1000), *lease.key.values())


async def claim_batch(
    tx: Tx, table: str, only_if: str, limit: int, lease_ms: int, *, also_set: str = "", column: str = "lease_until"
) -> Sequence[Row]:
    """Claim up to `limit` rows that meet the SQL condition `only_if`, the longest overdue first, and return them.

    `also_set` holds more assignments for the UPDATE, and `column` names the lease's time. Rows that another
    transaction has locked are skipped, so replicas that claim at the same moment get different rows.
    """
    changes = ", ".join(filter(None, [f"{column} = {{now}} + $2", also_set]))
    free = f"SELECT id FROM {table} WHERE {column} <= {{now}} AND {only_if} ORDER BY {column} LIMIT $1 {{skip_locked}}"
    return await tx.all(f"UPDATE {table} SET {changes} WHERE id IN ({free}) RETURNING *", limit, lease_ms)


async def run_renewing(database: Database, lease: Lease, work: Coroutine[Any, Any, T], *, stop_if_lost: bool) -> T:
    """Run `work` under a claimed lease, and renew the lease until the work has returned or raised.

    The caller then releases the lease, with the result. If the work is cut short, by a cancel or by LeaseLost, the
    lease is released here, so that no other replica waits for it to run out.
    """
    task = asyncio.create_task(work)
    try:
        while True:
            await asyncio.wait([task], timeout=lease.seconds / RENEWALS_PER_LEASE)
            if task.done():
                break
            with contextlib.suppress(ServiceError):  # In an outage, the worst is that another replica does it too.
                if not await database.write(renew, lease) and stop_if_lost:
                    raise LeaseLost
    except BaseException:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        with contextlib.suppress(ServiceError):
            await database.write(release, lease)
        raise
    return task.result()


async def is_outdated(tx: Tx) -> bool:
    """Return whether a newer release has migrated the database."""
    return await tx.one(f"SELECT 1 WHERE {UP_TO_DATE}") is None


def newer_work_error() -> ServiceError:
    """Make the error for work that only a newer release may do. Clients react by trying another replica."""
    message = "This replica is being replaced, and only a replica of the newer release can do this"
    return ServiceError(ErrorReason.ERROR_REASON_DRAINING, message, retry_after=1)
