"""A workflow's saved cases. Only their latest text is kept."""

from dataclasses import dataclass

from workflow_copilot.errors import ServiceError
from workflow_copilot.store import workflows
from workflow_copilot.store.database import Tx
from workflow_copilot.v1.errors_pb2 import ErrorReason


@dataclass(frozen=True)
class SavedCases:
    """The text of a workflow's cases, and its revision. Revision 0 means that none were ever saved."""

    yaml: str = ""
    revision: int = 0
    workflow_yaml: str = ""
    """The text of the workflow version whose labels and keys the cases use."""
    file_yaml: str = ""
    """The cases as the user's file last had them."""


async def get(tx: Tx, organization: str, workflow_id: str) -> SavedCases:
    sql = """SELECT c.yaml, c.revision, c.file_yaml, v.yaml AS workflow_yaml FROM workflow_cases c
             JOIN workflow_versions v ON v.workflow_id = c.workflow_id AND v.version = c.workflow_version
             WHERE c.organization = $1 AND c.workflow_id = $2"""
    row = await tx.one(sql, organization, workflow_id)
    if row is None:
        return SavedCases()
    file_yaml = row["file_yaml"] or b""
    return SavedCases(row["yaml"].decode(), row["revision"], row["workflow_yaml"].decode(), file_yaml.decode())


async def revision_of(tx: Tx, organization: str, workflow_id: str) -> int:
    sql = "SELECT revision FROM workflow_cases WHERE organization = $1 AND workflow_id = $2"
    row = await tx.one(sql, organization, workflow_id)
    return int(row["revision"]) if row else 0


async def put(tx: Tx, organization: str, workflow_id: str, base_revision: int, yaml: str) -> int:
    """Store cases that were written for the workflow's latest version. Returns their new revision."""
    version = await workflows.latest_version(tx, organization, workflow_id, lock=True)
    latest = await revision_of(tx, organization, workflow_id)
    if latest != base_revision:
        raise stale_cases_error(workflow_id, base_revision, latest)
    sql = """INSERT INTO workflow_cases (workflow_id, organization, revision, workflow_version, yaml)
             VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (workflow_id) DO UPDATE SET revision = $3, workflow_version = $4, yaml = $5"""
    await tx.run(sql, workflow_id, organization, latest + 1, version, yaml.encode())
    return latest + 1


async def set_file_yaml(tx: Tx, workflow_id: str, file_yaml: str) -> None:
    """Record the cases that the user's file has, so that the next push can tell which ones the file dropped."""
    await tx.run("UPDATE workflow_cases SET file_yaml = $2 WHERE workflow_id = $1", workflow_id, file_yaml.encode())


def stale_cases_error(workflow_id: str, base: int, latest: int, merge_problem: str = "") -> ServiceError:
    """Make the error for a change to the cases that was made from an earlier revision than the latest."""
    reason = ErrorReason.ERROR_REASON_MERGE_CONFLICT if merge_problem else ErrorReason.ERROR_REASON_STALE_CASES
    message = f"The cases of workflow {workflow_id!r} are at revision {latest}, but this was made from revision {base}"
    message += f", and {merge_problem}" if merge_problem else ""
    return ServiceError(reason, message, workflow_id=workflow_id, base_revision=base, latest_revision=latest)
