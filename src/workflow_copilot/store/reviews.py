"""Finds the incidents that are due for a review, and reads what a review goes by. See `incidents.review`."""

from dataclasses import dataclass

from workflow_copilot.store import leases, proposals, runs, workflows
from workflow_copilot.store.database import Tx, now_micros
from workflow_copilot.store.outcomes import UNDOUBTED, RunOutcome, outcome_of
from workflow_copilot.v1.activity_pb2 import Incident, IncidentKind, RunVersion
from workflow_copilot.v1.proposal_pb2 import Proposal

VERSIONS = 8
"""How many of the latest releases, of the versions that failed, and of a chat's accepted proposals a review reads."""
GOOD_RUNS = 50


@dataclass(frozen=True)
class Version:
    """A version of a workflow, with its text if that is known."""

    number: RunVersion
    text: str | None


async def list_due(tx: Tx, organization: str | None) -> list[tuple[str, str]]:
    """List the organization and id of each workflow with an incident or a backlog to review. None means all."""
    mine = f"organization = coalesce($1, organization) AND {leases.UP_TO_DATE}"
    sql = f"""SELECT organization, id FROM workflows WHERE has_new_text AND {mine}
              UNION SELECT organization, id FROM workflows WHERE backlog > 0 AND {mine}
              UNION SELECT organization, workflow_id FROM incidents WHERE review_due > 0 AND {mine}"""
    return [(row["organization"], row["id"]) for row in await tx.all(sql, organization)]


async def incidents_due(tx: Tx, workflow_id: str) -> list[str]:
    """List a workflow's incidents that are due. A new text makes all due that are not retired."""
    if await tx.one(
        "UPDATE workflows SET has_new_text = FALSE WHERE id = $1 AND has_new_text RETURNING 1", workflow_id
    ):
        await tx.all("SELECT 1 FROM incidents WHERE workflow_id = $1 ORDER BY id {lock}", workflow_id)
        sql = "UPDATE incidents SET review_due = $2 WHERE workflow_id = $1 AND fingerprint != id"
        await tx.run(sql, workflow_id, now_micros())
    rows = await tx.all("SELECT id FROM incidents WHERE workflow_id = $1 AND review_due > 0", workflow_id)
    return [row["id"] for row in rows]


async def latest_releases(tx: Tx, organization: str, workflow_id: str) -> list[Version]:
    """Return the latest versions that the engine is known to have had, oldest first.

    For a workflow that was never in Skyvern, these are its stored versions.
    """
    sql = """SELECT s.version, s.engine_version, coalesce(v.yaml, s.yaml) AS yaml FROM skyvern_versions s
             LEFT JOIN workflow_versions v ON v.workflow_id = s.workflow_id AND v.version = s.version
             WHERE s.organization = $1 AND s.workflow_id = $2
             ORDER BY s.engine_version DESC, s.since_time DESC, s.version DESC LIMIT $3"""
    stored = """SELECT version, 0 AS engine_version, yaml FROM workflow_versions
                WHERE organization = $1 AND workflow_id = $2 ORDER BY version DESC LIMIT $3"""
    values = (organization, workflow_id, VERSIONS)
    return [
        Version(RunVersion(workflow_version=row["version"], engine_version=row["engine_version"]), row["yaml"].decode())
        for row in reversed(await tx.all(sql, *values) or await tx.all(stored, *values))
    ]


async def version_of(tx: Tx, organization: str, outcome: RunOutcome) -> Version:
    """Return the version that a run executed."""
    stored = await runs.find(tx, organization, outcome.run_id, whole=False)
    text = await workflows.text_that_ran(tx, organization, stored.run) if stored else None
    return Version(outcome.run_version, text)


async def last_failure_of_each_version(tx: Tx, incident_id: str) -> list[RunOutcome]:
    sql = """SELECT * FROM (
                 SELECT *, row_number() OVER (PARTITION BY version, engine_version ORDER BY end_time DESC, run_id) AS n
                 FROM run_outcomes WHERE incident_id = $1
             ) AS ranked WHERE n = 1 ORDER BY end_time DESC, run_id LIMIT $2"""
    return [outcome_of(row) for row in await tx.all(sql, incident_id, VERSIONS)]


async def good_runs_after(tx: Tx, incident: Incident) -> list[RunOutcome]:
    """Return the last good run on each path through each version later than those that failed, newest version first.

    A run that fell back has right data, so it is good for every incident but its own.
    """
    sql = "SELECT id, body FROM incidents WHERE workflow_id = $1 AND id != $2"
    others = await tx.all(sql, incident.workflow_id, incident.incident_id)
    fell_back = [
        row["id"] for row in others if Incident.FromString(row["body"]).kind == IncidentKind.INCIDENT_KIND_FELL_BACK
    ]
    # This is `outcomes.is_later`. No version is later than one that is not known.
    failed, never = incident.failed_version, 2**32
    sql = f"""SELECT * FROM (
                 SELECT o.*, row_number() OVER (
                     PARTITION BY o.version, o.engine_version, r.path_hash ORDER BY o.end_time DESC, o.run_id
                 ) AS n
                 FROM (SELECT * FROM run_outcomes WHERE workflow_id = $1 AND incident_id IS NULL
                       UNION ALL
                       SELECT * FROM run_outcomes WHERE incident_id IS NOT NULL AND incident_id {{in $2}}) AS o
                 JOIN runs r ON r.organization = o.organization AND r.id = o.run_id
                 WHERE (o.engine_version > $3 OR (o.version > $4 AND (o.engine_version = 0 OR $5))) AND {UNDOUBTED}
             ) AS ranked WHERE n = 1 ORDER BY engine_version DESC, version DESC, end_time DESC LIMIT $6"""
    bars = (failed.engine_version or never, failed.workflow_version or never, not failed.engine_version)
    return [outcome_of(row) for row in await tx.all(sql, incident.workflow_id, fell_back, *bars, GOOD_RUNS)]


async def has_twin(tx: Tx, organization: str, run_id: str, incident_id: str | None, after: int) -> bool:
    """Tell whether another run with this outcome, and a later end than `after`, had the same version and path."""
    sql = f"""SELECT 1 FROM run_outcomes own
              JOIN runs own_run ON own_run.organization = own.organization AND own_run.id = own.run_id
              JOIN run_outcomes o ON o.workflow_id = own.workflow_id AND o.run_id != own.run_id
                                 AND o.engine_version = own.engine_version AND o.version = own.version
              JOIN runs r ON r.organization = o.organization AND r.id = o.run_id AND r.path_hash = own_run.path_hash
              WHERE own.organization = $1 AND own.run_id = $2 AND o.end_time > $3 AND {UNDOUBTED}
                AND o.incident_id {"= own.incident_id" if incident_id else "IS NULL"} LIMIT 1"""
    return await tx.one(sql, organization, run_id, after) is not None


async def latest_proposals(tx: Tx, organization: str, chat_id: str) -> list[Proposal]:
    """Return a chat's latest accepted proposals, oldest first, and then any later one that is pending or rejected."""
    sql = "SELECT id, state FROM proposals WHERE chat_id = $1 AND state != 'superseded' ORDER BY id"
    rows = await tx.all(sql, chat_id)
    wanted = [row for row in rows if row["state"] == "accepted" or row is rows[-1]]
    return [await proposals.get(tx, organization, row["id"]) for row in wanted[-VERSIONS:]]


async def resolved_by(tx: Tx, workflow_id: str, run_id: str) -> list[str]:
    """List the ids of the incidents that a run has resolved."""
    rows = await tx.all("SELECT id, body FROM incidents WHERE workflow_id = $1 ORDER BY id", workflow_id)
    return [row["id"] for row in rows if Incident.FromString(row["body"]).resolving_run_id == run_id]
