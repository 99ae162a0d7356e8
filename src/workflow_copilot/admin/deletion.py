"""Deletes an organization.

Its calls, turns and background work may be under way on any replica, and would write new rows behind the erasing. So
the organization is first marked and its keys are revoked, which every replica notices and stops that work for. Then
its data is erased, and last its settings with the mark. If that is cut short, it stays closed until the next try.
"""

import asyncio

from workflow_copilot import revocation
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.runs import scratch
from workflow_copilot.skyvern.client import is_transient
from workflow_copilot.store import erasing, organization_deletion, organizations, scratch_runs
from workflow_copilot.store.database import is_outage
from workflow_copilot.telemetry import log
from workflow_copilot.workers import fairness

NOTICE_SECONDS = 5 * revocation.POLL_SECONDS
"""How long every replica is given to notice the mark and end the organization's calls, which hold no lease."""


async def delete_organization(resources: Resources, name: str) -> list[str]:
    """Erase all that is stored for the organization. Returns the ids of scratch workflows that Skyvern kept."""
    database = resources.database
    deletion = await erasing.write(database, organization_deletion.begin, name)
    await asyncio.sleep(NOTICE_SECONDS)
    while await database.glance(organization_deletion.has_work_under_way, deletion):
        await asyncio.sleep(revocation.POLL_SECONDS)

    try:
        # First, since a test run may still be acting on a real site.
        left = await _remove_scratch_workflows(resources, name)
    finally:
        while await erasing.write(database, organization_deletion.erase_some, deletion):
            pass
        await database.scrub()
    await erasing.write(database, organization_deletion.finish, deletion)
    await database.scrub()
    log.info("organization deleted", organization=name, scratch_workflows_left=left)
    return left


async def _remove_scratch_workflows(resources: Resources, name: str) -> list[str]:
    """Returns the ids of those that cannot be removed. Raises ServiceError if that may work on a later try."""
    fairness.charge_to(name)
    organization, left = await resources.database.read(organizations.get, name), []
    for row in await resources.database.read(scratch_runs.list_not_removed, name):
        try:
            await scratch.remove(resources, organization, row)
        except ServiceError as error:
            if is_outage(error):
                raise
            if is_transient(error):
                message = (
                    f"{error.message}. The organization is closed and its data is erased, but a scratch workflow "
                    "is still in Skyvern. Delete it again later, or first unset its skyvern_url to leave that there"
                )
                raise ServiceError(error.reason, message, retry_after=error.retry_after) from None
            if row.scratch_id:
                left.append(row.scratch_id)
    return left
