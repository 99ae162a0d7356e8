"""What clients can do with turns.

What clients can do with chats, beside running turns in them.

Chats and turns as they stand, for a client that has just arrived.
"""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from dataclasses import dataclass, replace
from typing import Any

from workflow_copilot import telemetry
from workflow_copilot.caller import Caller
from workflow_copilot.copilot import (
    admission,
    attachments,
    draft_jobs,
    incoming,
    known_secrets,
    proposals,
    slash_commands,
    states,
)
from workflow_copilot.copilot.admission import require_same_workflow
from workflow_copilot.copilot.checkpoint import Checkpoint, Intervention, Request, UnreadableCheckpoint
from workflow_copilot.copilot.endings import Ending
from workflow_copilot.copilot.events import TurnSubscriptions, read_steps, shown_text
from workflow_copilot.copilot.runner import Runner
from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.revocation import RevocationWatch
from workflow_copilot.store import Tx, chats, deletion, organizations, turns, workflows
from workflow_copilot.store import proposals as stored_proposals
from workflow_copilot.store.database import T, timestamp
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.v1.copilot_pb2 import (
    AcceptProposalResponse,
    Chat,
    ChatMessage,
    GetChatHistoryResponse,
    GetTurnResponse,
    SendMessageRequest,
    SteerTurnRequest,
)
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.v1.turn_pb2 import TextDelta, Turn, TurnEvent
from workflow_copilot.workflow.secrets.redact import Redactor, redact_message


class Turns:
    def __init__(self, resources: Resources, revocations: RevocationWatch) -> None:
        self._resources = resources
        self._database = resources.database
        self._subscriptions = TurnSubscriptions(resources.database)
        self.runner = Runner(resources, self._subscriptions, revocations)

    async def get(self, caller: Caller, turn_id: str, with_steps: bool = False) -> GetTurnResponse:
        if with_steps:
            return await self._database.read(_turn_with_steps, caller.org, turn_id)
        return GetTurnResponse(turn=await self._database.read(_turn_snapshot, caller.org, turn_id))

    def watch(self, caller: Caller, turn_id: str, after: int) -> AsyncIterator[TurnEvent]:
        return self._subscriptions.follow(caller.org, turn_id, after)

    async def send(
        self, caller: Caller, sent: SendMessageRequest, test_parameters: Json | None
    ) -> AsyncIterator[TurnEvent]:
        """Start a turn, and return its stream."""
        turn, started = await self._start(caller, sent, test_parameters)
        return self._subscriptions.follow(caller.org, turn.id, 0, [started] if started else None)

    async def start_fix(self, caller: Caller, incident_id: str, message: str) -> None:
        """Start an incident's own turn, which is allowed nothing. Raises FixNotDue and FixesSpent."""
        await self._start(caller, SendMessageRequest(message=message, incident_id=incident_id), None, unattended=True)

    async def _start(
        self, caller: Caller, sent: SendMessageRequest, test_parameters: Json | None, unattended: bool = False
    ) -> tuple[TurnRow, TurnEvent | None]:
        """The turn, and its first event unless this repeats an earlier request."""
        if self._resources.model is None and not slash_commands.is_command(sent.message):
            message = (
                "There are no model credentials. Start the copilot with ANTHROPIC_API_KEY set, or with "
                "WORKFLOW_COPILOT_PROVIDER=bedrock or vertex. /check, /fix, /undo and /help work without them."
            )
            raise ServiceError(ErrorReason.ERROR_REASON_MODEL_NOT_CONFIGURED, message, setting="ANTHROPIC_API_KEY")
        message = sent.message
        request_hash = await self._redact_and_hash(sent)
        run_warnings = await incoming.resolve(self._resources, caller.organization, sent)
        known = await known_secrets.of_message(self._resources, caller.org, sent)
        files, known = await attachments.read(self._resources, sent.attachments, message, known)
        request = Request(
            message=await self._redacted(message, known) if known.values else sent.message,
            actor=caller.actor,
            key_id=caller.key_id,
            run_id=sent.run_id,
            allow_test_run=sent.allow_test_run,
            allow_live_pages=sent.allow_live_pages,
            test_parameters=test_parameters,
            selected_blocks=list(dict.fromkeys(sent.selected_block_labels)),
            trace=telemetry.trace_headers(),
            incident_id=sent.incident_id,
            unattended=unattended,
            run_warnings=run_warnings,
        )
        telemetry.log_content("user message", request.message)

        started = None

        async def begin() -> TurnRow:
            nonlocal started
            with self.runner.slot(), contextlib.ExitStack() as unless_launched:
                lease_ms = self.runner.lease_ms
                if early_check := self._check_early(caller.org, sent):
                    unless_launched.callback(early_check.cancel)
                turn, start = await self._database.write(
                    admission.send, caller, sent, request, files, request_hash, lease_ms
                )
                if start:
                    self.runner.launch(turn, replace(start, early_check=early_check))
                    unless_launched.pop_all()
                    started = start.started
                return turn

        turn = await _see_through(begin())
        return turn, started

    def _check_early(self, organization: str, sent: SendMessageRequest) -> asyncio.Task[draft_jobs.Checked] | None:
        """A new chat's workflow is checked while its turn is stored. A later turn may start from another text."""
        if sent.chat_id or not sent.workflow_yaml or slash_commands.is_command(sent.message):
            return None
        return _task(
            self._resources.workers.run(draft_jobs.check, self._resources.text(organization, sent.workflow_yaml))
        )

    async def steer(self, caller: Caller, sent: SteerTurnRequest) -> ChatMessage:
        message = sent.message
        request_hash = await self._redact_and_hash(sent)
        sent.message = await self._redacted(
            message, await known_secrets.of_turn(self._resources, caller.org, sent.turn_id)
        )
        return await self._database.write(admission.steer, caller, sent, request_hash)

    async def retry(self, caller: Caller, turn_id: str, expected_sequence: int) -> TurnRow:
        return await _see_through(self._go_on(admission.retry, caller, turn_id, expected_sequence))

    async def resume(
        self, caller: Caller, turn_id: str, expected_sequence: int, guidance: str = "", yaml: str | None = None
    ) -> TurnRow:
        if guidance:
            known = await known_secrets.of_turn(self._resources, caller.org, turn_id, yaml or "")
            guidance = await self._redacted(guidance, known)
        answer = Intervention(guidance=guidance, yaml=yaml) if guidance or yaml is not None else None
        return await _see_through(self._go_on(admission.resume, caller, turn_id, expected_sequence, answer))

    async def propose_anyway(self, caller: Caller, turn_id: str, expected_sequence: int) -> TurnRow:
        answer = Intervention(propose=True)
        return await _see_through(self._go_on(admission.resume, caller, turn_id, expected_sequence, answer))

    async def _go_on(self, admit: Callable[..., Awaitable[TurnRow]], caller: Caller, *arguments: object) -> TurnRow:
        async def write(tx: Tx) -> TurnRow:
            turn = await admit(tx, caller, *arguments, self.runner.lease_ms)
            await _pass_to_caller(tx, turn, caller)
            return turn

        with self.runner.slot():
            turn = await self._database.write(write)
            self.runner.launch(turn)
            return turn

    async def cancel(self, caller: Caller, turn_id: str, paused_at: int | None = None) -> TurnRow:
        """Returns the turn as it was before. With `paused_at`, this answers that pause or is refused."""

        async def write(tx: Tx) -> TurnRow:
            chat, turn = await admission.lock_turn(tx, caller.org, turn_id)
            if paused_at is not None:
                admission.require_paused(turn, paused_at)
            if states.allows(turn.state, "cancelled"):
                await Ending(tx, turn, chat.chat, await turns.last_sequence(tx, turn)).cancel()
            return turn

        turn = await self._database.write(write)
        if turn.is_open:
            telemetry.TURNS.labels("cancelled").inc()
            self.runner.stop(turn_id)
            self._subscriptions.hint(turn_id)
        return turn

    async def _redact_and_hash(self, sent: SendMessageRequest | SteerTurnRequest) -> str:
        """The workflow's own secrets stay in: a repeat must have the same hash even if those have changed since."""
        sent.message = await self._redacted(sent.message)
        return hashlib.sha256(sent.SerializeToString(deterministic=True)).hexdigest()

    async def _redacted(self, message: str, known: Redactor | None = None) -> str:
        return await self._resources.workers.run(redact_message, message, known)


async def _pass_to_caller(tx: Tx, turn: TurnRow, caller: Caller) -> None:
    """Make a turn that is retried or resumed run on the caller's key from now on.

    If the key that it ran on has ended, so has that key's leave to act on real sites.
    """
    try:
        checkpoint = Checkpoint.decode(await turns.load_checkpoint(tx, turn.id))
    except UnreadableCheckpoint:
        return  # The runner ends the turn and says why.
    request = checkpoint.request
    if request.key_id == caller.key_id:
        return
    if request.key_id and not await organizations.valid_keys_among(tx, [request.key_id]):
        request.allow_test_run = request.allow_live_pages = False
    request.key_id, request.actor = caller.key_id, caller.actor
    await turns.save_checkpoint(tx, turn, checkpoint.encode())


def _task(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())  # Nobody may be left to see it fail.
    return task


async def _see_through(admitting: Coroutine[Any, Any, TurnRow]) -> TurnRow:
    """A client that leaves between the commit and the launch must not leave the turn without a runner."""
    turn = await asyncio.shield(_task(admitting))
    telemetry.bind_log_ids(turn_id=turn.id)
    return turn


@dataclass(frozen=True)
class Chats:
    resources: Resources

    async def history(
        self, caller: Caller, chat_id: str, workflow_id: str, page: PageRequest
    ) -> GetChatHistoryResponse:
        return await self.resources.database.read(_history, caller, chat_id, workflow_id, page)

    async def list_recent(
        self, caller: Caller, workflow_id: str, actor: str, page: PageRequest
    ) -> tuple[list[Chat], str]:
        async def read(tx: Tx) -> tuple[list[Chat], str]:
            if workflow_id:
                await workflows.latest_version(tx, caller.org, workflow_id)
            return await chats.list_recent(tx, caller.org, workflow_id or None, actor or None, page)

        return await self.resources.database.read(read)

    async def update(self, caller: Caller, chat_id: str, auto_accept: bool | None, title: str | None) -> Chat:
        async def write(tx: Tx) -> Chat:
            await chats.get(tx, caller.org, chat_id, lock=True)
            await chats.update(tx, chat_id, auto_accept=auto_accept, title=title)
            return (await chats.get(tx, caller.org, chat_id)).chat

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


MAX_ANSWER_BYTES = 4_000_000


async def _turn_snapshot(tx: Tx, organization: str, turn_id: str) -> Turn:
    row = await turns.get(tx, organization, turn_id)
    snapshot = Turn(
        turn_id=row.id,
        chat_id=row.chat_id,
        state=states.to_wire(row.state),
        last_sequence=row.rest_sequence,
        create_time=timestamp(row.create_time),
    )
    snapshot.MergeFromString(row.outcome or b"")
    if row.state not in ("paused", "completed") and (body := await turns.find_checkpoint(tx, turn_id)):
        try:
            checkpoint = Checkpoint.decode(body)
            snapshot.draft_yaml = checkpoint.draft if row.state == "running" else checkpoint.edited_yaml or ""
        except UnreadableCheckpoint:
            if row.state == "failed":
                snapshot.error.retryable = False
    if row.is_open:
        events = await turns.events_after(tx, turn_id, 0)
        snapshot.last_sequence = events[-1].sequence
        snapshot.text.extend(TextDelta(segment=segment, text=text) for segment, text in shown_text(events).items())
        if row.state == "paused":
            snapshot.user_action_required.CopyFrom(events[-1].user_action_required)
    return snapshot


async def _turn_with_steps(tx: Tx, organization: str, turn_id: str) -> GetTurnResponse:
    row = await turns.get(tx, organization, turn_id)
    return GetTurnResponse(turn=await _turn_snapshot(tx, organization, turn_id), steps=await read_steps(tx, row))


async def _history(tx: Tx, caller: Caller, chat_id: str, workflow_id: str, page: PageRequest) -> GetChatHistoryResponse:
    if not chat_id:
        await workflows.latest_version(tx, caller.org, workflow_id)
        latest, _ = await chats.list_recent(tx, caller.org, workflow_id, caller.actor, PageRequest(size=1))
        if not latest:
            return GetChatHistoryResponse()
        chat_id = latest[0].chat_id
    row = await chats.get(tx, caller.org, chat_id)
    require_same_workflow(row.chat, workflow_id)
    answer = GetChatHistoryResponse(chat=row.chat)
    if not page.token:
        answer.latest_turn.CopyFrom(await _turn_snapshot(tx, caller.org, row.latest_turn_id))
        if pending := await stored_proposals.pending(tx, chat_id):
            answer.pending_proposal.CopyFrom(pending)
    messages, answer.next_page_token = await chats.list_messages(
        tx, chat_id, page, MAX_ANSWER_BYTES - answer.ByteSize()
    )
    for message in messages:
        if message.HasField("error") and message.turn_id == answer.latest_turn.turn_id:
            message.error.retryable = answer.latest_turn.error.retryable
    answer.messages.extend(messages)
    return answer
