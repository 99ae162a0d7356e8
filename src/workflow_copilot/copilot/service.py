"""What clients can do with turns and chats. The servicer checks a request's fields, and then calls this module."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any

from workflow_copilot import telemetry
from workflow_copilot.caller import Caller
from workflow_copilot.copilot import admission, draft_jobs, incoming, known_secrets, proposals, slash_commands
from workflow_copilot.copilot.checkpoint import Intervention, find_checkpoint
from workflow_copilot.copilot.events import TurnSubscriptions, read_steps, shown_text
from workflow_copilot.copilot.runner import Runner
from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.revocation import RevocationWatch
from workflow_copilot.store import Tx, chats, deletion, turns, workflows
from workflow_copilot.store import proposals as stored_proposals
from workflow_copilot.store.database import T, timestamp
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.store.turns import TurnRow, state_to_wire
from workflow_copilot.v1.copilot_pb2 import (
    AcceptProposalResponse,
    Chat,
    ChatMessage,
    GetChatHistoryResponse,
    GetTurnResponse,
    ResumeTurnRequest,
    SendMessageRequest,
    SteerTurnRequest,
)
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.v1.turn_pb2 import TextDelta, Turn, TurnEvent, TurnState, UserAction
from workflow_copilot.workflow.secrets.redact import redact_message

MAX_HISTORY_BYTES = 4_000_000
"""The largest page of a chat's history, which is just under a client's default limit of 4 MiB."""


class Turns:
    """Starts, watches, resumes, retries and cancels turns, and passes them messages while they run."""

    def __init__(self, resources: Resources, revocations: RevocationWatch) -> None:
        self._resources = resources
        self._database = resources.database
        self._subscriptions = TurnSubscriptions(resources.database)
        self.runner = Runner(resources, self._subscriptions, revocations)

    async def get(self, caller: Caller, turn_id: str, with_steps: bool = False) -> GetTurnResponse:
        async def read(tx: Tx) -> GetTurnResponse:
            row = await turns.get(tx, caller.org, turn_id)
            return GetTurnResponse(
                turn=await _snapshot(tx, row), steps=await read_steps(tx, row) if with_steps else None
            )

        return await self._database.read(read)

    def watch(self, caller: Caller, turn_id: str, after: int) -> AsyncIterator[TurnEvent]:
        return self._subscriptions.follow(caller.org, turn_id, after)

    async def send(
        self, caller: Caller, sent: SendMessageRequest, test_parameters: Json | None
    ) -> AsyncIterator[TurnEvent]:
        """Start a turn, and return the stream of its events."""
        turn, events = await self._start(caller, sent, test_parameters, unattended=False)
        return self._subscriptions.follow(caller.org, turn.id, 0, rest_of_log=events)

    async def start_fix(self, caller: Caller, incident_id: str, message: str, chat_id: str) -> None:
        """Start an automatic turn that drafts a fix, in the incident's chat if any. Raises FixNotDue or FixesSpent."""
        sent = SendMessageRequest(message=message, incident_id=incident_id, chat_id=chat_id)
        await self._start(caller, sent, None, unattended=True)

    async def _start(
        self, caller: Caller, sent: SendMessageRequest, test_parameters: Json | None, unattended: bool
    ) -> tuple[TurnRow, list[TurnEvent] | None]:
        """Store a message and launch its turn. Returns the turn and its events, which are None for a repeated call."""
        resources, needs_model = self._resources, not slash_commands.is_command(sent.message)
        if needs_model and resources.model is None:
            message = (
                "There are no model credentials. Start the copilot with ANTHROPIC_API_KEY set, or with "
                "WORKFLOW_COPILOT_PROVIDER=bedrock or vertex. /check, /fix, /undo and /help work without them."
            )
            raise ServiceError(ErrorReason.ERROR_REASON_MODEL_NOT_CONFIGURED, message, setting="ANTHROPIC_API_KEY")
        new = await incoming.prepare(resources, caller, sent, test_parameters, unattended)

        async def admit_and_launch() -> tuple[TurnRow, list[TurnEvent] | None]:
            with self.runner.slot(), contextlib.ExitStack() as unless_launched:
                early_check = None
                if needs_model and sent.workflow_yaml and not sent.chat_id:  # A later turn may start from a proposal.
                    text = resources.text(caller.org, sent.workflow_yaml)
                    early_check = _detached(resources.workers.run(draft_jobs.check, text))
                    unless_launched.callback(early_check.cancel)
                turn, start = await self._database.write(admission.send, caller, new, self.runner.lease_ms)
                if start:
                    self.runner.launch(turn, start, early_check)
                    unless_launched.pop_all()
                return turn, start.events if start else None

        turn, events = await _shielded(admit_and_launch())
        telemetry.bind_log_ids(turn_id=turn.id)
        return turn, events

    async def steer(self, caller: Caller, sent: SteerTurnRequest) -> ChatMessage:
        """Send a message into a turn that is running or paused."""
        request_hash = incoming.hash_of(sent, await self._resources.workers.run(redact_message, sent.message))
        text = await self._redacted(sent.message, caller, sent.turn_id)
        return await self._database.write(admission.steer, caller, sent.turn_id, text, sent.request_id, request_hash)

    async def retry(self, caller: Caller, turn_id: str, expected_sequence: int) -> TurnRow:
        return await self._relaunch(admission.retry, caller, turn_id, expected_sequence)

    async def resume(self, caller: Caller, sent: ResumeTurnRequest) -> AsyncIterator[TurnEvent]:
        """Answer a pause with the user's action, and return the stream of the events after that pause."""
        request_hash = ""
        if sent.request_id:
            message = sent.message and await self._resources.workers.run(redact_message, sent.message)
            request_hash = incoming.hash_of(sent, message)
        call = admission.PauseCall(sent.turn_id, sent.expected_sequence, sent.request_id, request_hash)
        try:
            if sent.action == UserAction.USER_ACTION_STOP:
                turn = await self.runner.cancel(
                    caller.org, sent.turn_id, caller.author, partial(admission.claim_pause, call=call)
                )
            else:
                turn = await self._relaunch(admission.resume, caller, call, await self._intervention(caller, sent))
        except admission.AlreadyAnswered as repeat:
            return self.watch(caller, sent.turn_id, repeat.sequence)
        return self.watch(caller, sent.turn_id, turn.rest_sequence)

    async def _intervention(self, caller: Caller, sent: ResumeTurnRequest) -> Intervention | None:
        """Return what a paused turn is told as it goes on: guidance, a corrected draft, or to propose its draft."""
        if sent.action == UserAction.USER_ACTION_PROPOSE:
            return Intervention(propose=True)
        if sent.action != UserAction.USER_ACTION_INTERVENE:
            return None
        if guidance := sent.message.strip():
            guidance = await self._redacted(guidance, caller, sent.turn_id, sent.workflow_yaml)
        return Intervention(guidance=guidance, yaml=sent.workflow_yaml if sent.HasField("workflow_yaml") else None)

    async def cancel(self, caller: Caller, turn_id: str) -> TurnState.ValueType:
        """Cancel a turn unless it has ended, and return the state that it is then in."""
        before = await self.runner.cancel(caller.org, turn_id, caller.author, None)
        return state_to_wire("cancelled" if before.is_open else before.state)

    async def _relaunch(self, admit: Callable[..., Awaitable[TurnRow]], *arguments: object) -> TurnRow:
        """Resume or retry a turn: run `admit`, a transaction of `admission`, and then launch the turn."""

        async def admit_and_launch() -> TurnRow:
            with self.runner.slot():
                turn = await self._database.write(admit, *arguments, self.runner.lease_ms)
                self.runner.launch(turn)
                return turn

        turn = await _shielded(admit_and_launch())
        telemetry.bind_log_ids(turn_id=turn.id)
        return turn

    async def _redacted(self, message: str, caller: Caller, turn_id: str, *more_texts: str) -> str:
        known = await known_secrets.of_turn(self._resources, caller.org, turn_id, *more_texts)
        return await self._resources.workers.run(redact_message, message, known)


def _detached(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task that may never be awaited. If it fails, asyncio does not log an unretrieved exception."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


async def _shielded(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` to its end even if the client leaves, so that no turn is stored and then left without a runner."""
    return await asyncio.shield(_detached(work))


async def _snapshot(tx: Tx, row: TurnRow) -> Turn:
    """Return a turn's current state, with all that a client needs to display it without reading its events."""
    snapshot = Turn(
        turn_id=row.id,
        chat_id=row.chat_id,
        state=state_to_wire(row.state),
        last_sequence=row.rest_sequence,
        create_time=timestamp(row.create_time),
    )
    snapshot.MergeFromString(row.outcome or b"")
    if row.state not in ("paused", "completed"):
        if not row.events_expired and (checkpoint := await find_checkpoint(tx, row.id)):
            draft = checkpoint.draft
            snapshot.draft_yaml = draft.text if row.state == "running" else draft.edited_yaml or ""
        elif row.state == "failed":
            snapshot.error.retryable = False
    if row.is_open:
        events = await turns.events_after(tx, row.id, 0)
        snapshot.last_sequence = events[-1].sequence
        snapshot.text.extend(TextDelta(segment=segment, text=text) for segment, text in shown_text(events).items())
        if row.state == "paused":
            snapshot.user_action_required.CopyFrom(events[-1].user_action_required)
    return snapshot


@dataclass(frozen=True)
class Chats:
    """Reads, changes and deletes chats, and accepts or rejects their proposals."""

    resources: Resources

    async def history(
        self, caller: Caller, chat_id: str, workflow_id: str, page: PageRequest
    ) -> GetChatHistoryResponse:
        """Return a page of a chat's messages. With no `chat_id`, the chat is the actor's latest about the workflow."""
        return await self.resources.database.read(_history, caller, chat_id, workflow_id, page)

    async def list_recent(
        self, caller: Caller, workflow_id: str, actor: str, page: PageRequest, *, waiting: bool
    ) -> tuple[list[Chat], str]:
        return await self.resources.database.read(_list_recent, caller.org, workflow_id, actor or None, page, waiting)

    async def update(self, caller: Caller, chat_id: str, auto_accept: bool | None, title: str | None) -> Chat:
        async def write(tx: Tx) -> Chat:
            row = await chats.get(tx, caller.org, chat_id, lock=True)
            await chats.update(tx, caller.org, row.chat, caller.author, auto_accept=auto_accept, title=title)
            return (await chats.describe(tx, caller.org, chat_id)).chat

        return await self.resources.database.write(write)

    async def delete(self, caller: Caller, chat_id: str) -> None:
        await deletion.write(self.resources.database, chats.delete, caller.org, chat_id, caller.author)
        await self.resources.database.purge_deleted()

    async def get_proposal(self, caller: Caller, proposal_id: str) -> Proposal:
        return await self.resources.database.read(stored_proposals.get, caller.org, proposal_id)

    async def accept(
        self, caller: Caller, proposal_id: str, auto_accept: bool | None, *, merge: bool, validate_only: bool
    ) -> AcceptProposalResponse:
        if validate_only:
            return AcceptProposalResponse(proposal=await proposals.preview(self.resources, caller, proposal_id, merge))
        return await proposals.accept(self.resources, caller, proposal_id, auto_accept, merge)

    async def reject(self, caller: Caller, proposal_id: str, auto_accept: bool | None) -> None:
        await self.resources.database.write(proposals.reject, caller, proposal_id, auto_accept)


async def _list_recent(
    tx: Tx, organization: str, workflow_id: str, actor: str | None, page: PageRequest, waiting: bool = False
) -> tuple[list[Chat], str]:
    if workflow_id:
        await workflows.latest_version(tx, organization, workflow_id)  # This raises if there is no such workflow.
    return await chats.list_recent(tx, organization, workflow_id or None, actor, page, waiting=waiting)


async def _history(tx: Tx, caller: Caller, chat_id: str, workflow_id: str, page: PageRequest) -> GetChatHistoryResponse:
    if not chat_id:
        latest, _ = await _list_recent(tx, caller.org, workflow_id, caller.actor, PageRequest(size=1))
        if not latest:
            return GetChatHistoryResponse()
        chat_id = latest[0].chat_id
    row = await chats.describe(tx, caller.org, chat_id)
    admission.require_same_workflow(row.chat, workflow_id)
    answer = GetChatHistoryResponse(chat=row.chat)
    if not page.token:
        answer.latest_turn.CopyFrom(await _snapshot(tx, await turns.get(tx, caller.org, row.latest_turn_id)))
        if pending := await stored_proposals.pending(tx, chat_id):
            answer.pending_proposal.CopyFrom(pending)
    room = MAX_HISTORY_BYTES - answer.ByteSize()
    messages, answer.next_page_token = await chats.list_messages(tx, chat_id, page, room)
    for message in messages:
        if message.HasField("error") and message.turn_id == answer.latest_turn.turn_id:
            message.error.retryable = answer.latest_turn.error.retryable
    answer.messages.extend(messages)
    return answer
