"""Starts a run again, at most once and at the organization's pace.

Skyvern has no idempotency key for a start. So the intent is stored first, under the run's id, and only the call that
stored it sends the request. The intent is withdrawn only if Skyvern surely did not act. If the answer is lost, the
intent stays for good, and the new run is looked for by the tag that was sent with it.

After an HTTP 429, every call waits as long as Skyvern asks. A call stops after three for one run, or after any fault
that would also strike the next. If the client leaves, the start that is under way is finished and recorded.
"""

import asyncio
import time
from dataclasses import dataclass

from workflow_copilot.caller import Caller
from workflow_copilot.catalog import copies
from workflow_copilot.errors import ServiceError, not_found
from workflow_copilot.incidents.reruns.published import Published, changed_error
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.errors import is_rate_limit, is_skyvern_error, surely_did_not_act
from workflow_copilot.store import Tx, event_log, jobs, reruns, workflows
from workflow_copilot.store.database import new_id, now_micros
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.reruns import Start
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.event_pb2 import Event, RerunChange, RerunChanged

TAG = "copilot_rerun"
BUSY_TRIES = 3
_ABOUT_ONE_RUN = ("400", "413", "422")
"""The statuses with which Skyvern refuses one run's inputs or settings. After any other, the next would fail too."""


@dataclass(frozen=True)
class Starter:
    """Starts runs of one incident, for one call."""

    resources: Resources
    caller: Caller
    skyvern: Skyvern
    incident: pb.Incident
    published: Published
    with_safe_blocks: bool

    async def start(self, rerun: pb.Rerun, inputs: Json, settings: Json, stop_at: float) -> None:
        """Start a run, and set its state. It stays NOT_REACHED if another call took it, or if `stop_at` came first.

        Raises ServiceError if no more runs should be tried.
        """
        busy = 0
        while await self._wait_for_turn(rerun.run_id, stop_at):
            await self._require_unchanged()
            # A client that leaves must not cut the request off from its intent, or from its answer.
            sending = asyncio.create_task(self._send(rerun, inputs, settings))
            try:
                await asyncio.shield(sending)
            except asyncio.CancelledError:
                await asyncio.gather(sending, return_exceptions=True)
                raise
            except ServiceError as error:
                busy += 1
                is_in_time = time.monotonic() + (error.retry_after or 0) < stop_at
                if not (_is_busy(error) and busy < BUSY_TRIES and is_in_time):
                    raise
            else:
                if sending.result():
                    return

    async def _wait_for_turn(self, run_id: str, stop_at: float) -> bool:
        read, organization = self.resources.database.read_committed, self.caller.org
        while time.monotonic() < stop_at and not await read(reruns.exists, organization, run_id):
            if not (seconds := await read(reruns.seconds_to_wait, organization)):
                return True
            await asyncio.sleep(min(seconds, stop_at - time.monotonic()))
        return False

    async def _require_unchanged(self) -> None:
        """Read the published version again, since Skyvern can edit a version in place."""
        judged = self.published.copy
        answer = await self.skyvern.get_workflow(judged.id)
        if answer == self.published.answer:
            return
        now = answer and await copies.read_copy(self.resources, answer)
        if not now or copies.revision_of(now) != copies.revision_of(judged):
            raise changed_error(judged.id)

    async def _send(self, rerun: pb.Rerun, inputs: Json, settings: Json) -> bool:
        """Store the intent, send the request, and settle the intent. Returns False if another call was quicker."""
        write, caller, copy = self.resources.database.write, self.caller, self.published.copy
        start = Start(rerun.run_id, new_id("rr"), copy.id, copy.version, now_micros())
        if not await write(self._claim, start, bool(rerun.holds)):
            return False
        try:
            new_run_id = await self.skyvern.start_version(copy.id, copy.version, inputs, settings, _tag_of(start))
        except ServiceError as error:
            if surely_did_not_act(error):
                await write(_withdraw, caller, start, (error.retry_after or 0) if _is_busy(error) else 0)
                rerun.state, rerun.problem = pb.RERUN_STATE_REFUSED, f"{error.message}."
                if error.metadata.get("http_status") in _ABOUT_ONE_RUN:
                    return True
                raise
            if not (new_run_id := await find_new_run(self.skyvern, start)):
                rerun.state, rerun.problem = pb.RERUN_STATE_UNCONFIRMED, f"{error.message}. {how_to_check(start)}"
                raise
        await write(confirm, caller.org, caller.author, start, new_run_id)
        rerun.state, rerun.new_run_id, rerun.problem = pb.RERUN_STATE_STARTED, new_run_id, ""
        return True

    async def _claim(self, tx: Tx, start: Start, is_held: bool) -> bool:
        organization, incident = self.caller.org, self.incident
        await workflows.latest_version(tx, organization, incident.workflow_id, lock=True)
        if await reruns.place_of(tx, organization, start.run_id) != (incident.workflow_id, incident.incident_id):
            raise not_found("run", start.run_id)  # It was erased, or recorded again, since it was judged.
        if await reruns.exists(tx, organization, start.run_id):
            return False
        await jobs.schedule(tx, jobs.Job(organization, "reruns"))
        if not await reruns.take_turn(tx, organization, self.resources.settings.rerun_interval_seconds):
            return False
        await reruns.add(tx, organization, start)
        changed = RerunChanged(
            change=RerunChange.RERUN_CHANGE_REQUESTED, started_anyway=is_held, with_safe_blocks=self.with_safe_blocks
        )
        await _log(tx, organization, self.caller.author, start, changed)
        return True


def _is_busy(error: ServiceError) -> bool:
    return is_rate_limit(error) or (error.metadata.get("http_status") == "503" and surely_did_not_act(error))


def _tag_of(start: Start) -> str:
    return f"{TAG}:{start.marker}"


def how_to_check(start: Start) -> str:
    return f"If Skyvern started it, the new run has the tag {_tag_of(start)}. It is never started again from here."


async def find_new_run(skyvern: Skyvern, start: Start) -> str:
    """Look for the run of a start whose answer was lost. Returns "" if it is not found, which proves nothing."""
    try:
        return await skyvern.find_tagged_run(start.skyvern_id, _tag_of(start))
    except ServiceError as error:
        if not is_skyvern_error(error):
            raise
    return ""


async def confirm(tx: Tx, organization: str, author: Author, start: Start, new_run_id: str) -> None:
    if await reruns.confirm(tx, organization, start, new_run_id):
        changed = RerunChanged(change=RerunChange.RERUN_CHANGE_STARTED, new_run_id=new_run_id)
        await _log(tx, organization, author, start, changed)


async def _withdraw(tx: Tx, caller: Caller, start: Start, pause_seconds: float) -> None:
    await reruns.pause(tx, caller.org, pause_seconds)
    if await reruns.withdraw(tx, caller.org, start):
        await _log(tx, caller.org, caller.author, start, RerunChanged(change=RerunChange.RERUN_CHANGE_REFUSED))


async def _log(tx: Tx, organization: str, author: Author, start: Start, changed: RerunChanged) -> None:
    workflow_id, changed.incident_id = await reruns.place_of(tx, organization, start.run_id)
    changed.run_id, changed.skyvern_version = start.run_id, start.skyvern_version
    await event_log.append(tx, organization, author, Event(workflow_id=workflow_id, rerun_changed=changed))
