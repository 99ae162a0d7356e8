"""Making, accepting and rejecting proposals. Nothing else in a chat changes a stored workflow."""

from workflow_copilot.caller import Caller
from workflow_copilot.cases.saved import Fitted, WorkflowCases
from workflow_copilot.copilot import drafts
from workflow_copilot.copilot.checkpoint import Checkpoint
from workflow_copilot.errors import ServiceError
from workflow_copilot.replay.report import breaks_something, is_empty
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, chats, proposals, turns, workflows
from workflow_copilot.store import cases as stored_cases
from workflow_copilot.store.database import new_id, now_micros, timestamp
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.v1.cases_pb2 import CasesChange
from workflow_copilot.v1.copilot_pb2 import Chat
from workflow_copilot.v1.diagnostic_pb2 import Repair, Severity
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.proposal_pb2 import HoldReason, Proposal, ProposalState, Verification
from workflow_copilot.v1.replay_pb2 import ReplayReport
from workflow_copilot.v1.workflow_pb2 import VersionSource, Workflow
from workflow_copilot.workflow.simulation.cases.written import CaseError

MAX_BYTES = 2_600_000
"""Leaves room, in a client's default 4 MiB, for a paused turn's draft and some messages beside it."""
KEPT_WHEN_TRUNCATED = 50
ACCEPTED, REJECTED = ProposalState.PROPOSAL_STATE_ACCEPTED, ProposalState.PROPOSAL_STATE_REJECTED


async def build(
    resources: Resources, turn: TurnRow, checkpoint: Checkpoint, replay: ReplayReport, cases: Fitted
) -> Proposal:
    base, test = checkpoint.base, checkpoint.test_of_draft()
    proposal = Proposal(
        proposal_id=new_id("prop"),
        state=ProposalState.PROPOSAL_STATE_PENDING,
        workflow_id=base.workflow_id,
        chat_id=turn.chat_id,
        turn_id=turn.id,
        create_time=timestamp(now_micros()),
        base_version=base.version,
        base_yaml=base.yaml,
        workflow_yaml=checkpoint.draft,
        repairs=[
            Repair(rule=r.rule, message=r.message, guessed=r.guessed, line=r.line, block_label=r.block_label)
            for r in checkpoint.repairs
        ],
        verification=Verification.VERIFICATION_CHECKED,
        run_warnings=checkpoint.request.warnings_on_the_wire(),
        replay=None if is_empty(replay) else replay,
        cases_change=cases.change if cases.change.unified_diff else None,
    )
    if test and test.failure:
        proposal.verification = Verification.VERIFICATION_TEST_FAILED
        proposal.test_run_id, proposal.test_failure = test.run_id, test.failure.error
    elif test:
        proposal.verification = Verification.VERIFICATION_TEST_PASSED
        proposal.test_run_id = test.run_id
    else:
        proposal.test_failure = checkpoint.inherited_test_failure
    texts = resources.text(turn.organization, base.yaml), resources.text(turn.organization, checkpoint.draft)
    proposal.MergeFromString(await resources.workers.run(drafts.compare, *texts))
    _fit(proposal)
    return proposal


def _fit(proposal: Proposal) -> None:
    if proposal.ByteSize() <= MAX_BYTES:
        return
    proposal.truncated = True
    # What holds back auto-accept goes first, so that it is kept.
    proposal.diagnostics.sort(key=lambda diagnostic: diagnostic.severity != Severity.SEVERITY_ERROR)
    proposal.repairs.sort(key=lambda repair: not repair.guessed)
    for items in (proposal.diagnostics, proposal.repairs, proposal.risks):
        del items[KEPT_WHEN_TRUNCATED:]
    if proposal.HasField("replay"):
        del proposal.replay.runs[KEPT_WHEN_TRUNCATED:]
    if proposal.ByteSize() > MAX_BYTES:
        proposal.ClearField("changes")
    if proposal.ByteSize() > MAX_BYTES:
        proposal.ClearField("unified_diff")
    if proposal.ByteSize() > MAX_BYTES and proposal.HasField("cases_change"):
        proposal.cases_change.ClearField("unified_diff")


async def offer(tx: Tx, organization: str, chat: Chat, proposal: Proposal, checkpoint: Checkpoint) -> None:
    """Store a new proposal and apply the chat's auto-accept. `proposal` is updated with the outcome."""
    unattended = checkpoint.request.unattended
    if chat.auto_accept or unattended:
        latest = await workflows.latest_version(tx, organization, proposal.workflow_id, lock=True)
        revision = await stored_cases.revision_of(tx, organization, proposal.workflow_id)
        has_stale_cases = proposal.HasField("cases_change") and revision != proposal.cases_change.base_revision
        holds = {
            HoldReason.HOLD_REASON_UNATTENDED: unattended,
            HoldReason.HOLD_REASON_UNSAVED_CHANGES: checkpoint.base.unsaved,
            HoldReason.HOLD_REASON_OLD_ERRORS: any(d.severity == Severity.SEVERITY_ERROR for d in proposal.diagnostics),
            HoldReason.HOLD_REASON_GUESSED_REPAIR: any(repair.guessed for repair in proposal.repairs),
            HoldReason.HOLD_REASON_RISK: bool(proposal.risks),
            HoldReason.HOLD_REASON_STALE_BASE: latest != proposal.base_version or has_stale_cases,
            HoldReason.HOLD_REASON_TEST_FAILED: bool(proposal.test_failure),
            HoldReason.HOLD_REASON_BREAKS_PAST_RUNS: breaks_something(proposal.replay),
            HoldReason.HOLD_REASON_TOO_MANY_VERSIONS: await workflows.cap_reached(tx, organization) is not None,
        }
        proposal.hold_reasons.extend(reason for reason, applies in holds.items() if applies)
    await proposals.add(tx, organization, proposal, checkpoint.request.author)
    if chat.auto_accept and not proposal.hold_reasons:
        origin = Workflow(source=VersionSource.VERSION_SOURCE_AUTO_ACCEPT)
        await _store(
            tx, organization, proposal, proposal.base_version, proposal.workflow_yaml, origin, checkpoint.request.author
        )
        await _store_cases(tx, organization, proposal, proposal.cases_change)


async def accept(
    resources: Resources, caller: Caller, proposal_id: str, auto_accept: bool | None, merge: bool
) -> Workflow:
    merged = await _merge(resources, caller, proposal_id) if merge else None
    merged_cases = await _merge_cases(resources, caller, proposal_id, merged) if merge else None

    async def write(tx: Tx) -> Workflow:
        proposal = await _open_for_decision(tx, caller, proposal_id, ACCEPTED, auto_accept)
        if proposal.state == ACCEPTED:
            return await workflows.get(tx, caller.org, proposal.workflow_id, proposal.accepted_version)
        base_version, yaml = merged or (proposal.base_version, proposal.workflow_yaml)
        note = f"Merged with version {base_version}" if merged else ""
        origin = Workflow(source=VersionSource.VERSION_SOURCE_ACCEPT, note=note)
        workflow = await _store(tx, caller.org, proposal, base_version, yaml, origin, caller.author)
        await _store_cases(tx, caller.org, proposal, merged_cases or proposal.cases_change)
        return workflow

    return await resources.database.write(write)


async def reject(tx: Tx, caller: Caller, proposal_id: str, auto_accept: bool | None) -> None:
    if (await _open_for_decision(tx, caller, proposal_id, REJECTED, auto_accept)).state != REJECTED:
        await proposals.decide(tx, proposal_id, REJECTED, caller.author)


async def _store(
    tx: Tx, organization: str, proposal: Proposal, base_version: int, yaml: str, origin: Workflow, author: Author
) -> Workflow:
    origin.actor, origin.proposal_id = author.actor, proposal.proposal_id
    workflow = await workflows.add_version(tx, organization, proposal.workflow_id, base_version, yaml, origin)
    auto = origin.source == VersionSource.VERSION_SOURCE_AUTO_ACCEPT
    proposal.MergeFrom(await proposals.decide(tx, proposal.proposal_id, ACCEPTED, author, workflow.version, auto))
    return workflow


async def _store_cases(tx: Tx, organization: str, proposal: Proposal, change: CasesChange) -> None:
    if change.yaml:
        await stored_cases.put(tx, organization, proposal.workflow_id, change.base_revision, change.yaml)


async def _open_for_decision(
    tx: Tx, caller: Caller, proposal_id: str, wanted: ProposalState.ValueType, auto_accept: bool | None
) -> Proposal:
    """Lock the chat, and return the proposal if it is pending or was decided the same way before."""
    chat = await chats.get(tx, caller.org, (await proposals.get(tx, caller.org, proposal_id)).chat_id, lock=True)
    proposal = await proposals.get(tx, caller.org, proposal_id)
    if proposal.state == ProposalState.PROPOSAL_STATE_PENDING:
        turn = await turns.get(tx, caller.org, chat.latest_turn_id)
        if turn.is_open and turn.base_proposal_id == proposal_id:
            raise turn_in_progress(turn, "is building on this proposal")
    elif proposal.state != wanted:
        state = proposals.state_name(proposal.state)
        reason = ErrorReason.ERROR_REASON_PROPOSAL_NOT_PENDING
        raise ServiceError(reason, f"Proposal {proposal_id!r} was {state}", proposal_id=proposal_id, state=state)
    await chats.update(tx, proposal.chat_id, auto_accept=auto_accept)
    return proposal


def turn_in_progress(turn: TurnRow, clash: str) -> ServiceError:
    way_on = "answer it with ResumeTurn" if turn.state == "paused" else "wait for it"
    message = f"Turn {turn.id!r} {clash}: {way_on}, or cancel it"
    return ServiceError(ErrorReason.ERROR_REASON_TURN_IN_PROGRESS, message, turn_id=turn.id, state=turn.state)


async def _merge(resources: Resources, caller: Caller, proposal_id: str) -> tuple[int, str] | None:
    """The latest version and the proposal merged into it; None if there is nothing to merge."""

    async def read(tx: Tx) -> tuple[Proposal, Workflow, Workflow]:
        proposal = await proposals.get(tx, caller.org, proposal_id)
        base = await workflows.get(tx, caller.org, proposal.workflow_id, proposal.base_version)
        return proposal, base, await workflows.get(tx, caller.org, proposal.workflow_id)

    proposal, base, latest = await resources.database.read(read)
    if proposal.state != ProposalState.PROPOSAL_STATE_PENDING or latest.version == base.version:
        return None
    if latest.yaml == proposal.base_yaml:  # The editor has only saved what the proposal was made from.
        return latest.version, proposal.workflow_yaml
    texts = resources.text(caller.org, latest.yaml), base.yaml, proposal.workflow_yaml
    merged, problem = await resources.workers.run(drafts.merge_checked, *texts)
    if problem:
        raise workflows.moved_on(latest.workflow_id, base.version, latest.version, problem)
    return latest.version, merged


async def _merge_cases(
    resources: Resources, caller: Caller, proposal_id: str, merged: tuple[int, str] | None
) -> CasesChange | None:
    """The proposal's renames and new cases, on top of the cases as they are now."""
    proposal = await resources.database.read(proposals.get, caller.org, proposal_id)
    if proposal.state != ProposalState.PROPOSAL_STATE_PENDING or not proposal.HasField("cases_change"):
        return None
    cases, change = WorkflowCases(resources, caller.org, proposal.workflow_id), proposal.cases_change
    try:
        return (await cases.fit(None, merged[1] if merged else proposal.workflow_yaml, change.added_yaml)).change
    except CaseError as error:
        clash = caller.org, proposal.workflow_id, change.base_revision, error.message
        raise await resources.database.read(stored_cases.moved_on, *clash) from None
