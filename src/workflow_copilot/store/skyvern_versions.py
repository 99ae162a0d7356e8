"""From the versions of a workflow's copy in Skyvern to our own."""

from typing import Protocol

from workflow_copilot.store import workflows
from workflow_copilot.store.database import Tx
from workflow_copilot.store.paging import LAST
from workflow_copilot.v1.activity_pb2 import Run


class SkyvernVersion(Protocol):
    @property
    def version_id(self) -> str: ...

    @property
    def since_time(self) -> int: ...

    @property
    def digest(self) -> str: ...

    @property
    def yaml(self) -> str: ...


async def put(tx: Tx, organization: str, workflow_id: str, seen: SkyvernVersion, version: int = 0) -> None:
    """`version` is ours that says the same. Without one, it is looked for; if there is none, the text is kept."""
    await workflows.latest_version(tx, organization, workflow_id, lock=True)
    if not seen.version_id:
        return
    version = version or await same_version(tx, organization, workflow_id, seen)
    await tx.run(
        """INSERT INTO skyvern_versions (workflow_id, id, since_time, organization, digest, version, yaml)
           VALUES ($1, $2, $3, $4, $5, $6, $7)
           ON CONFLICT (workflow_id, id, since_time) DO UPDATE SET digest = $5, version = $6, yaml = $7""",
        *(workflow_id, seen.version_id, seen.since_time, organization),
        *(seen.digest, version, b"" if version else seen.yaml.encode()),
    )


async def same_version(tx: Tx, organization: str, workflow_id: str, seen: SkyvernVersion) -> int:
    sql = """SELECT version FROM skyvern_versions WHERE workflow_id = $1 AND id = $2 AND digest = $3 AND version > 0
             ORDER BY since_time DESC LIMIT 1"""
    if row := await tx.one(sql, workflow_id, seen.version_id, seen.digest):
        return int(row["version"])
    # A link can be older than this table.
    link = (await workflows.get(tx, organization, workflow_id)).skyvern_link
    if link.synced_version and link.skyvern_digest == seen.digest:
        return link.synced_version
    sql = "SELECT version FROM workflow_versions WHERE workflow_id = $1 AND yaml = $2 ORDER BY version LIMIT 1"
    row = await tx.one(sql, workflow_id, seen.yaml.encode())
    return int(row["version"]) if row else 0


async def version_of(tx: Tx, organization: str, run: Run) -> int:
    """Our version that ran, or 0."""
    return (await _find(tx, organization, run))[0]


async def text_of(tx: Tx, organization: str, run: Run) -> str | None:
    """The text that ran, even if it was never a version of ours. None if it is not known."""
    version, yaml = (run.workflow_version, None) if run.workflow_version else await _find(tx, organization, run)
    return (await workflows.get(tx, organization, run.workflow_id, version)).yaml if version else yaml


async def _find(tx: Tx, organization: str, run: Run) -> tuple[int, str | None]:
    started = run.start_time.ToMicroseconds() if run.HasField("start_time") else LAST
    row = await tx.one(
        """SELECT version, yaml FROM skyvern_versions
           WHERE organization = $1 AND workflow_id = $2 AND id = $3 AND since_time <= $4
           ORDER BY since_time DESC LIMIT 1""",
        *(organization, run.workflow_id, run.engine_version_id, started),
    )
    return (int(row["version"]), row["yaml"].decode()) if row else (0, None)
