"""Names the right id in the error of a call that mixed up a workflow's two ids: this service's, and Skyvern's."""

import contextlib

from workflow_copilot.errors import ServiceError
from workflow_copilot.store import Tx, workflows
from workflow_copilot.store.database import Database
from workflow_copilot.v1.errors_pb2 import ErrorReason

_REASONS = (ErrorReason.ERROR_REASON_WORKFLOW_NOT_FOUND, ErrorReason.ERROR_REASON_SKYVERN_WORKFLOW_NOT_FOUND)


async def name_the_right_id(database: Database, organization: str, error: ServiceError) -> None:
    """Add the workflow's other id to the error, if the caller's own organization has that workflow."""
    if error.reason in _REASONS:
        with contextlib.suppress(ServiceError):  # There is no such workflow, or the database is down.
            if found := await database.read(_right_id, organization, error.metadata):
                field, right_id = found
                # What the lookup found replaces the advice on how to look it up.
                error.message = f"{error.message.partition('; ')[0]}; use the {field} {right_id!r}"
                error.metadata[f"right_{field}"] = right_id


async def _right_id(tx: Tx, organization: str, given: dict[str, str]) -> tuple[str, str] | None:
    if (wrong := given.get("workflow_id", "")).startswith("wpid_"):
        found = await workflows.find_by_skyvern_id(tx, organization, wrong)
        return ("workflow_id", found) if found else None
    if (wrong := given.get("skyvern_workflow_id", "")).startswith("wf_"):
        link = (await workflows.get(tx, organization, wrong)).skyvern_link
        return ("skyvern_workflow_id", link.skyvern_workflow_id) if link.skyvern_workflow_id else None
    return None
