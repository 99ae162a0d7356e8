"""The two jobs that follow a new incident: explaining it, and starting the turn that drafts its fix.

An incident is explained from its latest run, which is also compared with the last good one. If an edit could fix the
cause, a turn is started to draft that edit, with no user present. An error in one incident does not block the others.

While the model is down, the run's facts stand in for the explanation, and it is asked again later. An answer that
changed shape under the same version, and then could not be used, makes the category FORMAT_CHANGED.

A queued fix stays queued after a question or a slash command in its chat, and a proposal there takes its place. It
leaves the queue if no model is configured, drafting is switched off, or its runs are too large for a worker.
"""

import random
import re

from workflow_copilot.caller import Caller
from workflow_copilot.copilot.admission import FixesSpent, FixNotDue
from workflow_copilot.copilot.service import Turns
from workflow_copilot.errors import ServiceError
from workflow_copilot.incidents import review
from workflow_copilot.incidents.shape_changes import shape_changes
from workflow_copilot.resources import Resources
from workflow_copilot.runs.explain import browser_faults
from workflow_copilot.runs.explain.explainer import Explainer
from workflow_copilot.runs.explain.rules import Rule
from workflow_copilot.runs.explain.status import category_number
from workflow_copilot.runs.record import WENT_WRONG, failed_block
from workflow_copilot.store import Tx, incidents, jobs, runs, usage
from workflow_copilot.store.database import is_outage, now_micros
from workflow_copilot.store.jobs import Job
from workflow_copilot.store.organizations import Organization
from workflow_copilot.telemetry import log
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.event_pb2 import IncidentChange
from workflow_copilot.workers.pool import CapExceeded

RETRY_SECONDS = 900
BUSY_CHAT_SECONDS = 10
PAUSED_CHAT_SECONDS = 60

_QUEUE_REASONS = {
    ErrorReason.ERROR_REASON_TOKEN_QUOTA_SPENT: pb.QUEUE_REASON_TOKEN_QUOTA_SPENT,
    ErrorReason.ERROR_REASON_TOO_MANY_TURNS: pb.QUEUE_REASON_TOO_MANY_TURNS,
}
_TEMPORARY_FALLBACKS = (pb.FALLBACK_REASON_MODEL_FAILED, pb.FALLBACK_REASON_TOKEN_QUOTA_SPENT)
_UNKNOWN_CATEGORIES = (pb.FAILURE_CATEGORY_UNSPECIFIED, pb.FAILURE_CATEGORY_OTHER)
_DATA_MISMATCHES = (
    pb.FAILURE_CATEGORY_TEMPLATE,
    pb.FAILURE_CATEGORY_WORKFLOW_DEFINITION,
    pb.FAILURE_CATEGORY_NO_RESULT,
)
_FIXABLE_CATEGORIES = (
    *_DATA_MISMATCHES,
    pb.FAILURE_CATEGORY_FORMAT_CHANGED,
    pb.FAILURE_CATEGORY_UNEXPECTED_PAGE,
    pb.FAILURE_CATEGORY_BAD_ADDRESS,
    pb.FAILURE_CATEGORY_STEP_LIMIT,
)
_WRONG_REQUEST = re.compile(r"HTTP (400|404|405|410|415|422)\b")
_BAD_TEMPLATE = re.compile(r"(?i)\bjinja\b")

ACTOR = "on-call"
FIX_MESSAGE = """\
Runs of this workflow are failing. Find out why, and fix the workflow if the cause lies in it.

Compare a failed run with the last good one. Make the smallest change that fixes the cause, and do not hide the \
failure. If no edit can fix it, change nothing and say what should be done. Nobody is here to answer a question."""
"""The message that starts a fix's turn. It is constant, so that no text from a run can pose as the user's."""
FALLBACK_MESSAGE = """\
The page code of this workflow fails, and its fallback does the work. Find out why, and fix the code.

Start from the code's error, and read the pages that the fallback recorded. Make the smallest change with which the \
code does what the fallback did, and replay it. Keep the fallback, and do not hide the failure. The code need not fit \
the pages of a site that is gone. If the code is right, change nothing and say why. Nobody is here to answer a \
question."""
WRONG_DATA_MESSAGE = """\
Runs of this workflow complete, but their data looks wrong. Find out why, and fix the workflow if the cause lies in it.

Compare such a run with the last good one. Make the smallest change that gives the right data. Never make up or drop \
data to make it look right, and do not guess at a page that you cannot see. If the data is right, or no edit can fix \
it, change nothing and say what should be done. Nobody is here to answer a question."""
_MESSAGES = {
    pb.INCIDENT_KIND_FELL_BACK: FALLBACK_MESSAGE,
    pb.INCIDENT_KIND_WRONG_DATA: WRONG_DATA_MESSAGE,
    pb.INCIDENT_KIND_BROKEN_RULE: WRONG_DATA_MESSAGE,
}


async def explain_incidents(resources: Resources, explainer: Explainer, organization: Organization) -> float | None:
    """Explain the organization's incidents that are due. Returns the seconds until the next one is due, if any."""
    database = resources.database
    await review.review_due(resources, organization.name)
    while (row := await database.read(incidents.next_to_explain, organization.name)) and not row.explain_in:
        incident_id = row.incident.incident_id
        try:
            await _explain(resources, explainer, organization, incident_id)
        except Exception as error:
            if is_outage(error):
                raise
            if not isinstance(error, ServiceError):  # A ServiceError means that a run was erased meanwhile.
                log.exception("an incident could not be explained", incident_id=incident_id)
            await database.write(incidents.postpone_explaining, incident_id, _retry_time())
    if await database.read(incidents.next_to_fix, organization.name):
        await database.write(jobs.schedule, Job(organization.name, "fix"))
    return row.explain_in if row else None


async def _explain(resources: Resources, explainer: Explainer, organization: Organization, incident_id: str) -> None:
    incident, bad, good = await resources.database.read(_read, organization.name, incident_id)
    changes = await resources.workers.run(shape_changes, good, bad) if good else []
    found = pb.Incident(shape_changes=changes)
    explanation = incident.explanation
    needs_explanation = not incident.explained_run_id or explanation.fallback_reason in _TEMPORARY_FALLBACKS
    if needs_explanation and organization.activity_status:
        explanation = (await explainer.explain_stored(organization, bad.run_id, fail_fast=True)).status
        found.explanation.CopyFrom(explanation)

    found.failure_category = explanation.failure_category
    if (
        changes
        and not incident.HasField("version_change")
        and found.failure_category in (*_UNKNOWN_CATEGORIES, *_DATA_MISMATCHES)
    ):
        found.failure_category = pb.FAILURE_CATEGORY_FORMAT_CHANGED
    crash = await _browser_rule(resources, organization.name, incident, bad)
    if crash and explanation.failure_category in _UNKNOWN_CATEGORIES:
        found.failure_category = category_number(crash.category)
    found.explained_run_id = bad.run_id if needs_explanation else ""
    is_fixable = crash is browser_faults.CLOSED_BY_CODE if crash else _is_fixable(found.failure_category, bad)
    wants_fix = organization.draft_fixes and is_fixable
    await resources.database.write(_store, organization.name, incident_id, found, bool(wants_fix))


async def _browser_rule(resources: Resources, organization: str, incident: pb.Incident, run: pb.Run) -> Rule | None:
    """Return the rule for the loss of a run's browser, if that is why the incident's block failed."""
    failures = (one for one in run.blocks if one.label == incident.failed_block_label and one.status in WENT_WRONG)
    return await browser_faults.find_rule(resources, organization, run, failed_block(run) or next(failures, None))


def _retry_time() -> int:
    """Return when to retry a failed explanation. Jitter keeps one that always times out from always going first."""
    return now_micros() + int((RETRY_SECONDS + random.uniform(0, 10)) * 10**6)


def _is_fixable(category: pb.FailureCategory.ValueType, run: pb.Run) -> bool:
    """Tell whether editing the workflow could fix the failure, unlike an outage, a wrong password or a bad input."""
    if run.status not in WENT_WRONG:
        return _is_result_fixable(run)
    block = failed_block(run) or pb.BlockRun()
    if category in _FIXABLE_CATEGORIES:
        return True
    if block.block_type == "code":
        return category in _UNKNOWN_CATEGORIES
    is_refusal = category in (*_UNKNOWN_CATEGORIES, pb.FAILURE_CATEGORY_SERVICE_ERROR)
    return is_refusal and bool(_WRONG_REQUEST.match(block.failure_reason))


def _is_result_fixable(run: pb.Run) -> bool:
    """Tell whether an edit could help a run that completed. It cannot if all that is wrong is an ignored outage."""
    ignored = {one.block_label for one in run.anomalies if one.kind == pb.ANOMALY_KIND_IGNORED_FAILURE}
    failures = [block for block in run.blocks if block.label in ignored and block.status in WENT_WRONG]
    return not failures or any(
        block.block_type == "code"
        or _WRONG_REQUEST.match(block.failure_reason)
        or _BAD_TEMPLATE.search(block.failure_reason)
        for block in failures
    )


async def _read(tx: Tx, organization: str, incident_id: str) -> tuple[pb.Incident, pb.Run, pb.Run | None]:
    """Read the incident, its latest run, and the last good run."""
    incident = await incidents.describe(tx, organization, incident_id)
    bad = await runs.get(tx, organization, next(iter(incident.sample_run_ids), ""))
    good = await runs.get(tx, organization, incident.last_good_run_id) if incident.last_good_run_id else None
    return incident, bad, good


async def _store(tx: Tx, organization: str, incident_id: str, found: pb.Incident, wants_fix: bool) -> None:
    row = await incidents.get(tx, organization, incident_id, lock=True)
    incident = row.incident
    if found.explained_run_id:
        if not await runs.find(tx, organization, found.explained_run_id, whole=False):
            return  # The run was erased meanwhile. The incident stays due, and is explained from another.
        incident.ClearField("explanation")
    del incident.shape_changes[:]
    incident.failure_category = found.failure_category
    incident.MergeFrom(found)
    row.explain_time = _retry_time() if incident.explanation.fallback_reason in _TEMPORARY_FALLBACKS else None
    if wants_fix and row.may_draft and incident.state == incidents.OPEN:
        row.fix_due = not await incidents.has_fix(tx, incident)
    # It gets one draft each time that it opens. A better explanation, if one is to come, may still call for that.
    row.may_draft &= row.explain_time is not None and not row.fix_due
    await incidents.save(tx, row, IncidentChange.INCIDENT_CHANGE_EXPLAINED)


async def start_fixes(resources: Resources, turns: Turns, organization: Organization) -> float | None:
    """Start a turn that drafts a fix for each incident that is waiting for one, most failed runs first.

    Returns the seconds until this should be called again, or None if nothing is left to do.
    """
    database = resources.database
    await review.review_due(resources, organization.name)
    skipped_ids: list[str] = []
    failed_ids: list[str] = []
    wait: float = RETRY_SECONDS
    obstacle = pb.QUEUE_REASON_UNSPECIFIED
    while row := await database.read(incidents.next_to_fix, organization.name, skipped_ids):
        unexplained = await database.read(incidents.next_to_explain, organization.name)
        if unexplained and not unexplained.explain_in:
            # That incident may deserve the day's budget more. Explaining it schedules this job again.
            await database.write(jobs.schedule, Job(organization.name, "explain"))
            return None
        incident_id = row.incident.incident_id
        try:
            if organization.draft_fixes:
                message = _MESSAGES.get(row.incident.kind, FIX_MESSAGE)
                await turns.start_fix(Caller(organization, ACTOR, "edit"), incident_id, message, row.incident.chat_id)
        except FixNotDue:
            pass
        except FixesSpent:
            obstacle, wait = pb.QUEUE_REASON_DAILY_FIX_LIMIT, usage.seconds_until_tomorrow()
            break
        except ServiceError as error:
            if error.reason == ErrorReason.ERROR_REASON_TURN_IN_PROGRESS:  # A person is using the incident's chat.
                skipped_ids.append(incident_id)
                wait = min(wait, BUSY_CHAT_SECONDS if error.metadata["state"] == "running" else PAUSED_CHAT_SECONDS)
                continue
            if error.retry_after:  # A limit or an outage, which will pass.
                obstacle, wait = _QUEUE_REASONS.get(error.reason, pb.QUEUE_REASON_SERVICE_BUSY), error.retry_after
                break
            log.warning("a fix cannot be drafted", incident_id=incident_id, reason=ErrorReason.Name(error.reason))
        except CapExceeded as error:
            log.warning("a fix cannot be drafted", incident_id=incident_id, reason=str(error))
        except Exception:
            log.exception("a fix could not be started, and will be tried again", incident_id=incident_id)
            skipped_ids.append(incident_id)
            failed_ids.append(incident_id)
            continue
        await database.write(incidents.drop_due_fix, incident_id)
    if not (obstacle or skipped_ids):
        return None
    await database.write(_store_queue_reasons, organization.name, obstacle, failed_ids)
    return wait


async def _store_queue_reasons(
    tx: Tx, organization: str, obstacle: pb.QueueReason.ValueType, failed_ids: list[str]
) -> None:
    """Note why fixes stay queued: `obstacle`, if any, holds up all. A busy chat is noticed when an incident is read."""
    for row in await incidents.lock_queued(tx, organization):
        has_failed = row.incident.incident_id in failed_ids
        row.incident.queue_reason = obstacle or (
            pb.QUEUE_REASON_START_FAILED if has_failed else pb.QUEUE_REASON_UNSPECIFIED
        )
        if row.looks_different:
            await incidents.save(tx, row)
