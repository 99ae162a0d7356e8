"""What was published to Skyvern, by whom and when, and the sends that are under way."""

from dataclasses import dataclass

from workflow_copilot.store.database import Tx
from workflow_copilot.v1.account_pb2 import Release


@dataclass(frozen=True)
class Intent:
    """A send that has begun, and whose outcome is not recorded yet."""

    id: str
    workflow_id: str
    skyvern_id: str
    """Empty if the send creates the copy."""
    base_version: int
    """Skyvern's latest version before the send."""
    release: Release
    may_be_under_way: bool = True


async def add(tx: Tx, organization: str, workflow_id: str, skyvern_id: str, release: Release) -> None:
    await tx.run(
        """INSERT INTO releases (workflow_id, skyvern_id, skyvern_version, organization, body)
           VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING""",
        *(workflow_id, skyvern_id, release.skyvern_version, organization, release.SerializeToString()),
    )


async def list_before(
    tx: Tx, organization: str, workflow_id: str, skyvern_id: str, skyvern_version: int, limit: int
) -> dict[int, Release]:
    """The newest that are older than `skyvern_version`, by Skyvern's version."""
    rows = await tx.all(
        """SELECT skyvern_version, body FROM releases
           WHERE organization = $1 AND workflow_id = $2 AND skyvern_id = $3 AND skyvern_version < $4
           ORDER BY skyvern_version DESC LIMIT $5""",
        *(organization, workflow_id, skyvern_id, skyvern_version, limit),
    )
    return {row["skyvern_version"]: Release.FromString(row["body"]) for row in rows}


async def begin(tx: Tx, organization: str, intent: Intent, seconds: float) -> bool:
    """Store the intent, in place of any whose send is over. False if another may still be under way."""
    row = await tx.one(
        """INSERT INTO release_intents (workflow_id, organization, id, skyvern_id, base_version, lease_until, body)
           VALUES ($1, $2, $3, $4, $5, {now} + $6, $7)
           ON CONFLICT (workflow_id) DO UPDATE
           SET id = $3, skyvern_id = $4, base_version = $5, lease_until = {now} + $6, body = $7
           WHERE release_intents.lease_until <= {now} RETURNING id""",
        *(intent.workflow_id, organization, intent.id, intent.skyvern_id, intent.base_version),
        *(int(seconds * 1000), intent.release.SerializeToString()),
    )
    return row is not None


async def intents(tx: Tx, organization: str) -> list[Intent]:
    sql = "SELECT *, lease_until > {now} AS is_leased FROM release_intents WHERE organization = $1"
    return [
        Intent(
            row["id"],
            row["workflow_id"],
            row["skyvern_id"],
            row["base_version"],
            Release.FromString(row["body"]),
            bool(row["is_leased"]),
        )
        for row in await tx.all(sql, organization)
    ]


async def organizations_with_intents(tx: Tx) -> list[str]:
    return [row["organization"] for row in await tx.all("SELECT DISTINCT organization FROM release_intents")]


async def end_lease(tx: Tx, intent: Intent) -> None:
    """Let the next send begin. The intent stays, in case Skyvern turns out to have saved the text."""
    sql = "UPDATE release_intents SET lease_until = 0 WHERE workflow_id = $1 AND id = $2"
    await tx.run(sql, intent.workflow_id, intent.id)


async def remove(tx: Tx, intent: Intent) -> bool:
    """False if it was removed or replaced already."""
    sql = "DELETE FROM release_intents WHERE workflow_id = $1 AND id = $2 RETURNING id"
    return await tx.one(sql, intent.workflow_id, intent.id) is not None
