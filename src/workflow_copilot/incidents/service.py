"""Implements the RPCs that sync runs and manage incidents, and the background jobs that sync, explain and fix."""

from functools import partial

from workflow_copilot import telemetry
from workflow_copilot.background.scheduler import Scheduler
from workflow_copilot.caller import Caller
from workflow_copilot.copilot.service import Turns
from workflow_copilot.errors import invalid
from workflow_copilot.incidents import regrouping, review, triage
from workflow_copilot.incidents.data_checks import accepting
from workflow_copilot.incidents.reruns import following
from workflow_copilot.proof.report import harms
from workflow_copilot.resources import Resources
from workflow_copilot.runs.explain.explainer import Explainer
from workflow_copilot.runs.sync import Sync
from workflow_copilot.skyvern import connection
from workflow_copilot.store import Tx, incidents, jobs, proposals
from workflow_copilot.store.database import now_micros
from workflow_copilot.store.jobs import Job
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.v1.activity_pb2 import FixState, Incident, IncidentState, ListIncidentsResponse, SyncRunsResponse
from workflow_copilot.v1.proposal_pb2 import HoldReason

LAG_SECONDS = 5


def _seconds_since(micros: int) -> float:
    return (now_micros() - micros) / 1e6


class Incidents:
    """Syncs runs from Skyvern and serves incidents. It owns the scheduler of the background jobs."""

    def __init__(self, resources: Resources, explainer: Explainer, turns: Turns) -> None:
        self._resources, self._database = resources, resources.database
        self.scheduler = Scheduler(resources, turns.runner.is_busy)
        self._explain = partial(triage.explain_incidents, resources, explainer)
        self._fix = partial(triage.start_fixes, resources, turns)

    async def start_due_jobs(self) -> None:
        follow = partial(following.follow_all, self._resources)
        await self.scheduler.start_due(
            {"sync": self._poll, "explain": self._explain, "fix": self._fix, "reruns": follow}
        )

    async def measure_sync_lag(self) -> None:
        """Update the metric of each organization's time since its last sync. Every replica reports all of them."""
        behind = await self._database.read_committed(jobs.behind_since, "sync")
        telemetry.SYNC_LAG.clear()
        for organization, since in behind.items():
            # Computed at each scrape, so that the lag goes on growing while the database cannot be read.
            telemetry.SYNC_LAG.labels(organization).set_function(partial(_seconds_since, since))

    async def sync(self, caller: Caller, explain: bool) -> SyncRunsResponse:
        """Sync the caller's runs now and, with `explain`, also wait until its new incidents are explained."""
        report = SyncRunsResponse()

        async def work(organization: Organization) -> float | None:
            report.CopyFrom(await self._sync(organization, retry_now=True))
            return self._next_poll(organization)

        await self.scheduler.run_now(Job(caller.org, "sync"), work)
        if explain:
            await self.scheduler.run_now(Job(caller.org, "explain"), self._explain)
        return report

    async def _poll(self, organization: Organization) -> float | None:
        if not organization.sync_runs:
            return None
        await self._sync(organization, retry_now=False)
        return self._next_poll(organization)

    def _next_poll(self, organization: Organization) -> float | None:
        return self._resources.settings.sync_interval_seconds if organization.sync_runs else None

    async def _sync(self, organization: Organization, *, retry_now: bool) -> SyncRunsResponse:
        await regrouping.regroup(self._resources, organization.name)  # Or a muted cause would come back as new.
        async with connection.connect(self._resources, organization) as skyvern:
            sync = Sync(self._resources, organization, skyvern, self.scheduler.yield_to_turns)
            report = await sync.run(retry_now=retry_now)
        await review.review_due(self._resources, organization.name)
        # Explaining waits for the end of the sync, since newer runs may resolve an incident that older ones opened.
        if await self._database.read(incidents.next_to_explain, organization.name):
            await self._database.write(jobs.schedule, Job(organization.name, "explain"))
        return report

    async def get(self, caller: Caller, incident_id: str) -> Incident:
        await review.review_due(self._resources, caller.org)
        return await self._database.read(_describe, caller.org, incident_id)

    async def list_recent(
        self, caller: Caller, workflow_id: str, state: IncidentState.ValueType, page: PageRequest
    ) -> ListIncidentsResponse:
        """List a page of incidents, the latest failure first, with the time of the last sync."""
        await regrouping.regroup(self._resources, caller.org)
        await review.review_due(self._resources, caller.org)

        async def read(tx: Tx) -> ListIncidentsResponse:
            found, token = await incidents.list_recent(tx, caller.org, workflow_id, state, page)
            response = ListIncidentsResponse(
                incidents=[await _with_harm(tx, one) for one in found], next_page_token=token
            )
            if synced := await jobs.done_time(tx, Job(caller.org, "sync")):
                response.sync_time.FromMicroseconds(synced)
            return response

        return await self._database.read(read)

    async def accept_data(self, caller: Caller, incident_id: str) -> Incident:
        await self._database.write(accepting.accept_data, caller.org, incident_id, caller.author)
        return await self.get(caller, incident_id)

    async def set_state(self, caller: Caller, incident_id: str, state: IncidentState.ValueType) -> Incident:
        await review.review_due(self._resources, caller.org)  # The person's word comes after all that is known.

        async def write(tx: Tx) -> Incident:
            row = await incidents.get(tx, caller.org, incident_id, lock=True)
            if row.incident.data_accepted and state != incidents.RESOLVED:
                raise invalid("state", "must stay RESOLVED: this incident's data was accepted, and it has no runs left")
            if is_reopened := state == incidents.OPEN != row.incident.state:
                row.incident.reopen_time.FromMicroseconds(now_micros())
            await incidents.set_state(tx, row, state, caller.author)
            if row.review_due:  # One that is under way must not overrule this.
                await incidents.request_review(tx, incident_id)
            if is_reopened and caller.organization.draft_fixes:
                await jobs.schedule(tx, Job(caller.org, "explain"))
            return await _describe(tx, caller.org, incident_id)

        return await self._database.write(write)


async def _describe(tx: Tx, organization: str, incident_id: str) -> Incident:
    return await _with_harm(tx, await incidents.describe(tx, organization, incident_id))


async def _with_harm(tx: Tx, incident: Incident) -> Incident:
    """Set `fix_does_harm` in place, and return the incident."""
    if incident.fix_state == FixState.FIX_STATE_WAITING and (fix := await proposals.pending(tx, incident.chat_id)):
        shown = [reason for reason, _ in harms(fix.replay) if reason != HoldReason.HOLD_REASON_REPLAY_STOPPED]
        incident.fix_does_harm = bool(shown or fix.risks or fix.test_failure)
    return incident
