"""The transactions that send a message, resume or retry a turn, or steer one (send it a message while it runs).

Each checks under the chat's lock that the call is allowed now, and stores what the runner needs. A call that is not
allowed raises, so it stores nothing. None changes its arguments, since the database may run a transaction twice.
"""

from dataclasses import dataclass
from typing import Any

from workflow_copilot.caller import Caller
from workflow_copilot.copilot import attachments, slash_commands
from workflow_copilot.copilot.checkpoint import (
    Checkpoint,
    Conversation,
    HistoryEntry,
    Intervention,
    Request,
    find_checkpoint,
)
from workflow_copilot.copilot.draft import Base, Draft
from workflow_copilot.copilot.endings import TRANSITIONS, lock_turn
from workflow_copilot.copilot.events import read_steps
from workflow_copilot.copilot.incoming import NewMessage
from workflow_copilot.copilot.journal import stamp
from workflow_copilot.copilot.proposals import turn_in_progress
from workflow_copilot.copilot.runner import Start
from workflow_copilot.errors import ServiceError, invalid, too_large
from workflow_copilot.store import Tx, chats, incidents, organizations, proposals, turns, usage, workflows
from workflow_copilot.store.chats import ChatRow
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.text import clip
from workflow_copilot.v1.copilot_pb2 import Chat, ChatMessage, Sender, SteeringState
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.event_pb2 import ChatChange, IncidentChange
from workflow_copilot.v1.proposal_pb2 import Proposal, ProposalState
from workflow_copilot.v1.turn_pb2 import ErrorCode, Turn, TurnEvent, TurnStarted
from workflow_copilot.v1.workflow_pb2 import VersionSource, Workflow
from workflow_copilot.workflow.secrets.masking import new_placeholders

HISTORY_MESSAGES = 10
MAX_WAITING_MESSAGES = 20


class FixNotDue(Exception):
    """An incident no longer needs an automatic turn to fix it: meanwhile it got a fix, or was muted or resolved."""


class FixesSpent(Exception):
    """The organization has reached its daily (UTC) limit of turns that start automatically to fix an incident."""


class AlreadyAnswered(Exception):
    """A call repeats the one that answered a pause. `sequence` is the number of that pause's event."""

    def __init__(self, sequence: int) -> None:
        super().__init__()
        self.sequence = sequence


@dataclass(frozen=True)
class PauseCall:
    """A call that answers a pause, by resuming or stopping its turn."""

    turn_id: str
    expected_sequence: int
    request_id: str
    request_hash: str


async def send(tx: Tx, caller: Caller, new: NewMessage, lease_ms: int) -> tuple[TurnRow, Start | None]:
    """Store a message and create its turn. Returns the turn, and the state from which the runner starts it.

    If the request_id was used before, this stores nothing and returns the earlier turn and None.
    """
    sent = new.sent
    row = await chats.get(tx, caller.org, sent.chat_id, lock=True) if sent.chat_id else None
    # This comes after the lock, so that a repeat that waited for the lock sees the first call's turn.
    if sent.request_id and (repeat := await turns.find_by_request(tx, caller.org, sent.request_id)):
        _require_same_request(sent.request_id, repeat.request_hash, new.request_hash, chat_id=repeat.chat_id)
        return repeat, None
    if row:
        require_same_workflow(row.chat, new.workflow_id)
        _require_latest_turn(row, sent.expected_turn_id)
        if (latest := await turns.get(tx, caller.org, row.latest_turn_id)).is_open:
            raise turn_in_progress(latest, f"is {latest.state} in this chat")
    draft = Draft(base=await _read_base(tx, caller, new, row.chat.workflow_id if row else new.workflow_id))
    await _require_quota(tx, caller, needs_model=not slash_commands.is_command(new.request.message))

    if row:
        conversation = Conversation(notes=row.notes, history=await _history(tx, caller.org, sent.chat_id))
        base_proposal_id = await _inherit_pending(tx, draft, sent.chat_id, sent.base_version)
        auto_accept = sent.auto_accept if sent.HasField("auto_accept") else None
        await chats.update(tx, caller.org, row.chat, caller.author, auto_accept=auto_accept)
    else:
        conversation, base_proposal_id = Conversation(), ""
        row = await chats.create(tx, caller.org, draft.base.workflow_id, caller.actor, new.title, sent.auto_accept)
    chat_id = row.chat.chat_id

    turn = await turns.create(tx, caller.org, chat_id, sent.request_id, new.request_hash, base_proposal_id, lease_ms)
    await chats.log_change(tx, caller.org, row.chat, ChatChange.CHAT_CHANGE_TURN_STARTED, caller.author, turn.id)
    if sent.incident_id:
        await _link_incident(tx, caller, new.request, chat_id)
    attached = await attachments.store(tx, caller.org, chat_id, new.files)
    request = new.request.model_copy(update={"attachments": [file.name for file in attached]})
    message = ChatMessage(
        content=request.message,
        attachments=attached,
        selected_block_labels=request.selected_blocks,
        automatic=request.unattended,
        request_id=sent.request_id,
    )
    await _add_user_message(tx, caller, turn, message)
    checkpoint = Checkpoint(request=request, draft=draft, conversation=conversation)
    await turns.save_checkpoint(tx, turn, checkpoint.encode())
    started = TurnStarted(
        workflow_id=draft.base.workflow_id,
        run_warnings=request.warnings_to_wire(),
        attachment_notes=attachments.encoding_notes(attached),
    )
    events = [TurnEvent(started=started)]
    await turns.add_events(tx, stamp(turn, events, 0))
    await usage.count(tx, caller.org, "turns")
    return turn, Start(checkpoint, caller.organization, events)


def _require_same_request(request_id: str, first_hash: str, request_hash: str, **metadata: Any) -> None:
    if first_hash != request_hash:
        message = f"The request_id {request_id!r} was used for a different request"
        raise ServiceError(ErrorReason.ERROR_REASON_REQUEST_ID_REUSED, message, request_id=request_id, **metadata)


def _require_latest_turn(row: ChatRow, expected_turn_id: str) -> None:
    if expected_turn_id not in ("", row.latest_turn_id):
        raise ServiceError(
            ErrorReason.ERROR_REASON_STALE_TURN,
            "The chat has moved on since you last saw it, so the message was not sent",
            chat_id=row.chat.chat_id,
            expected_turn_id=expected_turn_id,
            latest_turn_id=row.latest_turn_id,
        )


def require_same_workflow(chat: Chat, workflow_id: str) -> None:
    if workflow_id and workflow_id != chat.workflow_id:
        message = f"Chat {chat.chat_id!r} is about workflow {chat.workflow_id!r}, not {workflow_id!r}"
        reason = ErrorReason.ERROR_REASON_CHAT_WORKFLOW_MISMATCH
        raise ServiceError(reason, message, chat_id=chat.chat_id, workflow_id=chat.workflow_id)


async def _read_base(tx: Tx, caller: Caller, new: NewMessage, workflow_id: str) -> Base:
    """Return the text that the user is looking at. With no `workflow_id`, it is first stored as a new workflow."""
    sent = new.sent
    if workflow_id:
        workflow = await workflows.get(tx, caller.org, workflow_id, sent.base_version)
    else:
        origin = Workflow(actor=caller.actor, source=VersionSource.VERSION_SOURCE_WRITE)
        workflow = await workflows.create(tx, caller.org, sent.workflow_yaml, origin, caller.author)
    yaml = sent.workflow_yaml if sent.HasField("workflow_yaml") else workflow.yaml
    return Base(workflow_id=workflow.workflow_id, version=workflow.version, yaml=yaml, unsaved=yaml != workflow.yaml)


async def _require_quota(tx: Tx, caller: Caller, needs_model: bool) -> None:
    """Refuse a turn if the organization has spent the day's tokens, or is running its limit of turns."""
    if needs_model:
        await usage.require_tokens(tx, caller.organization)
    if (limit := caller.organization.quota("max_concurrent_turns")) is not None:
        await organizations.lock(tx, caller.org)
        if await turns.count_running(tx, caller.org) >= limit:
            message = f"This organization is running its limit of {limit:,} turns at once"
            raise ServiceError(ErrorReason.ERROR_REASON_TOO_MANY_TURNS, message, retry_after=2, limit=limit)


async def _inherit_pending(tx: Tx, draft: Draft, chat_id: str, named_version: int) -> str:
    """Start a new draft from the chat's pending proposal, if that was made from the same text as the draft.

    Returns the proposal's id, or "" if the draft keeps its text. `named_version` is the request's base_version.
    """
    pending = await proposals.pending(tx, chat_id)
    if pending is None:
        return ""
    if pending.base_yaml != draft.base.yaml:
        draft.note_outdated(pending)
        return ""
    draft.inherit(pending)
    if draft.base.unsaved and not named_version:
        # The text came from the proposal's version. With the latest as its base, an accept could overwrite newer work.
        draft.base.version = pending.base_version
    return pending.proposal_id


async def _history(tx: Tx, organization: str, chat_id: str) -> list[HistoryEntry]:
    """Return the chat's latest messages, for the prompt of a new turn.

    The messages of a turn that the model declined are left out, or it would decline every later turn too.
    """
    messages = list((await chats.last_messages(tx, chat_id, HISTORY_MESSAGES)).values())
    for turn_id in {message.turn_id for message in messages if message.error.code == ErrorCode.ERROR_CODE_REFUSAL}:
        steps = await read_steps(tx, await turns.get(tx, organization, turn_id))
        steering = {step.steered.message_id for step in steps.events}  # Some may have been sent to an earlier turn.
        messages = [kept for kept in messages if kept.turn_id != turn_id and kept.message_id not in steering]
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
        if message.steering != SteeringState.STEERING_STATE_WAITING  # The agent reads those at its first step.
    ]


async def _link_incident(tx: Tx, caller: Caller, request: Request, chat_id: str) -> None:
    """Make this the chat of the request's incident, unless the incident has one.

    A person's message leaves a queued fix alone, since it may draft nothing. For a turn that was started automatically,
    this raises FixNotDue or FixesSpent if the turn must not run.
    """
    row = await incidents.get(tx, caller.org, request.incident_id, lock=True)
    if request.unattended:
        if not row.fix_due:
            raise FixNotDue
        limit = caller.organization.daily_fix_limit
        if await incidents.count_fix(tx, caller.org) > (organizations.DAILY_FIX_LIMIT if limit is None else limit):
            raise FixesSpent
        row.fix_due = row.may_draft = False
    if request.unattended or not row.incident.chat_id:
        row.incident.chat_id = chat_id
        await incidents.save(tx, row, IncidentChange.INCIDENT_CHANGE_CHAT_STARTED, caller.author)


async def _add_user_message(tx: Tx, caller: Caller, turn: TurnRow, message: ChatMessage) -> None:
    message.sender, message.turn_id, message.actor = Sender.SENDER_USER, turn.id, caller.actor
    await chats.add_message(tx, turn.chat_id, message)


async def steer(tx: Tx, caller: Caller, turn_id: str, text: str, request_id: str, request_hash: str) -> ChatMessage:
    """Store a steering message, which a running or paused turn reads before its next model call, and return it.

    A turn is completed under the same lock, so it either sees the message or has ended before the message is sent.
    """
    row, turn = await lock_turn(tx, caller.org, turn_id)
    if request_id and (repeat := await chats.find_steering(tx, caller.org, request_id)):
        first, first_hash = repeat
        _require_same_request(request_id, first_hash, request_hash)
        return first
    if not turn.is_open:
        problem = f"Turn {turn.id!r} is {turn.state}, so send the message with SendMessage"
        raise ServiceError(ErrorReason.ERROR_REASON_TURN_ENDED, problem, turn_id=turn.id, state=turn.state)
    if (count := len(await chats.waiting_steering(tx, turn.chat_id))) >= MAX_WAITING_MESSAGES:
        raise too_large("turn_id", count + 1, MAX_WAITING_MESSAGES, "unread messages with this one", "The chat")

    message = ChatMessage(content=text, steering=SteeringState.STEERING_STATE_WAITING, request_id=request_id)
    await _add_user_message(tx, caller, turn, message)
    ((position, stored),) = (await chats.last_messages(tx, turn.chat_id, 1)).items()
    await chats.add_steering(tx, caller.org, turn.chat_id, position, request_id, request_hash)
    await chats.log_change(tx, caller.org, row.chat, ChatChange.CHAT_CHANGE_TURN_STEERED, caller.author, turn.id)
    return stored


async def resume(tx: Tx, caller: Caller, call: PauseCall, intervention: Intervention | None, lease_ms: int) -> TurnRow:
    """Set a paused turn running again, with a new budget and with the user's answer, if they gave one."""
    turn_id = call.turn_id
    row, turn = await lock_turn(tx, caller.org, turn_id)
    await claim_pause(tx, turn, call)
    await turns.require_not_newer(tx, turn_id)
    answer = intervention or Intervention()
    await _require_quota(tx, caller, needs_model=not answer.propose)
    # If the checkpoint is unreadable, the runner fails the turn and says why, which frees the chat.
    if checkpoint := await find_checkpoint(tx, turn_id):
        if answer.propose and not checkpoint.draft.can_be_proposed_anyway:
            raise invalid("action", "is USER_ACTION_PROPOSE, which is only for a changed draft whose test run failed")
        if answer.yaml and (masks := new_placeholders(answer.yaml, checkpoint.draft.text)):
            problem = f"holds the mask {clip(masks[0], 80)} in place of a secret; put the secret back, or remove it"
            raise invalid("workflow_yaml", problem, "The corrected draft")
        if answer.guidance:
            await _add_user_message(tx, caller, turn, ChatMessage(content=answer.guidance, request_id=call.request_id))
        checkpoint.budget.renew()
        checkpoint.conversation.intervention = intervention
        await _save_for_caller(tx, caller, turn, checkpoint)
    return await _run_again(tx, caller, row.chat, turn_id, turn.base_proposal_id, lease_ms)


async def claim_pause(tx: Tx, turn: TurnRow, call: PauseCall) -> None:
    """Make `call` the one that answers the locked turn's pause.

    Raises AlreadyAnswered for a repeated call, and ServiceError unless the turn is at the pause that the call expects.
    """
    if call.request_id and (repeat := await turns.find_pause_answer(tx, turn.organization, call.request_id)):
        sequence, first_hash = repeat
        _require_same_request(call.request_id, first_hash, call.request_hash)
        raise AlreadyAnswered(sequence)
    _require_stopped_at(turn, call.expected_sequence)
    if (turn.state, "resume") not in TRANSITIONS:
        message = f"Turn {turn.id!r} is {turn.state}, not paused"
        raise ServiceError(ErrorReason.ERROR_REASON_TURN_NOT_PAUSED, message, turn_id=turn.id, state=turn.state)
    if call.request_id:
        await turns.add_pause_answer(tx, turn, call.request_id, call.request_hash)


def _require_stopped_at(turn: TurnRow, expected_sequence: int) -> None:
    """Raise STALE_SEQUENCE unless the turn is paused or ended at the event numbered `expected_sequence`, or that is 0.

    This keeps a late answer to one pause or error from being applied to the next.
    """
    if expected_sequence and (turn.state == "running" or turn.rest_sequence != expected_sequence):
        message = "The turn was answered or cancelled elsewhere first, so this answer was not used"
        reason = ErrorReason.ERROR_REASON_STALE_SEQUENCE
        raise ServiceError(reason, message, turn_id=turn.id, expected_sequence=expected_sequence)


async def retry(tx: Tx, caller: Caller, turn_id: str, expected_sequence: int, lease_ms: int) -> TurnRow:
    """Set a failed turn running again from its last checkpoint."""
    chat, turn = await lock_turn(tx, caller.org, turn_id)
    _require_stopped_at(turn, expected_sequence)
    await turns.require_not_newer(tx, turn_id)
    obstacle = _why_not_retryable(chat, turn)
    if obstacle or not (checkpoint := await find_checkpoint(tx, turn_id)):
        obstacle = obstacle or "its saved state cannot be read, so send the message again"
        message = f"Turn {turn.id!r} cannot be retried: {obstacle}"
        raise ServiceError(ErrorReason.ERROR_REASON_TURN_NOT_RETRYABLE, message, turn_id=turn.id, state=turn.state)
    await _require_quota(tx, caller, needs_model=True)

    # Delete the error and the partial reply from the chat. The turn adds its reply again when it ends.
    for position, kept in (await chats.last_messages(tx, turn.chat_id, 2)).items():
        if kept.turn_id == turn_id and (kept.HasField("error") or kept.sender == Sender.SENDER_ASSISTANT):
            await chats.delete_message(tx, turn.chat_id, position)
    checkpoint.budget.spent.seconds = 0
    if base_proposal_id := turn.base_proposal_id:
        inherited = await proposals.get(tx, caller.org, base_proposal_id)
        if inherited.state != ProposalState.PROPOSAL_STATE_PENDING:
            await _rebase_after_decision(tx, caller.org, checkpoint, inherited)
            base_proposal_id = ""
    await _save_for_caller(tx, caller, turn, checkpoint)
    return await _run_again(tx, caller, chat.chat, turn_id, base_proposal_id, lease_ms)


async def _run_again(tx: Tx, caller: Caller, chat: Chat, turn_id: str, base_proposal_id: str, lease_ms: int) -> TurnRow:
    await chats.log_change(tx, caller.org, chat, ChatChange.CHAT_CHANGE_TURN_RESUMED, caller.author, turn_id)
    return await turns.set_running(tx, turn_id, base_proposal_id, lease_ms)


def _why_not_retryable(chat: ChatRow, turn: TurnRow) -> str | None:
    if (turn.state, "retry") not in TRANSITIONS:
        return f"it is {turn.state}"
    if not Turn.FromString(turn.outcome or b"").error.retryable:
        return "its error is not retryable"
    if chat.latest_turn_id != turn.id:
        return "the chat has a later turn"
    return "it has expired, so send the message again" if turn.events_expired else None


async def _rebase_after_decision(tx: Tx, organization: str, checkpoint: Checkpoint, decided: Proposal) -> None:
    """Update a failed turn's checkpoint for a retry, after the proposal that it built on was accepted or rejected."""
    base = checkpoint.draft.base
    if decided.state == ProposalState.PROPOSAL_STATE_ACCEPTED:
        stored = await workflows.get(tx, organization, decided.workflow_id, decided.accepted_version)
        base = Base(workflow_id=stored.workflow_id, version=stored.version, yaml=stored.yaml, unsaved=False)
    if base.yaml != checkpoint.draft.starting_text:  # The turn's edits were made to a text that the user does not have.
        checkpoint.conversation.restart_after_decision(proposals.state_name(decided.state))
    checkpoint.draft = checkpoint.draft.rebased(base)


async def _save_for_caller(tx: Tx, caller: Caller, turn: TurnRow, checkpoint: Checkpoint) -> None:
    """Save the checkpoint of a retried or resumed turn, and move the turn to the caller's API key.

    If the turn's earlier key is no longer valid, the turn also loses its permission to run tests and open live pages.
    """
    request = checkpoint.request
    if request.key_id != caller.key_id:
        if request.key_id and not await organizations.valid_keys_among(tx, [request.key_id]):
            request.allow_test_run = request.allow_live_pages = False
        request.key_id, request.actor = caller.key_id, caller.actor
    await turns.save_checkpoint(tx, turn, checkpoint.encode())
