"""What clients can do with turns."""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from dataclasses import replace
from typing import Any

from workflow_copilot import telemetry
from workflow_copilot.caller import Caller
from workflow_copilot.copilot import admission, attachments, drafts, known_secrets, snapshots, states, steer
from workflow_copilot.copilot.agent import slash_commands
from workflow_copilot.copilot.checkpoint import Checkpoint, Intervention, Request, UnreadableCheckpoint
from workflow_copilot.copilot.events.subscriptions import Feeds
from workflow_copilot.copilot.runner import Runner
from workflow_copilot.copilot.turn import named_run
from workflow_copilot.copilot.turn.endings import Ending
from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.revocation import RevocationWatch
from workflow_copilot.runs.repository import RunLibrary
from workflow_copilot.store import Tx, organizations, turns
from workflow_copilot.store.database import T
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.v1.copilot_pb2 import ChatMessage, GetTurnResponse, SendMessageRequest, SteerTurnRequest
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.turn_pb2 import TurnEvent
from workflow_copilot.workflow.secrets.messages import mask_message
from workflow_copilot.workflow.secrets.redact import Redactor


class Turns:
    def __init__(self, resources: Resources, library: RunLibrary, revocations: RevocationWatch) -> None:
        self._library = library
        self._resources = resources
        self._database = resources.database
        self._feeds = Feeds(resources.database)
        self.runner = Runner(resources, library, self._feeds, revocations)

    async def get(self, caller: Caller, turn_id: str, with_steps: bool = False) -> GetTurnResponse:
        if with_steps:
            return await self._database.read(snapshots.turn_with_steps, caller.org, turn_id)
        return GetTurnResponse(turn=await self._database.read(snapshots.turn, caller.org, turn_id))

    def watch(self, caller: Caller, turn_id: str, after: int) -> AsyncIterator[TurnEvent]:
        return self._feeds.follow(caller.org, turn_id, after)

    async def send(
        self, caller: Caller, sent: SendMessageRequest, test_parameters: Json | None
    ) -> AsyncIterator[TurnEvent]:
        """Start a turn, and return its stream."""
        turn, started = await self._start(caller, sent, test_parameters)
        return self._feeds.follow(caller.org, turn.id, 0, started)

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
        request_hash = await self._mask_and_hash(sent)
        run_warnings = await named_run.resolve(self._resources, self._library, caller.organization, sent)
        known = await known_secrets.of_message(self._resources, caller.org, sent)
        files, known = await attachments.read(self._resources, sent.attachments, message, known)
        request = Request(
            message=await self._masked(message, known) if known.values else sent.message,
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

    def _check_early(self, organization: str, sent: SendMessageRequest) -> asyncio.Task[drafts.Checked] | None:
        """A new chat's workflow is checked while its turn is stored. A later turn may start from another text."""
        if sent.chat_id or not sent.workflow_yaml or slash_commands.is_command(sent.message):
            return None
        return _task(self._resources.workers.run(drafts.check, self._resources.text(organization, sent.workflow_yaml)))

    async def steer(self, caller: Caller, sent: SteerTurnRequest) -> ChatMessage:
        message = sent.message
        request_hash = await self._mask_and_hash(sent)
        sent.message = await self._masked(
            message, await known_secrets.of_turn(self._resources, caller.org, sent.turn_id)
        )
        return await self._database.write(steer.send, caller, sent, request_hash)

    async def retry(self, caller: Caller, turn_id: str, expected_sequence: int) -> TurnRow:
        return await _see_through(self._go_on(admission.retry, caller, turn_id, expected_sequence))

    async def resume(
        self, caller: Caller, turn_id: str, expected_sequence: int, guidance: str = "", yaml: str | None = None
    ) -> TurnRow:
        if guidance:
            known = await known_secrets.of_turn(self._resources, caller.org, turn_id, yaml or "")
            guidance = await self._masked(guidance, known)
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
            self._feeds.hint(turn_id)
        return turn

    async def _mask_and_hash(self, sent: SendMessageRequest | SteerTurnRequest) -> str:
        """The workflow's own secrets stay in: a repeat must have the same hash even if those have changed since."""
        sent.message = await self._masked(sent.message)
        return hashlib.sha256(sent.SerializeToString(deterministic=True)).hexdigest()

    async def _masked(self, message: str, known: Redactor | None = None) -> str:
        return await self._resources.workers.run(mask_message, message, known)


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
    if request.key_id and not await organizations.working_among(tx, [request.key_id]):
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
