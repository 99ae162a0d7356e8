"""Decides whether anything shows that a proposal fixes its incident. Without that, only a person may accept it."""

from workflow_copilot.errors import ServiceError
from workflow_copilot.proof.replay.wrong_data import is_like_good_runs, usual_data
from workflow_copilot.proof.report import FIXED
from workflow_copilot.proof.rules.stored import keeps_rules
from workflow_copilot.resources import Resources
from workflow_copilot.runs.record import WENT_WRONG
from workflow_copilot.store import incidents, runs
from workflow_copilot.v1.activity_pb2 import Incident, IncidentKind, Run, RunStatus
from workflow_copilot.v1.change_pb2 import Change, ChangeKind, ChangeSubject
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.proposal_pb2 import Proposal, Verification
from workflow_copilot.v1.replay_pb2 import ReplayReport
from workflow_copilot.workflow.model.parts import NEXT
from workflow_copilot.workflow.secrets.redact import parse

_PASSED = (Verification.VERIFICATION_TEST_PASSED, Verification.VERIFICATION_PARTIAL_TEST_PASSED)
_LINKS = (NEXT, "branch_conditions")


async def has_evidence(resources: Resources, organization: str, proposal: Proposal, replay: ReplayReport) -> bool:
    """Whether one of the incident's runs is FIXED, or a test went well where those runs did not."""
    read = resources.database.read
    # Of the runs that completed, the replay has other incidents' too.
    fixed = [run.run_id for run in replay.runs if run.verdict == FIXED]
    if await read(runs.any_in_incident, proposal.incident_id, fixed):
        return True
    if proposal.verification not in _PASSED:
        return False
    try:
        incident = await read(incidents.describe, organization, proposal.incident_id)
    except ServiceError as error:
        if error.reason != ErrorReason.ERROR_REASON_INCIDENT_NOT_FOUND:
            raise
        return False
    test = await read(runs.find, organization, proposal.test_run_id, whole=True)
    return await _is_shown_by(resources, organization, proposal, incident, test.run if test else Run())


async def _is_shown_by(
    resources: Resources, organization: str, proposal: Proposal, incident: Incident, test: Run
) -> bool:
    labels = _in_place_of(incident.failed_block_label, proposal)
    if not labels or any(block.label in labels and block.status in WENT_WRONG for block in test.blocks):
        return False
    is_whole = proposal.verification == Verification.VERIFICATION_TEST_PASSED
    if is_whole and incident.kind == IncidentKind.INCIDENT_KIND_FAILED:
        return True
    completed = {block.label for block in test.blocks if block.status == RunStatus.RUN_STATUS_COMPLETED}
    if not labels <= (completed if is_whole else set(proposal.partial_test.ran_block_labels)):
        return False
    if incident.kind == IncidentKind.INCIDENT_KIND_FAILED:
        return True
    # The other kinds of run completed as well, so that a test passed says nothing yet.
    if test.fell_back_block_labels:
        return False
    if incident.kind == IncidentKind.INCIDENT_KIND_FELL_BACK:
        return True
    wrong = await resources.database.read(runs.find, organization, next(iter(incident.sample_run_ids), ""), whole=True)
    if wrong is None or labels != {incident.failed_block_label}:  # Data is compared by its block's label.
        return False
    test.workflow_id = incident.workflow_id
    if incident.kind == IncidentKind.INCIDENT_KIND_BROKEN_RULE:
        # With other inputs, the rule may have held before the fix too.
        has_same_inputs = parse(test.inputs_json or "{}") == parse(wrong.run.inputs_json or "{}")
        return has_same_inputs and await keeps_rules(resources, organization, test)
    usual = await usual_data(resources, organization, incident.workflow_id)
    return await resources.workers.run(is_like_good_runs, usual, wrong.run, test, labels)


def _in_place_of(label: str, proposal: Proposal) -> set[str]:
    """Find a block's label in the proposal. If it is removed, find the blocks that may now do its work: maybe none."""
    changes = [change for change in proposal.changes if change.subject == ChangeSubject.CHANGE_SUBJECT_BLOCK]
    if any(change.name == label and change.kind == ChangeKind.CHANGE_KIND_REMOVED for change in changes):
        return {change.name for change in changes if _does_other_work(change)}
    return {next((change.name for change in changes if label and change.old_name == label), label)}


def _does_other_work(change: Change) -> bool:
    """Whether a block is new, or changed in more than where it leads."""
    return change.kind == ChangeKind.CHANGE_KIND_ADDED or (
        change.kind != ChangeKind.CHANGE_KIND_REMOVED and not all(one.field.startswith(_LINKS) for one in change.fields)
    )
