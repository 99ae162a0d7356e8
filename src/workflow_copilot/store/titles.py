"""Workflows' titles, kept beside them once they have been read from the text."""

from workflow_copilot.store.database import Tx


async def known(tx: Tx, organization: str, workflow_ids: list[str]) -> dict[tuple[str, int], str]:
    """By workflow and version."""
    sql = "SELECT id, title, title_version FROM workflows WHERE organization = $1 AND id {in $2} AND title_version > 0"
    rows = await tx.all(sql, organization, workflow_ids)
    return {(row["id"], row["title_version"]): row["title"].decode() for row in rows}


async def remember(tx: Tx, organization: str, titles: dict[tuple[str, int], str]) -> None:
    await tx.run_many(
        "UPDATE workflows SET title = $3, title_version = $4 WHERE organization = $1 AND id = $2",
        [(organization, key[0], title.encode(), key[1]) for key, title in sorted(titles.items())],
    )
