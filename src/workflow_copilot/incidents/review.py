"""Decides whether an incident is over, whether it is back, and whether its fix still stands.

A transaction that stores a run, a version or a proposal only marks incidents as due. The review then goes by all that
is stored, so the result is the same in whatever order things arrived. It follows at once in the calls that bring most
news, and comes before incidents are read. A background loop does what is left, as after a crash.

A review compares the latest 8 releases with the last 8 versions that failed, and looks at one run for each of 50 paths.
For a workflow that is not in Skyvern, each stored version counts as released.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from workflow_copilot.errors import ServiceError
from workflow_copilot.incidents import fixes, places
from workflow_copilot.incidents.data_checks import backlog
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern.parallel import map_calls
from workflow_copilot.store import Tx, incidents, jobs, organizations, reviews, run_data, runs, workflows
from workflow_copilot.store.database import is_outage
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.incidents import MUTED, OPEN, RESOLVED, IncidentRow
from workflow_copilot.store.outcomes import RunOutcome, is_later
from workflow_copilot.store.reviews import Version
from workflow_copilot.telemetry import log
from workflow_copilot.v1.activity_pb2 import FixState, IncidentKind, RunVersion
from workflow_copilot.v1.proposal_pb2 import ProposalState
from workflow_copilot.workers.pool import CapExceeded
from workflow_copilot.workflow import WorkflowText

POLL_SECONDS = 5
WORKFLOWS_AT_ONCE = 16
"""How many are reviewed side by side on SQLite, where their writes then share commits."""


@dataclass
class _Verdict:
    """What a review found, which `_store` then applies to the incident."""

    restored: RunVersion
    is_back: bool = False
    """Whether a text that failed has been published again since the last review."""
    resolving_run_id: str = ""
    proposal_id: str = ""
    fix_state: FixState.ValueType = FixState.FIX_STATE_UNSPECIFIED
    needs_another_fix: bool = False


async def review_due(resources: Resources, organization: str | None = None) -> None:
    """Review the incidents that are due, in one organization or in all. After an error, one stays due."""
    try:
        due = await resources.database.read_committed(reviews.list_due, organization)
        at_once = 1 if resources.database.shared else WORKFLOWS_AT_ONCE
        await map_calls(lambda workflow: _review_workflow(resources, *workflow), due, at_once)
    except ServiceError as error:  # The caller's own work is done, and its answer must say so.
        if not is_outage(error):
            raise


async def _review_workflow(resources: Resources, organization: str, workflow_id: str) -> None:
    await backlog.judge(resources, organization, workflow_id)
    if incident_ids := await resources.database.write(reviews.incidents_due, workflow_id):
        releases = await resources.database.read(reviews.latest_releases, organization, workflow_id)
        for incident_id in incident_ids:
            await _review_one(resources, organization, incident_id, releases)


async def _review_one(resources: Resources, organization: str, incident_id: str, releases: Sequence[Version]) -> None:
    try:
        row, failures, failed = await resources.database.read(_read, organization, incident_id)
        verdict = await _Review(resources, row, failures, failed, releases).decide()
        await resources.database.write(_store, row, verdict)
    except Exception as error:
        if is_outage(error):
            raise
        log.warning("an incident could not be reviewed", incident_id=incident_id, exc_info=error)


async def _read(tx: Tx, organization: str, incident_id: str) -> tuple[IncidentRow, list[RunOutcome], list[Version]]:
    row = await incidents.get(tx, organization, incident_id)
    failures = await reviews.last_failure_of_each_version(tx, incident_id)
    return row, failures, [await reviews.version_of(tx, organization, failure) for failure in failures]


@dataclass(frozen=True)
class _Review:
    """The review of one incident. It takes no lock, and changes nothing."""

    resources: Resources
    row: IncidentRow
    failures: Sequence[RunOutcome]
    """The last failure of each version that failed, the latest first."""
    failed: Sequence[Version]
    """The versions of `failures`."""
    releases: Sequence[Version]

    async def decide(self) -> _Verdict:
        incident = self.row.incident
        verdict = _Verdict(incident.restored_version)
        try:
            await self._find_rollback(verdict)
            if incident.state == OPEN or (
                incident.state == RESOLVED and (self.row.has_failed_again or verdict.is_back)
            ):
                verdict.resolving_run_id = await self._find_resolving_run(verdict.restored)
            if incident.chat_id:
                await self._judge_fix(verdict)
        except CapExceeded as error:  # Trying again would not help. With no evidence, nothing is resolved.
            log.warning("an incident is too large to review", incident_id=incident.incident_id, reason=str(error))
        return verdict

    def _text(self, text: str) -> WorkflowText:
        return self.resources.text(self.row.organization, text)

    async def _are_as_failed(self, texts: Sequence[str | None]) -> list[bool]:
        """Tell for each text whether it is known to be the same as one that failed, at the place of the failure."""
        failed = [self._text(text) for text in {version.text for version in self.failed} if text]
        if not (failed and all(texts)):
            return [False] * len(texts)
        given = [self._text(text) for text in texts if text]
        return await self.resources.workers.run(places.are_same, given, failed, await self._last_wrong_block())

    async def _last_wrong_block(self) -> str:
        """Name the block that failed, or the last that passed wrong data on, since any up to that may hold the fix."""
        incident = self.row.incident
        if incident.kind != IncidentKind.INCIDENT_KIND_WRONG_DATA or not self.failures:
            return incident.failed_block_label
        read, latest = self.resources.database.read, self.failures[0].run_id
        anomalies = await read(run_data.anomalies_of, self.row.organization, latest)
        return anomalies[-1].block_label if anomalies else incident.failed_block_label

    async def _find_rollback(self, verdict: _Verdict) -> None:
        """Find the last release that went from a text that has not failed to one that has."""
        failed = self.row.incident.failed_version
        releases = [release for release in self.releases if not is_later(failed, release.number)]
        if {release.text for release in releases[:-1]} <= {version.text for version in self.failed}:
            return  # None came after a text that has not failed.
        are_same = await self._are_as_failed([release.text for release in releases])
        for release, (was_same, is_same) in zip(releases[1:], pairwise(are_same), strict=True):
            is_new = not verdict.restored.ByteSize() or is_later(release.number, verdict.restored)
            if is_same and not was_same and is_new and is_later(release.number, failed):
                verdict.restored, verdict.is_back = release.number, True

    async def _find_resolving_run(self, restored: RunVersion) -> str:
        database, organization, incident = self.resources.database, self.row.organization, self.row.incident
        # After a rollback, or with no block to get past, a good run of a text that works alike may be mere luck.
        needs_a_change = restored.ByteSize() or not incident.failed_block_label
        is_as_failed: dict[str | None, bool] = {version.text: True for version in self.failed if version.text}
        for good in await database.read(reviews.good_runs_after, incident):
            if not self._comes_after_all(good, restored):
                continue
            text = (await database.read(reviews.version_of, organization, good)).text
            if needs_a_change and text not in is_as_failed:
                (is_as_failed[text],) = await self._are_as_failed([text])
            if not is_as_failed.get(text) and await self._got_past(good, self._text(text) if text else None):
                return good.run_id
        return ""

    async def _got_past(self, good: RunOutcome, ran: WorkflowText | None) -> bool:
        """Whether a run got past the place of the failure. One that was erased meanwhile did not."""
        read, work, organization = self.resources.database.read, self.resources.workers.run, self.row.organization
        if (stored := await read(runs.find, organization, good.run_id, whole=True)) is None:
            return False
        texts = [self._text(version.text) if version.text else None for version in self.failed]
        if label := self.row.incident.failed_block_label:
            return await work(places.went_through, stored.run, label, [text for text in texts if text], ran)
        if not self.failures or not (
            failure := await read(runs.find, organization, self.failures[0].run_id, whole=True)
        ):
            return False
        return await work(places.went_the_same_way, stored.run, failure.run, texts[0], ran)

    def _comes_after_all(self, good: RunOutcome, restored: RunVersion) -> bool:
        """Whether a run is later than every failure, any rollback, and a person's reopening.

        A slow run, or a retry, of an old version does not bring back what a later version has fixed. Where versions
        cannot be compared, the times decide.
        """
        incident = self.row.incident
        if incident.HasField("reopen_time") and good.end_time <= incident.reopen_time.ToMicroseconds():
            return False
        if restored.ByteSize() and not is_later(good.run_version, restored):
            return False
        return all(is_later(good.run_version, bad.run_version) or bad.end_time < good.end_time for bad in self.failures)

    async def _judge_fix(self, verdict: _Verdict) -> None:
        read, organization, incident = self.resources.database.read, self.row.organization, self.row.incident
        if not (proposals := await read(reviews.latest_proposals, organization, incident.chat_id)):
            return
        last = proposals[-1]
        latest = await read(workflows.get, organization, incident.workflow_id)
        base = await read(workflows.get, organization, incident.workflow_id, last.base_version)
        evidence = fixes.Evidence(proposals, base.yaml, self.releases, self.failed, incident.failed_block_label)
        verdict.fix_state = await self.resources.workers.run(fixes.state_of_fix, self._text(latest.yaml), evidence)
        verdict.proposal_id = last.proposal_id
        verdict.needs_another_fix = (
            verdict.fix_state == FixState.FIX_STATE_FAILED_AGAIN and last.state == ProposalState.PROPOSAL_STATE_ACCEPTED
        )


async def _store(tx: Tx, reviewed: IncidentRow, verdict: _Verdict) -> None:
    """Apply a verdict to an incident. `reviewed` is the incident as it was when the review began."""
    row = await incidents.get(tx, reviewed.organization, reviewed.incident.incident_id, lock=True)
    if not row.review_due:
        return  # Another call has reviewed it meanwhile.
    incident, was = row.incident, row.incident.state
    # If there was news meanwhile, it stays due, and is not resolved on what was known before.
    is_current = row.review_due == reviewed.review_due
    is_back = reviewed.has_failed_again and row.has_failed_again
    if verdict.is_back and incident.restored_version != verdict.restored:
        incident.restored_version.CopyFrom(verdict.restored)
        is_back = True
    is_news = (incident.proposal_id, incident.fix_state) != (verdict.proposal_id, verdict.fix_state)
    incident.proposal_id, incident.fix_state = verdict.proposal_id, verdict.fix_state

    if verdict.resolving_run_id and is_current and was != MUTED:
        incident.resolving_run_id = incident.resolving_run_id and verdict.resolving_run_id
        await incidents.set_state(tx, row, RESOLVED, Author(), verdict.resolving_run_id)
    elif was == RESOLVED and is_back and not verdict.resolving_run_id:
        await incidents.set_state(tx, row, OPEN, Author())
    elif was == RESOLVED and is_back:
        row.has_failed_again = True  # The next review must look for the evidence again.
    if is_current:
        row.has_failed_again = False
        await incidents.request_review(tx, incident.incident_id, is_due=False)
    if wants_fix := incident.state == OPEN and (was == RESOLVED or (is_news and verdict.needs_another_fix)):
        row.may_draft, row.explain_time = True, 0
    await incidents.save(tx, row)
    if wants_fix and (await organizations.get(tx, row.organization)).draft_fixes:
        await jobs.schedule(tx, jobs.Job(row.organization, "explain"))
