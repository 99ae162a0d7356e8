"""Runs this replica's turns, keeps their leases, and takes over those of dead replicas.

A runner that cannot write simply lets go. Its lease then ends, and a takeover, perhaps by the same
replica, goes on from what the database really holds.

Runs one turn from its checkpoint until it next comes to rest, whatever goes wrong.
"""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from workflow_copilot import telemetry
from workflow_copilot.copilot import slash_commands
from workflow_copilot.copilot.agent.loop import Agent
from workflow_copilot.copilot.checkpoint import Checkpoint, UnreadableCheckpoint
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.copilot.draft_jobs import Checked
from workflow_copilot.copilot.endings import Ending
from workflow_copilot.copilot.events import TurnSubscriptions, shown_text
from workflow_copilot.copilot.journal import Fenced, Journal, JournalWriter
from workflow_copilot.errors import ServiceError
from workflow_copilot.llm import ModelFault
from workflow_copilot.resources import Resources
from workflow_copilot.revocation import Access, AccessEnded, RevocationWatch, require_access
from workflow_copilot.store import Tx, chats, leases, organizations, turns
from workflow_copilot.store.database import is_outage
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.telemetry import log
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.turn_pb2 import ErrorCode, Progress, Stage, StreamError, TextReset, TurnEvent, Usage
from workflow_copilot.workers import fairness
from workflow_copilot.workers.pool import CapExceeded

POLL_SECONDS = 0.4
CLAIMS_PER_POLL = 100


@dataclass(frozen=True)
class Start:
    """What a runner needs in order to start or resume a turn."""

    checkpoint: Checkpoint
    organization: Organization
    last_sequence: int
    unfinished_segments: list[int] = field(default_factory=list)
    started: TurnEvent | None = None
    """The first event of a turn that was admitted just now."""
    early_check: asyncio.Task[Checked] | None = None


@dataclass
class _RunningTurn:
    turn: TurnRow
    task: asyncio.Task[None]
    renewed: float
    journal: Journal | None = None


class Runner:
    def __init__(self, resources: Resources, subscriptions: TurnSubscriptions, revocations: RevocationWatch) -> None:
        self._revocations = revocations
        self._resources = resources
        self._database = resources.database
        self._subscriptions = subscriptions
        self.writer = JournalWriter(resources.database, subscriptions)
        self._running: dict[str, _RunningTurn] = {}
        self._places = fairness.FairShare("turns", resources.settings.max_running_turns, resources.tenants)
        self._starting = 0
        self._taking_over = self._draining = False
        self.poll_now = asyncio.Event()
        self.poll_seconds = min(POLL_SECONDS, resources.settings.lease_seconds / 5)
        self.lease_ms = int(resources.settings.lease_seconds * 1000)

    async def start(self, take_over: bool) -> None:
        self._taking_over = take_over
        if take_over and not self._database.shared:
            await self._database.write(turns.end_all_leases)

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        """Hold a place for a turn that is about to be launched, or refuse it."""
        if self._draining:
            raise draining()
        with self._places.place(fairness.current_tenant().organization):
            self._starting += 1
            try:
                yield
            finally:
                self._starting -= 1

    def is_busy(self) -> bool:
        return bool(self._running or self._starting)

    def _free_slots(self) -> int:
        return self._resources.settings.max_running_turns - len(self._running) - self._starting

    def launch(self, turn: TurnRow, start: Start | None = None) -> None:
        """Run a turn whose lease this replica has just taken. Without `start`, that is loaded."""
        self.stop(turn.id)
        # A context of its own: the turn outlives the call that began it.
        task = asyncio.create_task(self._run(turn, start), context=contextvars.Context())
        self._running[turn.id] = _RunningTurn(turn, task, time.monotonic())
        self._places.take(turn.organization)
        telemetry.RUNNING_TURNS.inc()
        task.add_done_callback(lambda _: self._forget(turn))

    def stop(self, turn_id: str, epoch: int | None = None) -> None:
        running = self._running.get(turn_id)
        if running and epoch in (None, running.turn.epoch):
            running.task.cancel()

    def _forget(self, turn: TurnRow) -> None:
        self._places.give_back(turn.organization)
        telemetry.RUNNING_TURNS.dec()
        if (running := self._running.get(turn.id)) and running.turn is turn:
            del self._running[turn.id]

    async def _run(self, turn: TurnRow, start: Start | None) -> None:
        def let_go(error: Exception) -> None:
            if isinstance(error, ServiceError) and error.retry_after:  # The store is in trouble: say so.
                self._subscriptions.interrupt(turn.id, error)
            log.warning("let go of a turn", turn_id=turn.id, exc_info=error)
            self.stop(turn.id, turn.epoch)

        async def fail(error: StreamError) -> None:
            last_sequence = await self._database.read(turns.last_sequence, turn)
            await give_up(Journal(self.writer, turn, last_sequence, let_go), error)

        fairness.set_tenant(turn.organization)
        try:
            if turn.crashes > MAX_CRASHES:  # Before the checkpoint is read, since that may be what crashes.
                return await fail(runner_lost_error())
            resumed = start is None
            try:
                start = start or await self._database.read(_load, turn)
            except UnreadableCheckpoint as problem:
                return await fail(unreadable_error(problem))
            with telemetry.span("turn", {"turn.id": turn.id}, parent=start.checkpoint.request.trace):
                telemetry.bind_log_ids(turn_id=turn.id, organization=turn.organization)
                journal = self._running[turn.id].journal = Journal(self.writer, turn, start.last_sequence, let_go)
                try:
                    await self._run_while_allowed(journal, start, resumed)
                except AccessEnded:
                    await self._cancel(turn)
        except Exception as error:
            let_go(error)

    async def _run_while_allowed(self, journal: Journal, start: Start, resumed: bool) -> None:
        """Run the turn until it is at rest. Raises AccessEnded as soon as its key or its organization has ended."""
        access = Access(journal.turn.organization, start.checkpoint.request.key_id)
        if resumed:
            await self._database.read_committed(require_access, access)
            for segment in start.unfinished_segments:
                journal.emit(TurnEvent(text_reset=TextReset(segment=segment)))
            journal.emit(TurnEvent(progress=Progress(stage=Stage.STAGE_RESUMING, message="Going on")))
        context = TurnContext(self._resources, start.organization, journal, start.checkpoint)
        context.draft.early_check = start.early_check
        try:
            async with self._revocations.guard(access):
                await run_to_rest(context)
        finally:
            journal.abandoned = True

    async def _cancel(self, turn: TurnRow) -> None:
        """Cancel a turn that has lost its access, unless it has come to rest or was taken over meanwhile."""

        async def write(tx: Tx) -> bool:
            chat = await chats.get(tx, turn.organization, turn.chat_id, lock=True)
            if (await turns.get(tx, turn.organization, turn.id, lock=True)).epoch != turn.epoch:
                return False
            await Ending(tx, turn, chat.chat, await turns.last_sequence(tx, turn)).cancel()
            return True

        if await self._database.write(write):
            self._subscriptions.hint(turn.id)
            telemetry.TURNS.labels("cancelled").inc()
            log.info("cancelled a turn whose key or organization has ended")

    def on_hint(self, turn_id: str) -> None:
        self._subscriptions.hint(turn_id)
        if turn_id in self._running:  # Another replica wrote to a turn of ours, so it may have been cancelled.
            self.poll_now.set()

    async def poll(self) -> None:
        """Renew leases, take over turns, and look for all that hints announce, since a hint can be lost."""
        for turn_id in self._subscriptions.followed:
            if turn_id not in self._running:
                self._subscriptions.hint(turn_id)
        await self._renew_leases()
        await self._check_ownership_and_claim()

    async def _renew_leases(self) -> None:
        now = time.monotonic()
        interval = self._resources.settings.lease_seconds / leases.RENEWALS_PER_LEASE
        due = {turn_id: running for turn_id, running in self._running.items() if now - running.renewed > interval}
        if due:
            held = {turn_id: running.turn.epoch for turn_id, running in due.items()}
            for turn_id in await self._database.write(turns.renew_leases, held, self.lease_ms):
                due[turn_id].renewed = now

    async def _check_ownership_and_claim(self) -> None:
        held = self._held()

        async def look(tx: Tx) -> tuple[dict[str, int], bool]:
            return await turns.epochs(tx, list(held)) if held else {}, await turns.any_lease_ended(tx)

        epochs, orphans = await self._database.read_committed(look)
        for turn_id, epoch in held.items():
            if epochs.get(turn_id) != epoch and not self._is_committing(turn_id):
                self.stop(turn_id, epoch)
        if orphans and self._taking_over and (room := min(self._free_slots(), CLAIMS_PER_POLL)) > 0:
            self._starting += room
            try:
                claimed = await self._database.write(turns.claim, room, self.lease_ms)
            finally:
                self._starting -= room
            for turn in claimed:
                log.info("took over a turn", turn_id=turn.id, crashes=turn.crashes)
                telemetry.TAKEOVERS.inc()
                self.launch(turn)

    def _is_committing(self, turn_id: str) -> bool:
        """Its own closing write may be what raised the epoch. Any other write finds out by itself that it is fenced."""
        running = self._running.get(turn_id)
        return bool(running and running.journal and running.journal.committing)

    def _held(self) -> dict[str, int]:
        return {turn_id: running.turn.epoch for turn_id, running in self._running.items()}

    async def drain(self) -> None:
        """Take no more turns, hand over the running ones at once, and tell streams to attach elsewhere."""
        self._taking_over, self._draining = False, True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                while self._starting:
                    await asyncio.sleep(0.01)
        held = self._held()
        tasks = [running.task for running in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if held:
            with contextlib.suppress(ServiceError):  # Then their leases will end by themselves.
                await self._database.write(turns.hand_over, held)
        self._subscriptions.close(draining())


def draining() -> ServiceError:
    return ServiceError(ErrorReason.ERROR_REASON_DRAINING, "This replica is shutting down", retry_after=0.1)


async def _load(tx: Tx, turn: TurnRow) -> Start:
    checkpoint = Checkpoint.decode(await turns.load_checkpoint(tx, turn.id))
    events = await turns.events_after(tx, turn.id, 0)
    unfinished = [segment for segment in shown_text(events) if segment >= checkpoint.segment]
    return Start(checkpoint, await organizations.get(tx, turn.organization), events[-1].sequence, unfinished)


MAX_CRASHES = 3
"""Takeovers in a row with no step between them. One more, and the turn itself is the suspect."""


async def run_to_rest(turn: TurnContext) -> None:
    """Raises only if it cannot or may not bring the turn to rest: Fenced, AccessEnded, or the store's error."""
    try:
        if slash_commands.is_command(turn.checkpoint.request.message):
            await slash_commands.run(turn)
        else:
            await Agent(turn).run()
    except ModelFault as fault:
        await turn.fail(_model_error(fault))
    except CapExceeded as error:
        message = f"Work on this workflow was stopped: {error}"
        await turn.fail(StreamError(message=message, retryable=True, code=ErrorCode.ERROR_CODE_LIMIT_EXCEEDED))
    except Exception as error:
        if isinstance(error, Fenced | AccessEnded) or is_outage(error):
            raise
        await turn.fail(_internal_error())
    finally:
        await turn.bill_the_rest()


async def give_up(journal: Journal, error: StreamError) -> None:
    """End a turn without reading its checkpoint."""
    await journal.close(lambda tx, chat, last: Ending(tx, journal.turn, chat, last).fail(error, Usage()))
    telemetry.TURNS.labels("failed").inc()
    log.error("gave up on a turn", turn_id=journal.turn.id, crashes=journal.turn.crashes)


def runner_lost_error() -> StreamError:
    message = "The service was interrupted again and again while working on this — please retry"
    return StreamError(message=message, retryable=True, code=ErrorCode.ERROR_CODE_RUNNER_LOST)


def unreadable_error(problem: UnreadableCheckpoint) -> StreamError:
    reference = telemetry.new_reference()
    log.error("a checkpoint cannot be read", problem=str(problem), reference=reference)
    message = "This turn's saved state cannot be read, so it cannot go on. Send your message again."
    return StreamError(message=message, code=ErrorCode.ERROR_CODE_CHECKPOINT_UNREADABLE, reference=reference)


def _model_error(fault: ModelFault) -> StreamError:
    reference = telemetry.new_reference()
    log.error("model call failed", code=fault.name, error=fault.raw, reference=reference)
    error = StreamError(message=fault.message, retryable=fault.retryable, code=fault.code, reference=reference)
    if fault.retryable and fault.retry_after:
        error.retry_after.FromTimedelta(timedelta(seconds=fault.retry_after))
    return error


def _internal_error() -> StreamError:
    reference = telemetry.new_reference()
    log.exception("turn failed", reference=reference)
    message = f"Something went wrong on our side — please retry (reference {reference})"
    return StreamError(message=message, retryable=True, code=ErrorCode.ERROR_CODE_INTERNAL, reference=reference)
