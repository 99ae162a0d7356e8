"""What was published to Skyvern, by whom and when."""

from workflow_copilot.store.database import Tx
from workflow_copilot.v1.account_pb2 import Release


async def add(tx: Tx, organization: str, workflow_id: str, skyvern_id: str, release: Release) -> None:
    await tx.run(
        """INSERT INTO releases (workflow_id, skyvern_id, skyvern_version, organization, body)
           VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING""",
        *(workflow_id, skyvern_id, release.skyvern_version, organization, release.SerializeToString()),
    )


async def before(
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
