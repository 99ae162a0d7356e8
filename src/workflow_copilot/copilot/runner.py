"""Runs this replica's turns, renews their leases, and takes over the turns of dead replicas.

Each turn is a task of its own, which runs from the turn's checkpoint until the turn pauses or ends. Any error that can
be stored ends the turn as failed. If nothing can be stored, the runner abandons the turn. Its lease then runs out, and
a takeover, perhaps by the same replica, goes on from what the database really holds.
"""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta

from workflow_copilot import telemetry
from workflow_copilot.copilot import slash_commands
from workflow_copilot.copilot.checkpoint import Checkpoint, UnreadableCheckpoint
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.copilot.draft_jobs import Checked
from workflow_copilot.copilot.endings import Ending, lock_turn
from workflow_copilot.copilot.events import TurnSubscriptions, shown_text
from workflow_copilot.copilot.journal import Fenced, Journal, JournalWriter
from workflow_copilot.errors import ServiceError, draining
from workflow_copilot.llm import ModelFault
from workflow_copilot.resources import Resources
from workflow_copilot.revocation import Access, AccessEnded, RevocationWatch, require_access
from workflow_copilot.store import Tx, leases, organizations, turns
from workflow_copilot.store.database import is_outage
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.telemetry import log
from workflow_copilot.v1.turn_pb2 import ErrorCode, Stage, StreamError, TextReset, TurnEvent, Usage
from workflow_copilot.workers import fairness
from workflow_copilot.workers.pool import CapExceeded

POLL_SECONDS = 0.4
CLAIMS_PER_POLL = 100
MAX_CRASHES = 3
"""The most takeovers of a turn with no step saved between them. After that, the turn is the likely cause."""


@dataclass(frozen=True)
class Start:
    """All that the runner needs in order to start or continue a turn."""

    checkpoint: Checkpoint
    organization: Organization
    events: list[TurnEvent]
    """All the events that the turn has stored so far."""


@dataclass
class _RunningTurn:
    turn: TurnRow
    task: asyncio.Task[None]
    renewed: float
    """When the turn's lease was last renewed, by `time.monotonic`."""
    journal: Journal | None = None
    stopping: bool = False
    """Whether the task has been cancelled. A second cancel would interrupt it while it bills its last tokens."""


class Runner:
    """Starts, stops and takes over the turns that run on this replica."""

    def __init__(self, resources: Resources, subscriptions: TurnSubscriptions, revocations: RevocationWatch) -> None:
        self._revocations = revocations
        self._resources = resources
        self._database = resources.database
        self._subscriptions = subscriptions
        self.writer = JournalWriter(resources.database, subscriptions)
        self._running: dict[str, _RunningTurn] = {}
        self._share = fairness.FairShare("turns", resources.settings.max_running_turns, resources.tenants)
        self._starting = 0
        self._taking_over = self._draining = False
        self.poll_now = asyncio.Event()
        self.poll_seconds = min(POLL_SECONDS, resources.settings.lease_seconds / 5)
        self.lease_ms = int(resources.settings.lease_seconds * 1000)

    async def start(self, take_over: bool) -> None:
        """Call this once at startup. With `take_over`, this replica will take over turns whose leases have run out."""
        self._taking_over = take_over
        if take_over and not self._database.shared:
            await self._database.write(turns.end_all_leases)

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        """Reserve room for a turn that is about to be launched. Raises ServiceError if this replica has none."""
        if self._draining:
            raise draining()
        with self._share.reserve(fairness.current_tenant().organization):
            self._starting += 1
            try:
                yield
            finally:
                self._starting -= 1

    def is_busy(self) -> bool:
        return bool(self._running or self._starting)

    def launch(self, turn: TurnRow, start: Start | None = None, early_check: Awaitable[Checked] | None = None) -> None:
        """Run a turn whose lease this replica has just taken. Without `start`, it is read from the database."""
        self._stop(turn.id)
        # The task gets a context of its own, since the turn outlives the call that began it.
        task = asyncio.create_task(self._run(turn, start, early_check), context=contextvars.Context())
        self._running[turn.id] = _RunningTurn(turn, task, time.monotonic())
        self._share.take(turn.organization)
        telemetry.RUNNING_TURNS.inc()
        task.add_done_callback(lambda _: self._forget(turn))

    def _stop(self, turn_id: str, epoch: int | None = None) -> None:
        """Cancel a turn's task, if it runs here. With `epoch`, a task launched under another epoch is spared."""
        running = self._running.get(turn_id)
        if running and epoch in (None, running.turn.epoch) and not running.stopping:
            running.stopping = True
            running.task.cancel()

    def _forget(self, turn: TurnRow) -> None:
        self._share.give_back(turn.organization)
        telemetry.RUNNING_TURNS.dec()
        if (running := self._running.get(turn.id)) and running.turn is turn:
            del self._running[turn.id]

    async def cancel(
        self, organization: str, turn_id: str, author: Author, require: Callable[[Tx, TurnRow], Awaitable[None]] | None
    ) -> TurnRow:
        """Cancel a turn on whichever replica it runs, unless it has ended, and return it as it was before.

        `require` is given the transaction and the locked turn, and may raise to refuse.
        """

        async def write(tx: Tx) -> TurnRow:
            row, turn = await lock_turn(tx, organization, turn_id)
            if require:
                await require(tx, turn)
            if turn.is_open:
                await Ending(tx, turn, row.chat, await turns.last_sequence(tx, turn), author).cancel()
            return turn

        turn = await self._database.write(write)
        if turn.is_open:
            telemetry.TURNS.labels("cancelled").inc()
            self._stop(turn_id)
            self._subscriptions.hint(turn_id)
        return turn

    async def _run(self, turn: TurnRow, start: Start | None, early_check: Awaitable[Checked] | None) -> None:
        def abandon(error: Exception) -> None:
            if isinstance(error, ServiceError) and error.retry_after:  # Clients are told that the database is down.
                self._subscriptions.interrupt(turn.id, error)
            log.warning("abandoned a turn", turn_id=turn.id, exc_info=error)
            self._stop(turn.id, turn.epoch)

        async def fail_without_checkpoint(error: StreamError) -> None:
            journal = Journal(self.writer, turn, await self._database.read(turns.last_sequence, turn), abandon)
            await journal.close(lambda tx, chat, last: Ending(tx, turn, chat, last, Author()).fail(error, Usage()))
            telemetry.TURNS.labels("failed").inc()
            log.error("gave up on a turn", turn_id=turn.id, crashes=turn.crashes)

        fairness.set_tenant(turn.organization)
        try:
            if turn.crashes > MAX_CRASHES:  # This comes first, since reading the checkpoint may be what crashes.
                return await fail_without_checkpoint(_runner_lost_error())
            resumed = start is None
            try:
                start = start or await self._database.read(_load, turn)
            except UnreadableCheckpoint as problem:
                return await fail_without_checkpoint(_unreadable_error(problem))
            with telemetry.span("turn", {"turn.id": turn.id}, parent=start.checkpoint.request.trace):
                telemetry.bind_log_ids(turn_id=turn.id, organization=turn.organization)
                journal = Journal(self.writer, turn, start.events[-1].sequence, abandon)
                self._running[turn.id].journal = journal
                context = TurnContext(self._resources, start.organization, journal, start.checkpoint, early_check)
                await self._run_while_allowed(context, start.events if resumed else None)
        except Exception as error:
            abandon(error)

    async def _run_while_allowed(self, turn: TurnContext, earlier_events: list[TurnEvent] | None) -> None:
        """Run a turn, and cancel it as soon as its key is revoked or its organization deleted.

        `earlier_events` are given for a turn that has run before. If they end in a partial reply, clients are told to
        erase it.
        """

        async def require_still_ours(_: Tx, now: TurnRow) -> None:
            if now.epoch != turn.row.epoch:
                raise Fenced

        access = Access(turn.row.organization, turn.request.key_id)
        try:
            if earlier_events:
                await self._database.read_committed(require_access, access)
                for segment in shown_text(earlier_events):
                    if segment >= turn.conversation.segment:
                        turn.journal.emit(TurnEvent(text_reset=TextReset(segment=segment)))
                turn.progress(Stage.STAGE_RESUMING, "Going on")
            async with self._revocations.guard(access):
                await _run_until_stopped(turn)
        except AccessEnded:
            turn.journal.abandoned = True
            with contextlib.suppress(Fenced):
                await self.cancel(turn.row.organization, turn.row.id, Author(), require_still_ours)
                log.info("cancelled a turn whose key or organization has ended")
        finally:
            turn.journal.abandoned = True

    def on_hint(self, turn_id: str) -> None:
        """Handle another replica's notification that it has written to a turn."""
        self._subscriptions.hint(turn_id)
        if turn_id in self._running:  # This replica runs the turn, so the other one may have cancelled it.
            self.poll_now.set()

    async def poll(self) -> None:
        """Renew leases and take over turns. Also check for other replicas' writes, since a notification can be lost."""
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
        """Stop the turns that this replica has lost, and take over those whose leases have run out."""
        held = self._epochs()

        async def read(tx: Tx) -> tuple[dict[str, int], bool]:
            return await turns.epochs(tx, list(held)) if held else {}, await turns.any_lease_ended(tx)

        epochs, any_to_claim = await self._database.read_committed(read)
        for turn_id, epoch in held.items():
            if epochs.get(turn_id) != epoch and not self._is_committing(turn_id):
                self._stop(turn_id, epoch)
        room = min(self._resources.settings.max_running_turns - len(self._running) - self._starting, CLAIMS_PER_POLL)
        if any_to_claim and self._taking_over and room > 0:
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
        """Whether a turn is in the middle of a commit. If so, it must not be stopped for a changed epoch.

        That commit may be what changed the epoch, by ending the turn. If not, it fails with Fenced anyway.
        """
        running = self._running.get(turn_id)
        return bool(running and running.journal and running.journal.committing)

    def _epochs(self) -> dict[str, int]:
        """Return the epoch (fencing token) of each turn that runs here, by turn id."""
        return {turn_id: running.turn.epoch for turn_id, running in self._running.items()}

    async def drain(self) -> None:
        """Shut down: reject new turns, release the running ones to other replicas, and end streams with DRAINING."""
        self._taking_over, self._draining = False, True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                while self._starting:
                    await asyncio.sleep(0.01)
        held = self._epochs()
        tasks = [running.task for running in self._running.values()]
        for turn_id in held:
            self._stop(turn_id)
        await asyncio.gather(*tasks, return_exceptions=True)
        if held:
            with contextlib.suppress(ServiceError):  # Then their leases will end by themselves.
                await self._database.write(turns.hand_over, held)
        self._subscriptions.close(draining())


async def _load(tx: Tx, turn: TurnRow) -> Start:
    checkpoint = Checkpoint.decode(await turns.load_checkpoint(tx, turn.id))
    return Start(checkpoint, await organizations.get(tx, turn.organization), await turns.events_after(tx, turn.id, 0))


async def _run_until_stopped(turn: TurnContext) -> None:
    """Run a turn until it pauses or ends. An error fails the turn, but Fenced, AccessEnded and outages are raised."""
    try:
        if slash_commands.is_command(turn.request.message):
            await slash_commands.run(turn)
        else:
            from workflow_copilot.copilot.agent import loop  # Most commands start a service and never get here.

            await loop.run(turn)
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


def _runner_lost_error() -> StreamError:
    message = "The service was interrupted again and again while working on this — please retry"
    return StreamError(message=message, retryable=True, code=ErrorCode.ERROR_CODE_RUNNER_LOST)


def _unreadable_error(problem: UnreadableCheckpoint) -> StreamError:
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
