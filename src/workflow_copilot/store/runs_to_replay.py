"""Which of a workflow's runs are replayed. `to_backfill` marks those that have ended and are not tests."""

from dataclasses import dataclass
from itertools import chain, zip_longest

from workflow_copilot.store import skyvern_versions, workflows
from workflow_copilot.store.database import Tx
from workflow_copilot.v1.activity_pb2 import Run, RunStatus


@dataclass(frozen=True)
class RunToReplay:
    body: bytes
    """The whole Run."""
    text: str | None
    """The workflow as it ran, if that is known."""


async def choose(
    tx: Tx, organization: str, workflow_id: str, limit: int, incident_id: str = ""
) -> tuple[list[str], int]:
    """Up to `limit` run ids, the most telling first, and how many there are to choose from.

    The last run of each incident alternates with the varied ones: the newest of each path, and then in turn one of
    each further shape on each path. The newest runs fill up. With `incident_id`, the only runs that did not complete
    are that incident's, so that what is said of a fix is said of the failure that it is for.
    """
    await workflows.latest_version(tx, organization, workflow_id)
    wanted, values = "workflow_id = $1 AND to_backfill = TRUE", [workflow_id]
    if incident_id:
        own = "SELECT run_id FROM run_outcomes WHERE incident_id = $2"
        wanted += f" AND (status = {RunStatus.RUN_STATUS_COMPLETED} OR id IN ({own}))"
        values.append(incident_id)
    (total,) = await tx.all(f"SELECT count(*) AS runs FROM runs WHERE {wanted}", *values)
    if not total["runs"]:
        return [], 0
    most = f"LIMIT ${len(values) + 1}"
    varied = await tx.all(
        f"""WITH kinds AS (
               SELECT path_hash, shape_hash, max(create_time) AS newest FROM runs
               WHERE {wanted} GROUP BY path_hash, shape_hash
           ), chosen AS (
               SELECT *, row_number() OVER (PARTITION BY path_hash ORDER BY newest DESC) AS place FROM kinds
               ORDER BY place, newest DESC {most}
           )
           SELECT r.id FROM chosen c JOIN runs r ON {wanted}
               AND r.path_hash = c.path_hash AND r.shape_hash = c.shape_hash AND r.create_time = c.newest
           ORDER BY c.place, c.newest DESC""",
        *values,
        limit,
    )
    of_incidents = await tx.all(
        """SELECT (SELECT run_id FROM run_outcomes WHERE incident_id = i.id ORDER BY end_time DESC LIMIT 1) AS id
           FROM incidents i WHERE workflow_id = $1 AND $2 IN ('', i.id) ORDER BY last_time DESC LIMIT $3""",
        *(workflow_id, incident_id, limit),
    )
    newest = await tx.all(
        f"SELECT id FROM runs WHERE {wanted} ORDER BY create_time DESC, id DESC {most}", *values, limit
    )
    rows = [*chain.from_iterable(zip_longest(varied, of_incidents)), *newest]
    return list(dict.fromkeys(row["id"] for row in rows if row and row["id"]))[:limit], int(total["runs"])


async def read_some(tx: Tx, organization: str, run_ids: list[str], max_bytes: int) -> list[RunToReplay | None]:
    """The first of these runs, until they pass `max_bytes`. None stands for one that has been erased."""
    found: list[RunToReplay | None] = []
    texts: dict[int, str | None] = {}
    for run_id in run_ids:
        row = await tx.one(
            """SELECT r.header, b.body FROM runs r
               JOIN run_bodies b ON b.organization = r.organization AND b.run_id = r.id
               WHERE r.organization = $1 AND r.id = $2""",
            *(organization, run_id),
        )
        if row is None:
            found.append(None)
            continue
        header = Run.FromString(row["header"])
        if not header.workflow_version or header.workflow_version not in texts:
            texts[header.workflow_version] = await skyvern_versions.text_of(tx, organization, header)
            max_bytes -= len(texts[header.workflow_version] or "")
        found.append(RunToReplay(row["body"], texts[header.workflow_version]))
        max_bytes -= len(row["body"])
        if max_bytes <= 0:
            break
    return found


async def has_a_good_run(tx: Tx, workflow_id: str) -> bool:
    sql = "SELECT 1 FROM runs WHERE workflow_id = $1 AND to_backfill AND status = $2 LIMIT 1"
    return await tx.one(sql, workflow_id, RunStatus.RUN_STATUS_COMPLETED) is not None
