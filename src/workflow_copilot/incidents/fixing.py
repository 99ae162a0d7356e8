"""Starts the turn that drafts an incident's fix. From there on it is a turn like any other, but unattended."""

import time
from dataclasses import dataclass

from workflow_copilot.caller import Caller
from workflow_copilot.copilot.incident_chats import FixesSpent, FixNotDue
from workflow_copilot.copilot.service import Turns
from workflow_copilot.errors import ServiceError
from workflow_copilot.incidents.explaining import RETRY_SECONDS
from workflow_copilot.resources import Resources
from workflow_copilot.store import incidents, jobs
from workflow_copilot.store.organizations import DAY_SECONDS, Organization
from workflow_copilot.telemetry import log
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.workers.pool import CapExceeded

ACTOR = "on-call"
MESSAGE = """\
Runs of this workflow are failing. Find out why, and fix the workflow if the cause lies in it.

Compare a failed run with the last good one. Make the smallest change that fixes the cause, and do not hide the \
failure. If no edit can fix it, change nothing and say what should be done. Nobody is here to answer a question."""
"""No word of it comes from a run or a page."""


@dataclass(frozen=True)
class Fixing:
    resources: Resources
    turns: Turns

    async def work(self, organization: Organization) -> float | None:
        database = self.resources.database
        skipped_ids: list[str] = []
        while row := await database.read(incidents.next_to_fix, organization.name, skipped_ids):
            unexplained = await database.read(incidents.next_to_explain, organization.name)
            if unexplained and not unexplained.explain_in:
                # It may deserve the budget more. Once it is explained, this job is asked for again.
                await database.write(jobs.schedule, jobs.Job(organization.name, "explain"))
                return None
            incident_id = row.incident.incident_id
            try:
                if organization.draft_fixes:
                    await self.turns.start_fix(Caller(organization, ACTOR, "edit"), incident_id, MESSAGE)
            except FixNotDue:
                pass
            except FixesSpent:
                return DAY_SECONDS - time.time() % DAY_SECONDS
            except ServiceError as error:
                if error.retry_after:  # A limit or an outage, which will pass.
                    return error.retry_after
                log.warning("a fix cannot be drafted", incident_id=incident_id, reason=ErrorReason.Name(error.reason))
            except CapExceeded as error:
                log.warning("a fix cannot be drafted", incident_id=incident_id, reason=str(error))
            except Exception:
                log.exception("a fix could not be started, and will be tried again", incident_id=incident_id)
                skipped_ids.append(incident_id)
                continue
            await database.write(incidents.drop_due_fix, incident_id)
        return RETRY_SECONDS if skipped_ids else None
