"""Formats an incident for a terminal.

Any of its texts may quote a web page, so each is reduced to one line with no control characters.
"""

from collections.abc import Iterator

from workflow_copilot.cli.output import in_words, utc_minute
from workflow_copilot.cli.rerun_text import counts_in_words
from workflow_copilot.text import one_line, plural
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.v1.workflow_pb2 import Workflow
from workflow_copilot.workflow.checks.read import read_or_empty

LINE_CHARS = 700
SHOWN_CHANGES = 5
SHOWN_ANOMALIES = 4

_WHAT_RUNS_DID = {
    pb.INCIDENT_KIND_FAILED: "Failed:",
    pb.INCIDENT_KIND_WRONG_DATA: "Completed:",
    pb.INCIDENT_KIND_BROKEN_RULE: "Completed:",
    pb.INCIDENT_KIND_FELL_BACK: "Fell back:",
}
_FIXES = {
    pb.FIX_STATE_QUEUED: "will be drafted",
    pb.FIX_STATE_DRAFTING: "being drafted",
    pb.FIX_STATE_WAITING: "waiting",
    pb.FIX_STATE_ACCEPTED: "accepted",
    pb.FIX_STATE_UNDONE: "accepted, and then undone",
    pb.FIX_STATE_FAILED_AGAIN: "accepted, but the failure came back with it",
    pb.FIX_STATE_OUTDATED: "proposed, but it conflicts with later changes; ask its chat for another",
    pb.FIX_STATE_REJECTED: "rejected",
    pb.FIX_STATE_NOT_PROPOSED: "none was proposed; its chat says why",
}
_QUEUE_REASONS = {
    pb.QUEUE_REASON_NEXT: " shortly",
    pb.QUEUE_REASON_DAILY_FIX_LIMIT: " after midnight UTC, since the day's limit of fixes is reached",
    pb.QUEUE_REASON_TOKEN_QUOTA_SPENT: " after midnight UTC, since the day's quota of tokens is spent",
    pb.QUEUE_REASON_TOO_MANY_TURNS: " when the organization runs fewer turns",
    pb.QUEUE_REASON_CHAT_BUSY: " when the turn in its chat has ended",
    pb.QUEUE_REASON_SERVICE_BUSY: " when the service is less busy",
    pb.QUEUE_REASON_START_FAILED: " at the next try; the service's log says why the last one failed",
}


def describe(incident: pb.Incident, workflow: Workflow, proposal: Proposal | None = None) -> Iterator[str]:
    """Yield the lines that describe an incident. `proposal` is the fix that is waiting, if any."""
    name = f"{read_or_empty(workflow.yaml).title} ({workflow.skyvern_link.skyvern_workflow_id or workflow.workflow_id})"
    block = f", block {incident.failed_block_label}" if incident.failed_block_label else ""
    yield f"{incident.incident_id}  {in_words(pb.IncidentState, incident.state)}  {one_line(name + block, LINE_CHARS)}"

    times = " to ".join(
        dict.fromkeys(utc_minute(time.ToDatetime()) for time in (incident.first_time, incident.last_time))
    )
    fix = _FIXES.get(incident.fix_state, "") + _QUEUE_REASONS.get(incident.queue_reason, "")
    how = " with wrong data" if incident.anomalies else ""
    samples = f", such as {', '.join(incident.sample_run_ids[:2])}" if incident.sample_run_ids else ""
    details = [
        (_WHAT_RUNS_DID.get(incident.kind, "Runs:"), f"{plural(incident.run_count, 'run')}{how}, {times}{samples}"),
        *_what_is_wrong(incident),
        ("Last good:", incident.last_good_run_id),
        *(("Changed:", change) for change in _changes(incident)),
        ("Next:", _next_step(incident, proposal)),
        ("Fix:", f"{fix}. Replay: {proposal.replay.summary}" if proposal and proposal.HasField("replay") else fix),
        ("Run again:", counts_in_words(incident.reruns)),
    ]
    yield from (f"  {title:11}{one_line(text, LINE_CHARS)}" for title, text in details if text)


def _what_is_wrong(incident: pb.Incident) -> Iterator[tuple[str, str]]:
    if incident.data_accepted:
        yield "Accepted:", incident.cause
    elif incident.anomalies:
        # A block that passes data on has the same faults, in the same words.
        lines = list(dict.fromkeys(("Rule:" if one.rule else "Odd:", one.description) for one in incident.anomalies))
        yield from lines[:SHOWN_ANOMALIES]
        if more := lines[SHOWN_ANOMALIES:]:
            yield "", f"and {len(more)} more"
    else:
        category = in_words(pb.FailureCategory, incident.failure_category)
        yield "Error:", incident.cause
        yield "Cause:", ". ".join(filter(None, [category.capitalize(), incident.explanation.summary]))


def _next_step(incident: pb.Incident, proposal: Proposal | None) -> str:
    if incident.kind == pb.INCIDENT_KIND_WRONG_DATA and not incident.data_accepted:
        accept = f"workflow-copilot incidents --accept-data {incident.incident_id}"
        fix = "" if proposal or incident.state == pb.INCIDENT_STATE_RESOLVED else ", and fix the workflow"
        return f"Check what was done with that data{fix}. If the data is right: {accept}"
    return "" if proposal or incident.state == pb.INCIDENT_STATE_RESOLVED else incident.explanation.next_step


def _changes(incident: pb.Incident) -> Iterator[str]:
    if incident.HasField("version_change"):
        good, failed = incident.version_change.good, incident.version_change.failed
        if good.engine_version and failed.engine_version:
            yield f"the workflow, from version {good.engine_version} to {failed.engine_version} in Skyvern"
        else:
            yield f"the workflow, from version {good.workflow_version} to {failed.workflow_version}"
    if incident.HasField("restored_version") and incident.state != pb.INCIDENT_STATE_RESOLVED:
        restored = incident.restored_version
        number = f"{restored.engine_version} in Skyvern" if restored.engine_version else restored.workflow_version
        yield f"the workflow, back to a text that failed, in version {number}"
    for change in incident.shape_changes[:SHOWN_CHANGES]:
        how = f"was {change.before}, and is now {change.after}" if change.before else "is new"
        yield f"the answer to {change.block_label}: {change.path or 'it'} {how if change.after else 'is gone'}"
    if more := incident.shape_changes[SHOWN_CHANGES:]:
        yield f"and {len(more)} more"
