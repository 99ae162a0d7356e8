"""What the blocks of stored runs cost, as Skyvern told it. It is erased with its run."""

from workflow_copilot.store.database import Tx
from workflow_copilot.v1.activity_pb2 import Run


async def latest_runs(tx: Tx, organization: str, workflow_id: str, limit: int) -> tuple[list[Run], int]:
    """Return the headers of a workflow's real, ended runs that were stored last, and how many there are in all."""
    wanted = "FROM runs WHERE workflow_id = $2 AND organization = $1 AND to_backfill"
    (total,) = await tx.all(f"SELECT count(*) AS runs {wanted}", organization, workflow_id)
    sql = f"""SELECT header, (SELECT anomalies FROM run_data WHERE organization = $1 AND run_id = runs.id) AS anomalies
              {wanted} ORDER BY create_time DESC, id DESC LIMIT $3"""
    rows = await tx.all(sql, organization, workflow_id, limit)
    headers = [Run.FromString(row["header"] + (row["anomalies"] or b"")) for row in rows]
    for header in headers:
        header.workflow_id = workflow_id  # It may have been linked since the run was stored.
    return headers, int(total["runs"])


async def find(tx: Tx, organization: str, run_ids: list[str]) -> dict[str, bytes]:
    """Return the measure of each run that has one, and has not been recorded anew since."""
    sql = """SELECT c.run_id, c.measure FROM run_costs c
             JOIN runs r ON r.organization = c.organization AND r.id = c.run_id AND r.content_hash = c.content_hash
             WHERE c.organization = $1 AND c.run_id {in $2}"""
    return {row["run_id"]: row["measure"] for row in await tx.all(sql, organization, run_ids)}


async def put(tx: Tx, organization: str, run_id: str, content_hash: str, measure: bytes) -> None:
    """Store a run's measure, unless the run is gone."""
    if await tx.one("SELECT 1 FROM runs WHERE organization = $1 AND id = $2 {lock}", organization, run_id):
        sql = """INSERT INTO run_costs (organization, run_id, content_hash, measure) VALUES ($1, $2, $3, $4)
                 ON CONFLICT (organization, run_id) DO UPDATE SET content_hash = $3, measure = $4"""
        await tx.run(sql, organization, run_id, content_hash, measure)
