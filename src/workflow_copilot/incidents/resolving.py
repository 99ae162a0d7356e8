"""Notes, in the transaction that stores a run, which incidents that run may resolve or reopen.

Deciding takes the workflow's texts and a worker, so `review` does that afterwards. Each function here returns whether
it asked for a review.
"""

from workflow_copilot.store import Tx, incidents, reviews
from workflow_copilot.store.incidents import RESOLVED, IncidentRow
from workflow_copilot.store.outcomes import RunOutcome, is_later


async def note_failure(tx: Tx, row: IncidentRow, failure: RunOutcome) -> bool:
    """Add a failure to a locked incident."""
    incident, failed, is_first = row.incident, row.incident.failed_version, not row.last_time
    failed.workflow_version = max(failed.workflow_version, failure.version)
    failed.engine_version = max(failed.engine_version, failure.engine_version)
    row.last_time = max(row.last_time, failure.end_time)
    # A person who resolved it spoke also for the failures that had happened by then, and were only synced later.
    if incident.state == RESOLVED:
        row.has_failed_again |= (
            bool(incident.resolving_run_id) or failure.end_time > incident.resolve_time.ToMicroseconds()
        )
    await incidents.save(tx, row)
    # A review that is under way must not resolve it without this failure, so that one is asked for again.
    if is_due := bool(is_first or row.has_failed_again or incident.chat_id or row.review_due):
        await incidents.request_review(tx, incident.incident_id)
    return is_due


async def note_good_run(tx: Tx, workflow_id: str, outcome: RunOutcome, fell_back_in: str | None = None) -> bool:
    """Note a completed run whose data is right. `fell_back_in` is its incident, if it fell back."""
    if fell_back_in:
        await tx.limit_lock_waits()  # The caller has locked that incident, whatever its place in the order.
    is_due = False
    for row in await incidents.lock_open(tx, workflow_id):
        incident = row.incident
        if incident.incident_id == fell_back_in or not is_later(outcome.run_version, incident.failed_version):
            continue
        since = max(row.last_time, incident.reopen_time.ToMicroseconds())
        if not await reviews.has_twin(tx, row.organization, outcome.run_id, fell_back_in, since):
            await incidents.request_review(tx, incident.incident_id)
            is_due = True
    return is_due
