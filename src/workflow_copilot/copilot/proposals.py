"""Making, accepting and rejecting proposals. Nothing else in a chat changes a stored workflow."""

from workflow_copilot.caller import Caller
from workflow_copilot.copilot import drafts
from workflow_copilot.copilot.checkpoint import Checkpoint
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, chats, proposals, turns, workflows
from workflow_copilot.store.database import new_id, now_micros, timestamp
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.v1.copilot_pb2 import Chat
from workflow_copilot.v1.diagnostic_pb2 import Repair, Severity
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.proposal_pb2 import HoldReason, Proposal, ProposalState, Verification
from workflow_copilot.v1.workflow_pb2 import VersionSource, Workflow

MAX_BYTES = 2_600_000
"""Leaves room, in a client's default 4 MiB, for a paused turn's draft and some messages beside it."""
KEPT_WHEN_TRUNCATED = 50
ACCEPTED, REJECTED = ProposalState.PROPOSAL_STATE_ACCEPTED, ProposalState.PROPOSAL_STATE_REJECTED


async def build(resources: Resources, turn: TurnRow, checkpoint: Checkpoint) -> Proposal:
    base, test = checkpoint.base, checkpoint.test_of_draft()
    passed = test if test and not test.failure else None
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
        verification=Verification.VERIFICATION_TEST_PASSED if passed else Verification.VERIFICATION_CHECKED,
        test_run_id=passed.run_id if passed else "",
    )
    limits = resources.settings.limits
    proposal.MergeFromString(await resources.workers.run(drafts.compare, base.yaml, checkpoint.draft, limits))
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
    if proposal.ByteSize() > MAX_BYTES:
        proposal.ClearField("changes")
    if proposal.ByteSize() > MAX_BYTES:
        proposal.ClearField("unified_diff")


async def offer(tx: Tx, organization: str, chat: Chat, proposal: Proposal, checkpoint: Checkpoint) -> None:
    """Store a new proposal and apply the chat's auto-accept. `proposal` is updated with the outcome."""
    if chat.auto_accept:
        latest = await workflows.latest_version(tx, organization, proposal.workflow_id, lock=True)
        holds = {
            HoldReason.HOLD_REASON_UNSAVED_CHANGES: checkpoint.base.unsaved,
            HoldReason.HOLD_REASON_OLD_ERRORS: any(d.severity == Severity.SEVERITY_ERROR for d in proposal.diagnostics),
            HoldReason.HOLD_REASON_GUESSED_REPAIR: any(repair.guessed for repair in proposal.repairs),
            HoldReason.HOLD_REASON_RISK: bool(proposal.risks),
            HoldReason.HOLD_REASON_STALE_BASE: latest != proposal.base_version,
        }
        proposal.hold_reasons.extend(reason for reason, applies in holds.items() if applies)
    await proposals.add(tx, organization, proposal)
    if chat.auto_accept and not proposal.hold_reasons:
        origin = Workflow(actor=checkpoint.request.actor, source=VersionSource.VERSION_SOURCE_AUTO_ACCEPT)
        await _store(tx, organization, proposal, proposal.base_version, proposal.workflow_yaml, origin)


async def accept(
    resources: Resources, caller: Caller, proposal_id: str, auto_accept: bool | None, merge: bool
) -> Workflow:
    merged = await _merge(resources, caller, proposal_id) if merge else None

    async def write(tx: Tx) -> Workflow:
        proposal = await _open_for_decision(tx, caller, proposal_id, ACCEPTED, auto_accept)
        if proposal.state == ACCEPTED:
            return await workflows.get(tx, caller.org, proposal.workflow_id, proposal.accepted_version)
        base_version, yaml = merged or (proposal.base_version, proposal.workflow_yaml)
        note = f"Merged with version {base_version}" if merged else ""
        origin = Workflow(actor=caller.actor, source=VersionSource.VERSION_SOURCE_ACCEPT, note=note)
        return await _store(tx, caller.org, proposal, base_version, yaml, origin)

    return await resources.database.write(write)


async def reject(tx: Tx, caller: Caller, proposal_id: str, auto_accept: bool | None) -> None:
    if (await _open_for_decision(tx, caller, proposal_id, REJECTED, auto_accept)).state != REJECTED:
        await proposals.decide(tx, proposal_id, REJECTED, caller.actor)


async def _store(
    tx: Tx, organization: str, proposal: Proposal, base_version: int, yaml: str, origin: Workflow
) -> Workflow:
    origin.proposal_id = proposal.proposal_id
    workflow = await workflows.add_version(tx, organization, proposal.workflow_id, base_version, yaml, origin)
    proposal.MergeFrom(await proposals.decide(tx, proposal.proposal_id, ACCEPTED, origin.actor, workflow.version))
    return workflow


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
    texts = base.yaml, proposal.workflow_yaml, latest.yaml
    merged, problem = await resources.workers.run(drafts.merge_checked, *texts, resources.settings.limits)
    if problem:
        raise workflows.moved_on(latest.workflow_id, base.version, latest.version, problem)
    return latest.version, merged
