"""The transactions that set a turn running: send, retry and resume. A refusal stores nothing.

The transaction that sends a message into an open turn. `agent.steering` takes it in.
"""

from collections.abc import Sequence

from workflow_copilot.caller import Caller
from workflow_copilot.copilot import attachments, incident_chats, slash_commands, states
from workflow_copilot.copilot.checkpoint import (
    Base,
    Budget,
    Checkpoint,
    HistoryEntry,
    Intervention,
    Request,
    StoredRepair,
    UnreadableCheckpoint,
)
from workflow_copilot.copilot.events import read_steps
from workflow_copilot.copilot.journal import stamp
from workflow_copilot.copilot.proposals import UNATTENDED, turn_in_progress
from workflow_copilot.copilot.runner import Start
from workflow_copilot.errors import ServiceError, invalid, too_large
from workflow_copilot.store import Tx, chats, organizations, proposals, turns, usage, workflows
from workflow_copilot.store.chats import ChatRow
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.text import clip, one_line
from workflow_copilot.v1.copilot_pb2 import (
    Chat,
    ChatMessage,
    Sender,
    SendMessageRequest,
    SteeringState,
    SteerTurnRequest,
)
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.proposal_pb2 import Proposal, ProposalState
from workflow_copilot.v1.turn_pb2 import ErrorCode, Turn, TurnEvent, TurnStarted
from workflow_copilot.v1.workflow_pb2 import VersionSource, Workflow
from workflow_copilot.workflow.secrets.masking import new_placeholders

HISTORY_MESSAGES = 10
TITLE_CHARS = 80


async def find_repeat(tx: Tx, organization: str, request_id: str, request_hash: str) -> TurnRow | None:
    turn = await turns.find_by_request(tx, organization, request_id) if request_id else None
    if turn and turn.request_hash != request_hash:
        raise request_id_reused(request_id)
    return turn


def request_id_reused(request_id: str) -> ServiceError:
    message = f"The request_id {request_id!r} was used for a different request"
    return ServiceError(ErrorReason.ERROR_REASON_REQUEST_ID_REUSED, message, request_id=request_id)


async def send(
    tx: Tx,
    caller: Caller,
    sent: SendMessageRequest,
    request: Request,
    files: Sequence[attachments.File],
    request_hash: str,
    lease_ms: int,
) -> tuple[TurnRow, Start | None]:
    """Store the message and its turn. For a repeated request_id, return the first turn and no Start."""
    row = await chats.get(tx, caller.org, sent.chat_id, lock=True) if sent.chat_id else None
    # After the lock, so that a repeat that waited for it sees the first call's turn.
    if repeat := await find_repeat(tx, caller.org, sent.request_id, request_hash):
        return repeat, None
    if row:
        await _require_free(tx, caller, row, sent.workflow_id)
    workflow = await _workflow_of(tx, caller, row.chat.workflow_id if row else sent.workflow_id, sent)
    await _require_allowance(tx, caller, needs_model=not slash_commands.is_command(request.message))

    yaml = sent.workflow_yaml if sent.HasField("workflow_yaml") else workflow.yaml
    base = Base(workflow_id=workflow.workflow_id, version=workflow.version, yaml=yaml, unsaved=yaml != workflow.yaml)
    checkpoint = Checkpoint(request=request, base=base)
    inherited = await _recall(tx, caller.org, row, checkpoint, sent.base_version) if row else ""
    row = row or await chats.create(
        tx, caller.org, base.workflow_id, caller.actor, one_line(request.message, TITLE_CHARS)
    )
    chat_id = row.chat.chat_id
    await chats.update(tx, chat_id, auto_accept=sent.auto_accept if sent.HasField("auto_accept") else None)

    turn = await turns.create(tx, caller.org, chat_id, sent.request_id, request_hash, inherited, lease_ms)
    if request.incident_id:
        await incident_chats.attach(tx, caller, request, chat_id)
    attached = await attachments.store(tx, caller.org, chat_id, files)
    checkpoint.request.attachments = [file.name for file in attached]
    message = ChatMessage(content=request.message, attachments=attached, selected_block_labels=request.selected_blocks)
    await _add_user_message(tx, caller, turn, message)
    await turns.save_checkpoint(tx, turn, checkpoint.encode())
    started = TurnEvent(started=TurnStarted(workflow_id=base.workflow_id, run_warnings=request.warnings_on_the_wire()))
    await turns.add_events(tx, stamp(turn, [started], 0))
    await usage.count(tx, caller.org, "turns")
    return turn, Start(checkpoint, caller.organization, last_sequence=1, started=started)


async def _require_free(tx: Tx, caller: Caller, row: ChatRow, workflow_id: str) -> None:
    require_same_workflow(row.chat, workflow_id)
    latest = await turns.get(tx, caller.org, row.latest_turn_id)
    if latest.is_open:
        raise turn_in_progress(latest, f"is {latest.state} in this chat")


def require_same_workflow(chat: Chat, workflow_id: str) -> None:
    if workflow_id and workflow_id != chat.workflow_id:
        message = f"Chat {chat.chat_id!r} is about workflow {chat.workflow_id!r}, not {workflow_id!r}"
        reason = ErrorReason.ERROR_REASON_CHAT_WORKFLOW_MISMATCH
        raise ServiceError(reason, message, chat_id=chat.chat_id, workflow_id=chat.workflow_id)


async def _workflow_of(tx: Tx, caller: Caller, workflow_id: str, sent: SendMessageRequest) -> Workflow:
    if workflow_id:
        return await workflows.get(tx, caller.org, workflow_id, sent.base_version)
    origin = Workflow(actor=caller.actor, source=VersionSource.VERSION_SOURCE_WRITE)
    return await workflows.create(tx, caller.org, sent.workflow_yaml, origin)


async def _require_allowance(tx: Tx, caller: Caller, needs_model: bool) -> None:
    if needs_model:
        await usage.require_tokens(tx, caller.organization)
    if (limit := caller.organization.quota("max_concurrent_turns")) is not None:
        await organizations.lock(tx, caller.org)
        if await turns.count_running(tx, caller.org) >= limit:
            message = f"This organization is running its limit of {limit:,} turns at once"
            raise ServiceError(ErrorReason.ERROR_REASON_TOO_MANY_TURNS, message, retry_after=2, limit=limit)


async def _recall(tx: Tx, organization: str, row: ChatRow, checkpoint: Checkpoint, named_version: int) -> str:
    """Give a new turn what its chat knows. Returns the id of the proposal that it builds on, if any."""
    checkpoint.notes = row.notes
    checkpoint.history = await _history(tx, organization, row.chat.chat_id)
    pending, base = await proposals.pending(tx, row.chat.chat_id), checkpoint.base
    if pending is None or pending.base_yaml != base.yaml:
        return ""
    checkpoint.inherited_yaml, checkpoint.inherited_test_failure = pending.workflow_yaml, pending.test_failure
    checkpoint.inherited_cases = pending.cases_change.added_yaml
    checkpoint.inherited_incident_id = pending.incident_id
    checkpoint.inherits_drafted_fix = UNATTENDED in pending.hold_reasons
    checkpoint.repairs = [StoredRepair.model_validate(repair, from_attributes=True) for repair in pending.repairs]
    for repair in checkpoint.repairs:
        repair.inherited = True
    if base.unsaved and not named_version:
        # This text is known to come from that version. Calling it the latest could bury newer work.
        base.version = pending.base_version
    return pending.proposal_id


async def _without_refused(tx: Tx, organization: str, messages: list[ChatMessage]) -> list[ChatMessage]:
    """Leave out the messages of each turn that the model refused, since it would refuse every turn that shows them."""
    for turn_id in {message.turn_id for message in messages if message.error.code == ErrorCode.ERROR_CODE_REFUSAL}:
        steps = await read_steps(tx, await turns.get(tx, organization, turn_id))
        taken_in = {step.steered.message_id for step in steps.events}  # Some may have been sent to an earlier turn.
        messages = [kept for kept in messages if kept.turn_id != turn_id and kept.message_id not in taken_in]
    return messages


async def _history(tx: Tx, organization: str, chat_id: str) -> list[HistoryEntry]:
    latest = await chats.last_messages(tx, chat_id, HISTORY_MESSAGES)
    messages = await _without_refused(tx, organization, list(latest.values()))
    decided = await proposals.states(tx, [message.proposal_id for message in messages if message.proposal_id])
    return [
        HistoryEntry(
            sender=Sender.Name(message.sender).removeprefix("SENDER_").lower(),
            text=message.content,
            options=list(message.options),
            proposal=decided.get(message.proposal_id, ""),
            attachments=[file.name for file in message.attachments],
            selected=list(message.selected_block_labels),
        )
        for message in messages
        if message.steering != SteeringState.STEERING_STATE_WAITING  # The turn takes those in itself.
    ]


async def _add_user_message(tx: Tx, caller: Caller, turn: TurnRow, message: ChatMessage) -> None:
    message.sender, message.turn_id, message.actor = Sender.SENDER_USER, turn.id, caller.actor
    await chats.add_message(tx, turn.chat_id, message)


async def lock_turn(tx: Tx, organization: str, turn_id: str) -> tuple[ChatRow, TurnRow]:
    chat = await chats.get(tx, organization, (await turns.get(tx, organization, turn_id)).chat_id, lock=True)
    return chat, await turns.get(tx, organization, turn_id, lock=True)


def _require_current(turn: TurnRow, expected_sequence: int) -> None:
    if expected_sequence and (turn.state == "running" or turn.rest_sequence != expected_sequence):
        message = f"Turn {turn.id!r} is not waiting at event {expected_sequence}: it was answered or cancelled already"
        reason = ErrorReason.ERROR_REASON_STALE_SEQUENCE
        raise ServiceError(reason, message, turn_id=turn.id, expected_sequence=expected_sequence)


def require_paused(turn: TurnRow, expected_sequence: int) -> None:
    _require_current(turn, expected_sequence)
    if not states.allows(turn.state, "resume"):
        message = f"Turn {turn.id!r} is {turn.state}, not paused"
        raise ServiceError(ErrorReason.ERROR_REASON_TURN_NOT_PAUSED, message, turn_id=turn.id, state=turn.state)


async def resume(
    tx: Tx, caller: Caller, turn_id: str, expected_sequence: int, intervention: Intervention | None, lease_ms: int
) -> TurnRow:
    _, turn = await lock_turn(tx, caller.org, turn_id)
    require_paused(turn, expected_sequence)
    await turns.require_not_newer(tx, turn_id)
    propose = bool(intervention and intervention.propose)
    await _require_allowance(tx, caller, needs_model=not propose)
    try:
        checkpoint = Checkpoint.decode(await turns.load_checkpoint(tx, turn_id))
    except UnreadableCheckpoint:  # The runner ends the turn and says why, which frees the chat.
        return await turns.set_running(tx, turn_id, turn.base_proposal_id, lease_ms)
    if propose and not checkpoint.can_propose_anyway():
        raise invalid("action", "is USER_ACTION_PROPOSE, which is only for a changed draft whose test run failed")
    if intervention and intervention.yaml and (masks := new_placeholders(intervention.yaml, checkpoint.draft)):
        problem = f"holds the mask {clip(masks[0], 80)} in place of a secret; start from the pause's draft_yaml"
        raise invalid("workflow_yaml", problem)
    checkpoint.budget, checkpoint.intervention = Budget(), intervention
    if intervention and intervention.guidance:
        await _add_user_message(tx, caller, turn, ChatMessage(content=intervention.guidance))
    await turns.save_checkpoint(tx, turn, checkpoint.encode())
    return await turns.set_running(tx, turn_id, turn.base_proposal_id, lease_ms)


async def retry(tx: Tx, caller: Caller, turn_id: str, expected_sequence: int, lease_ms: int) -> TurnRow:
    chat, turn = await lock_turn(tx, caller.org, turn_id)
    _require_current(turn, expected_sequence)
    await turns.require_not_newer(tx, turn_id)
    if obstacle := _obstacle_to_retry(chat, turn):
        raise _not_retryable(turn, obstacle)
    try:
        checkpoint = Checkpoint.decode(await turns.load_checkpoint(tx, turn_id))
    except UnreadableCheckpoint:
        raise _not_retryable(turn, "its saved state cannot be read, so send the message again") from None
    await _require_allowance(tx, caller, needs_model=True)

    # The error goes, and the text that was kept with it: the turn will say that again when it ends.
    for position, kept in (await chats.last_messages(tx, turn.chat_id, 2)).items():
        if kept.turn_id == turn_id and (kept.HasField("error") or kept.sender == Sender.SENDER_ASSISTANT):
            await chats.delete_message(tx, turn.chat_id, position)
    checkpoint.budget.seconds = 0
    base_proposal = turn.base_proposal_id and await proposals.get(tx, caller.org, turn.base_proposal_id)
    was_decided = base_proposal and base_proposal.state != ProposalState.PROPOSAL_STATE_PENDING
    if base_proposal and was_decided:
        await _rebase(tx, caller.org, checkpoint, base_proposal)
    await turns.save_checkpoint(tx, turn, checkpoint.encode())
    return await turns.set_running(tx, turn_id, "" if was_decided else turn.base_proposal_id, lease_ms)


def _not_retryable(turn: TurnRow, obstacle: str) -> ServiceError:
    message = f"Turn {turn.id!r} cannot be retried: {obstacle}"
    return ServiceError(ErrorReason.ERROR_REASON_TURN_NOT_RETRYABLE, message, turn_id=turn.id, state=turn.state)


def _obstacle_to_retry(chat: ChatRow, turn: TurnRow) -> str | None:
    if not states.allows(turn.state, "retry"):
        return f"it is {turn.state}"
    if not Turn.FromString(turn.outcome or b"").error.retryable:
        return "its error is not retryable"
    if chat.latest_turn_id != turn.id:
        return "the chat has a later turn"
    return "it has expired, so send the message again" if turn.events_expired else None


async def _rebase(tx: Tx, organization: str, checkpoint: Checkpoint, decided: Proposal) -> None:
    """While a turn lay failed, the user accepted or rejected the proposal that it builds on."""
    started_from = checkpoint.starting_draft
    if decided.state == ProposalState.PROPOSAL_STATE_ACCEPTED:
        stored = await workflows.get(tx, organization, decided.workflow_id, decided.accepted_version)
        checkpoint.base = Base(workflow_id=stored.workflow_id, version=stored.version, yaml=stored.yaml, unsaved=False)
    checkpoint.inherited_yaml, checkpoint.inherited_test_failure, checkpoint.inherited_cases = None, "", ""
    checkpoint.inherited_incident_id, checkpoint.inherits_drafted_fix = "", False
    checkpoint.repairs = [repair for repair in checkpoint.repairs if not repair.inherited]
    if checkpoint.base.yaml == started_from:
        return
    # The turn's edits were made to a text that the user does not have, so it starts over.
    checkpoint.edited_yaml, checkpoint.repairs, checkpoint.said = None, [], []
    checkpoint.offered_cases = None
    checkpoint.restart_conversation()
    for entry in checkpoint.history:
        if entry.proposal == "pending":
            entry.proposal = proposals.state_name(decided.state)


MAX_WAITING = 20


async def steer(tx: Tx, caller: Caller, sent: SteerTurnRequest, request_hash: str) -> ChatMessage:
    """A turn is completed under the same lock, so it either sees the message or has ended before it."""
    _, turn = await lock_turn(tx, caller.org, sent.turn_id)
    if sent.request_id and (repeat := await chats.find_steering(tx, caller.org, sent.request_id)):
        first, first_hash = repeat
        if first_hash != request_hash:
            raise request_id_reused(sent.request_id)
        return first
    if not turn.is_open:
        problem = f"Turn {turn.id!r} is {turn.state}, so send the message with SendMessage"
        raise ServiceError(ErrorReason.ERROR_REASON_TURN_ENDED, problem, turn_id=turn.id, state=turn.state)
    if (count := len(await chats.waiting_steering(tx, turn.chat_id))) >= MAX_WAITING:
        raise too_large("turn_id", count + 1, MAX_WAITING, "waiting messages with this one")

    message = ChatMessage(
        sender=Sender.SENDER_USER,
        content=sent.message,
        turn_id=turn.id,
        actor=caller.actor,
        steering=SteeringState.STEERING_STATE_WAITING,
    )
    await chats.add_message(tx, turn.chat_id, message)
    ((position, stored),) = (await chats.last_messages(tx, turn.chat_id, 1)).items()
    await chats.add_steering(tx, caller.org, turn.chat_id, position, sent.request_id, request_hash)
    return stored
