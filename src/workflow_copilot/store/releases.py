"""Releases, which record what was published to Skyvern, and intents, which record a publish before it is sent."""

from dataclasses import dataclass

from workflow_copilot.store import leases
from workflow_copilot.store.database import Tx
from workflow_copilot.store.leases import Lease
from workflow_copilot.v1.account_pb2 import Release


@dataclass(frozen=True)
class Intent:
    """A request to save a workflow in Skyvern, stored before it is sent and deleted once its outcome is recorded."""

    id: str
    workflow_id: str
    skyvern_id: str
    """Skyvern's id of the workflow, or empty if the send creates the workflow there."""
    base_version: int
    """Skyvern's latest version before the send."""
    release: Release
    may_be_under_way: bool = True
    """Whether its lease is still held."""

    def lease(self, seconds: float = 0) -> Lease:
        return Lease("release_intents", {"workflow_id": self.workflow_id}, seconds, holder=self.id)


async def add(tx: Tx, organization: str, workflow_id: str, skyvern_id: str, release: Release) -> None:
    sql = """INSERT INTO releases (workflow_id, skyvern_id, skyvern_version, organization, body)
             VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING"""
    await tx.run(sql, workflow_id, skyvern_id, release.skyvern_version, organization, release.SerializeToString())


async def list_before(
    tx: Tx, organization: str, workflow_id: str, skyvern_id: str, skyvern_version: int, limit: int
) -> dict[int, Release]:
    """Return the newest `limit` releases that are older than `skyvern_version`, by Skyvern's version number."""
    sql = """SELECT skyvern_version, body FROM releases
             WHERE organization = $1 AND workflow_id = $2 AND skyvern_id = $3 AND skyvern_version < $4
             ORDER BY skyvern_version DESC LIMIT $5"""
    rows = await tx.all(sql, organization, workflow_id, skyvern_id, skyvern_version, limit)
    return {row["skyvern_version"]: Release.FromString(row["body"]) for row in rows}


async def begin(tx: Tx, organization: str, intent: Intent, seconds: float) -> bool:
    """Store the intent and claim its lease. Returns False if the workflow has another intent that is still leased."""
    await tx.run(f"DELETE FROM release_intents WHERE workflow_id = $1 AND {leases.ENDED}", intent.workflow_id)
    sql = """INSERT INTO release_intents
                 (workflow_id, organization, skyvern_id, base_version, body, holder, lease_until)
             VALUES ($1, $2, $3, $4, $5, '', 0) ON CONFLICT DO NOTHING RETURNING 1"""
    body = intent.release.SerializeToString()
    is_stored = await tx.one(sql, intent.workflow_id, organization, intent.skyvern_id, intent.base_version, body)
    return is_stored is not None and await leases.claim(tx, intent.lease(seconds)) is not None


async def intents(tx: Tx, organization: str) -> list[Intent]:
    sql = f"SELECT *, {leases.HELD} AS is_leased FROM release_intents WHERE organization = $1"
    return [
        Intent(
            row["holder"],
            row["workflow_id"],
            row["skyvern_id"],
            row["base_version"],
            Release.FromString(row["body"]),
            bool(row["is_leased"]),
        )
        for row in await tx.all(sql, organization)
    ]


async def organizations_with_intents(tx: Tx) -> list[str]:
    """List the organizations that have intents. A replica that is older than the database's schema gets none."""
    rows = await tx.all(f"SELECT DISTINCT organization FROM release_intents WHERE {leases.UP_TO_DATE}")
    return [row["organization"] for row in rows]


async def end_lease(tx: Tx, intent: Intent) -> None:
    """Release the intent's lease, so the workflow can be sent again. The intent stays: Skyvern may have saved it."""
    await leases.release(tx, intent.lease())


async def remove(tx: Tx, intent: Intent) -> bool:
    """Delete the intent. Returns False if it was removed or replaced already."""
    sql = "DELETE FROM release_intents WHERE workflow_id = $1 AND holder = $2 RETURNING 1"
    return await tx.one(sql, intent.workflow_id, intent.id) is not None
