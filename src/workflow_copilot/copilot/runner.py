"""Runs this replica's turns, keeps their leases, and takes over those of dead replicas.

A runner that cannot write simply lets go. Its lease then ends, and a takeover, perhaps by the same
replica, goes on from what the database really holds.
"""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from workflow_copilot import telemetry
from workflow_copilot.copilot.checkpoint import Checkpoint
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.copilot.endings import shown_text
from workflow_copilot.copilot.feeds import Feeds
from workflow_copilot.copilot.journal import Journal, Scribe
from workflow_copilot.copilot.play import MAX_CRASHES, give_up, play
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, organizations, turns
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.telemetry import log
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.turn_pb2 import Progress, Stage, TextReset, TurnEvent

POLL_SECONDS = 0.4
CLAIMS_PER_POLL = 100


@dataclass(frozen=True)
class Start:
    """What a stint on a turn starts from."""

    checkpoint: Checkpoint
    organization: Organization
    last_sequence: int
    unfinished_segments: list[int] = field(default_factory=list)
    started: TurnEvent | None = None
    """The first event of a turn that was admitted just now."""


@dataclass
class _Stint:
    turn: TurnRow
    task: asyncio.Task[None]
    renewed: float


class Runner:
    def __init__(self, resources: Resources, feeds: Feeds) -> None:
        self._resources = resources
        self._database = resources.database
        self._feeds = feeds
        self._scribe = Scribe(resources.database, feeds)
        self._stints: dict[str, _Stint] = {}
        self._background: list[asyncio.Task[None]] = []
        self._starting = 0
        self._taking_over = self._draining = False
        self._poll_now = asyncio.Event()
        self.lease_ms = int(resources.settings.lease_seconds * 1000)

    async def start(self, take_over: bool) -> None:
        self._taking_over = take_over
        if take_over and not self._database.shared:
            await self._database.write(turns.end_all_leases)
        jobs = self._scribe.run(), self._poll(), self._database.listen(self._hinted)
        self._background = [asyncio.create_task(job) for job in jobs]

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        """Hold a place for a turn that is about to be launched, or refuse it."""
        if self._draining:
            raise draining()
        if self._free_slots() <= 0:
            limit = self._resources.settings.max_running_turns
            message = f"This replica is running its limit of {limit:,} turns"
            raise ServiceError(ErrorReason.ERROR_REASON_OVERLOADED, message, retry_after=1, limit=limit)
        self._starting += 1
        try:
            yield
        finally:
            self._starting -= 1

    def _free_slots(self) -> int:
        return self._resources.settings.max_running_turns - len(self._stints) - self._starting

    def launch(self, turn: TurnRow, start: Start | None = None) -> None:
        """Run a turn whose lease this replica has just taken. Without `start`, that is loaded."""
        self.stop(turn.id)
        # A context of its own: the turn outlives the call that began it.
        task = asyncio.create_task(self._run(turn, start), context=contextvars.Context())
        self._stints[turn.id] = _Stint(turn, task, time.monotonic())
        telemetry.RUNNING_TURNS.inc()
        task.add_done_callback(lambda _: self._forget(turn))

    def stop(self, turn_id: str, epoch: int | None = None) -> None:
        stint = self._stints.get(turn_id)
        if stint and epoch in (None, stint.turn.epoch):
            stint.task.cancel()

    def _forget(self, turn: TurnRow) -> None:
        telemetry.RUNNING_TURNS.dec()
        if (stint := self._stints.get(turn.id)) and stint.turn is turn:
            del self._stints[turn.id]

    async def _run(self, turn: TurnRow, start: Start | None) -> None:
        def let_go(error: Exception) -> None:
            if isinstance(error, ServiceError) and error.retry_after:  # The store is in trouble: say so.
                self._feeds.interrupt(turn.id, error)
            log.warning("let go of a turn", turn_id=turn.id, exc_info=error)
            self.stop(turn.id, turn.epoch)

        try:
            if turn.crashes > MAX_CRASHES:
                last_sequence = await self._database.read(turns.last_sequence, turn)
                return await give_up(Journal(self._scribe, turn, last_sequence, let_go))
            resumed = start is None
            start = start or await self._database.read(_load, turn)
            with telemetry.span("turn", {"turn.id": turn.id}, parent=start.checkpoint.request.trace):
                telemetry.bind_log_ids(turn_id=turn.id, organization=turn.organization)
                with Journal(self._scribe, turn, start.last_sequence, let_go) as journal:
                    if resumed:
                        for segment in start.unfinished_segments:
                            journal.emit(TurnEvent(text_reset=TextReset(segment=segment)))
                        journal.emit(TurnEvent(progress=Progress(stage=Stage.STAGE_RESUMING, message="Going on")))
                    await play(TurnContext(self._resources, start.organization, journal, start.checkpoint))
        except Exception as error:
            let_go(error)

    def _hinted(self, turn_id: str) -> None:
        self._feeds.hint(turn_id)
        if turn_id in self._stints:  # Another replica wrote to a turn of ours, so it may have been cancelled.
            self._poll_now.set()

    async def _poll(self) -> None:
        """Hints are lost now and then, so everything that they announce is also looked for."""
        interval = min(POLL_SECONDS, self._resources.settings.lease_seconds / 5)
        while True:
            self._poll_now.clear()
            for turn_id in self._feeds.followed:
                if turn_id not in self._stints:
                    self._feeds.hint(turn_id)
            try:
                await self._renew_leases()
                await self._check_ownership_and_claim()
            except ServiceError:
                pass  # The driver has logged it, and readiness shows it.
            except Exception:
                log.exception("polling for turns failed")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(interval):
                    await self._poll_now.wait()

    async def _renew_leases(self) -> None:
        now = time.monotonic()
        third = self._resources.settings.lease_seconds / 3
        due = {turn_id: stint for turn_id, stint in self._stints.items() if now - stint.renewed > third}
        if due:
            held = {turn_id: stint.turn.epoch for turn_id, stint in due.items()}
            for turn_id in await self._database.write(turns.renew_leases, held, self.lease_ms):
                due[turn_id].renewed = now

    async def _check_ownership_and_claim(self) -> None:
        held = self._held()

        async def look(tx: Tx) -> tuple[dict[str, int], bool]:
            return await turns.epochs(tx, list(held)) if held else {}, await turns.any_lease_ended(tx)

        epochs, orphans = await self._database.glance(look)
        for turn_id, epoch in held.items():
            if epochs.get(turn_id) != epoch:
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

    def _held(self) -> dict[str, int]:
        return {turn_id: stint.turn.epoch for turn_id, stint in self._stints.items()}

    async def drain(self) -> None:
        """Take no more turns, hand over the running ones at once, and tell streams to attach elsewhere."""
        self._taking_over, self._draining = False, True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                while self._starting:
                    await asyncio.sleep(0.01)
        held = self._held()
        tasks = [stint.task for stint in self._stints.values()] + self._background
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if held:
            with contextlib.suppress(ServiceError):  # Then their leases will end by themselves.
                await self._database.write(turns.hand_over, held)
        self._feeds.close(draining())


def draining() -> ServiceError:
    return ServiceError(ErrorReason.ERROR_REASON_DRAINING, "This replica is shutting down", retry_after=0.1)


async def _load(tx: Tx, turn: TurnRow) -> Start:
    checkpoint = Checkpoint.model_validate_json(await turns.load_checkpoint(tx, turn.id))
    events = await turns.events_after(tx, turn.id, 0)
    unfinished = [segment for segment in shown_text(events) if segment >= checkpoint.segment]
    return Start(checkpoint, await organizations.get(tx, turn.organization), events[-1].sequence, unfinished)
