"""What is known of the data of each real run that completed: its profile, and what is wrong with it."""

from collections.abc import Sequence

from workflow_copilot.store.database import Tx
from workflow_copilot.v1.activity_pb2 import Anomaly, Run

_THIS_RUN = "organization = $1 AND run_id = $2"


async def add(
    tx: Tx, organization: str, run_id: str, anomalies: Sequence[Anomaly], profile: bytes | None, accepted: bool
) -> None:
    """Store what is known of a run's data, after its outcome."""
    sql = f"""INSERT INTO run_data (organization, run_id, workflow_id, end_time, profile, anomalies, accepted)
              SELECT organization, run_id, workflow_id, end_time, $3, $4, $5 FROM run_outcomes WHERE {_THIS_RUN}"""
    await tx.run(sql, organization, run_id, profile, Run(anomalies=anomalies).SerializeToString() or None, accepted)


async def exists(tx: Tx, organization: str, run_id: str) -> bool:
    return await tx.one(f"SELECT 1 FROM run_data WHERE {_THIS_RUN}", organization, run_id) is not None


async def anomalies_of(tx: Tx, organization: str, run_id: str) -> list[Anomaly]:
    row = await tx.one(f"SELECT anomalies FROM run_data WHERE {_THIS_RUN}", organization, run_id)
    return list(Run.FromString(row["anomalies"] or b"").anomalies) if row else []


async def forget(tx: Tx, organization: str, run_id: str) -> None:
    """Erase what is known of a run's data, and the baselines that may have learned from it."""
    if row := await tx.one(f"DELETE FROM run_data WHERE {_THIS_RUN} RETURNING workflow_id", organization, run_id):
        await tx.run("DELETE FROM baselines WHERE workflow_id = $1", row["workflow_id"])
