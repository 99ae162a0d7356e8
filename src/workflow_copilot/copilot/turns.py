"""What clients can do with turns."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any

from workflow_copilot import telemetry
from workflow_copilot.caller import Caller
from workflow_copilot.copilot import admission, commands, runs, states
from workflow_copilot.copilot.checkpoint import Intervention, Request
from workflow_copilot.copilot.endings import Ending
from workflow_copilot.copilot.feeds import Feeds
from workflow_copilot.copilot.runner import Runner
from workflow_copilot.errors import ServiceError
from workflow_copilot.llm import Json
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, turns
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.v1.copilot_pb2 import SendMessageRequest
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.turn_pb2 import TurnEvent
from workflow_copilot.workflow.masking import mask_tokens


class Turns:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._database = resources.database
        self._feeds = Feeds(resources.database)
        self.runner = Runner(resources, self._feeds)

    def watch(self, caller: Caller, turn_id: str, after: int) -> AsyncIterator[TurnEvent]:
        return self._feeds.follow(caller.org, turn_id, after)

    async def send(
        self, caller: Caller, sent: SendMessageRequest, test_parameters: Json | None
    ) -> AsyncIterator[TurnEvent]:
        """Start a turn, and return its stream."""
        if self._resources.model is None and not commands.is_command(sent.message):
            message = (
                "There are no model credentials. Start the copilot with ANTHROPIC_API_KEY set, or with "
                "WORKFLOW_COPILOT_PROVIDER=bedrock or vertex. /check, /fix, /undo and /help work without them."
            )
            raise ServiceError(ErrorReason.ERROR_REASON_MODEL_NOT_CONFIGURED, message, setting="ANTHROPIC_API_KEY")
        sent.message = await self._masked(sent.message)
        request_hash = hashlib.sha256(sent.SerializeToString(deterministic=True)).hexdigest()
        if sent.run_id:
            found = await runs.library(self._resources).find(caller.organization, sent.run_id, whole=False)
            if not (sent.chat_id or sent.workflow_id or sent.HasField("workflow_yaml")):
                sent.workflow_id = found.run.workflow_id
        request = Request(
            message=sent.message,
            actor=caller.actor,
            run_id=sent.run_id,
            allow_test_run=sent.allow_test_run,
            test_parameters=test_parameters,
            trace=telemetry.trace_headers(),
        )
        telemetry.log_content("user message", request.message)

        started = None

        async def begin() -> TurnRow:
            nonlocal started
            with self.runner.slot():
                lease_ms = self.runner.lease_ms
                turn, start = await self._database.write(admission.send, caller, sent, request, request_hash, lease_ms)
                if start:
                    self.runner.launch(turn, start)
                    started = start.started
                return turn

        turn = await _see_through(begin())
        return self._feeds.follow(caller.org, turn.id, 0, started)

    async def retry(self, caller: Caller, turn_id: str, expected_sequence: int) -> TurnRow:
        return await _see_through(self._go_on(admission.retry, caller, turn_id, expected_sequence))

    async def resume(
        self, caller: Caller, turn_id: str, expected_sequence: int, guidance: str = "", yaml: str | None = None
    ) -> TurnRow:
        answer = (
            Intervention(guidance=await self._masked(guidance), yaml=yaml) if guidance or yaml is not None else None
        )
        return await _see_through(self._go_on(admission.resume, caller, turn_id, expected_sequence, answer))

    async def _go_on(self, admit: Callable[..., Awaitable[TurnRow]], *arguments: object) -> TurnRow:
        with self.runner.slot():
            turn = await self._database.write(admit, *arguments, self.runner.lease_ms)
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

    async def _masked(self, message: str) -> str:
        masked, _ = await self._resources.workers.run(mask_tokens, message)
        return masked


async def _see_through(admitting: Coroutine[Any, Any, TurnRow]) -> TurnRow:
    """A client that leaves between the commit and the launch must not leave the turn without a runner."""
    task = asyncio.ensure_future(admitting)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())  # Nobody may be left to see it fail.
    turn = await asyncio.shield(task)
    telemetry.bind_log_ids(turn_id=turn.id)
    return turn
