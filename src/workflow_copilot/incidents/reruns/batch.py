"""Implements RerunIncident: judges an incident's runs a few at a time, and starts those that are not held.

Nothing is started outside a call. One that runs out of time reports the rest as NOT_REACHED, and the next goes on.
"""

import asyncio
import contextlib
import time
from collections.abc import Collection

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.incidents.reruns import fitting, published
from workflow_copilot.incidents.reruns.following import Follower
from workflow_copilot.incidents.reruns.history import History
from workflow_copilot.incidents.reruns.holds import Judge, Judged
from workflow_copilot.incidents.reruns.starting import Starter, how_to_check
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import connection, run_settings
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.lenient import as_mapping
from workflow_copilot.store import Tx, incidents, reruns, workflows
from workflow_copilot.store.database import now_micros
from workflow_copilot.store.reruns import Start
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import Workflow
from workflow_copilot.workflow.secrets.redact import parse
from workflow_copilot.workflow.wording import advice, nearest, quote

MAX_SECONDS = 240
FOLLOW_SECONDS = 10
"""The most time that a call spends on asking how earlier new runs went."""
ANSWER_SECONDS = 3
SHARE_OF_DEADLINE = 0.8
"""How much of the time until the client's deadline a call works. The rest is for the last start, and the answer."""
JUDGED_AT_ONCE = 100


async def rerun_incident(
    resources: Resources, caller: Caller, request: pb.RerunIncidentRequest
) -> pb.RerunIncidentResponse:
    # The runs are listed first, so a new run that this call finds to have failed is not started by it as well.
    incident, workflow, run_ids = await resources.database.read(_read_incident, caller.org, request.incident_id)
    _require_among("run_ids", request.run_ids, run_ids, "the incident's runs")
    if chosen := set(request.run_ids):
        run_ids = [run_id for run_id in run_ids if run_id in chosen]
    _require_among("start_anyway_run_ids", request.start_anyway_run_ids, run_ids, "the runs to start")
    skyvern_id = published.skyvern_id_of(workflow)
    async with connection.connect(resources, caller.organization) as skyvern:
        version = await published.read_published(resources, caller.org, skyvern, skyvern_id)
        if request.published_digest not in ("", version.copy.digest):
            raise published.changed_error(skyvern_id)
        response = await resources.database.read(published.describe, workflow, incident, version.copy)
        batch = _Batch(resources, caller, request, skyvern, incident, version)
        response.stop_reason = await batch.work_on(run_ids)
        fitting.fit(response, await batch.results(run_ids))
    return response


async def _read_incident(tx: Tx, organization: str, incident_id: str) -> tuple[pb.Incident, Workflow, list[str]]:
    incident = await incidents.describe(tx, organization, incident_id)
    workflow = await workflows.get(tx, organization, incident.workflow_id)
    return incident, workflow, await reruns.list_run_ids(tx, incident_id)


def _require_among(field: str, named: Collection[str], run_ids: list[str], what: str) -> None:
    if unknown := set(named).difference(run_ids):
        raise invalid(field, f"names {quote(min(unknown))}, which is not one of {what}")


class _Batch:
    """The work of one call."""

    def __init__(
        self,
        resources: Resources,
        caller: Caller,
        request: pb.RerunIncidentRequest,
        skyvern: Skyvern,
        incident: pb.Incident,
        version: published.Published,
    ) -> None:
        self._database, self._caller, self._request = resources.database, caller, request
        self._skyvern, self._incident, self._published = skyvern, incident, version
        self._anyway, safe_blocks = set(request.start_anyway_run_ids), set(request.safe_block_labels)
        self._history = History(resources, caller.org, skyvern, version)
        self._follower = Follower(resources, caller.organization, skyvern)
        self._judge = Judge(resources, caller.organization, skyvern, version, self._history, safe_blocks)
        self._starter = Starter(resources, caller, skyvern, incident, version, bool(safe_blocks))
        self._versions: dict[int, Json] = {version.copy.version: version.answer}
        self._reruns: dict[str, pb.Rerun] = {}
        now = time.monotonic()
        self._latest_stop = now + ((caller.deadline or now + 10**6) - now) * SHARE_OF_DEADLINE

    async def work_on(self, run_ids: list[str]) -> str:
        """Judge and start runs until the time is up. Returns why it stopped early, if something went wrong."""
        await self._follow_earlier_starts()
        await self._history.read(self._incident)
        labels = self._published.labels | self._history.labels
        if unknown := sorted(set(self._request.safe_block_labels) - labels):
            hint = advice(nearest(unknown[0], labels))
            raise invalid("safe_block_labels", f"names {quote(unknown[0])}, which is no block of the workflow{hint}")

        seconds = min(self._request.max_seconds or MAX_SECONDS, MAX_SECONDS)
        stop_at, started = 0.0, await self._starts()
        in_order = sorted(run_ids, key=lambda run_id: run_id in started)  # Those are judged only to describe them.
        try:
            for index in range(0, len(in_order), JUDGED_AT_ONCE):
                page = await self._judge_in_time(in_order[index : index + JUDGED_AT_ONCE])
                # The time counts from here, so that every call makes progress, however slow the judging is.
                stop_at = stop_at or min(time.monotonic() + seconds, self._latest_stop)
                for judged in page:
                    self._reruns[judged.run.run_id] = judged.rerun
                    if judged.run.run_id not in started:
                        await self._settle(judged, stop_at)
                if time.monotonic() >= stop_at:
                    break
        except ServiceError as error:  # The caller must still hear which runs were started.
            return f"{error.message}."
        return ""

    async def _starts(self) -> dict[str, Start]:
        starts = await self._database.read(reruns.list_of_incident, self._caller.org, self._incident.incident_id)
        return {start.run_id: start for start in starts}

    async def _starts_once_answered(self) -> dict[str, Start]:
        """Read the starts, after a short wait for Skyvern's answer to any that another call has just sent."""
        wait_until = min(time.monotonic() + ANSWER_SECONDS, self._latest_stop)
        while True:
            starts, recent = await self._starts(), now_micros() - ANSWER_SECONDS * 10**6
            sent = {start.run_id for start in starts.values() if not start.new_run_id and start.request_time > recent}
            own = {rerun.run_id for rerun in self._reruns.values() if rerun.state == pb.RERUN_STATE_UNCONFIRMED}
            if sent <= own or time.monotonic() >= wait_until:
                return starts
            await asyncio.sleep(0.1)

    async def _follow_earlier_starts(self) -> None:
        starts = (await self._starts()).values()
        awaited = [start for start in starts if not start.new_run_id or start.result == pb.RERUN_RESULT_RUNNING]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(FOLLOW_SECONDS, (self._latest_stop - time.monotonic()) / 4)):
                await self._follower.follow(awaited)

    async def _judge_in_time(self, run_ids: list[str]) -> list[Judged]:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._latest_stop - time.monotonic()):
                return await self._judge.judge(run_ids)
        return []

    async def _settle(self, judged: Judged, stop_at: float) -> None:
        """Hold a run, or start it."""
        rerun = judged.rerun
        if any(hold.final or rerun.run_id not in self._anyway for hold in rerun.holds):
            rerun.state, rerun.held = pb.RERUN_STATE_HELD, True
        elif self._request.validate_only:
            rerun.state = pb.RERUN_STATE_READY
        else:
            settings = run_settings.given_settings(judged.listed, await self._version_that_ran(judged.run))
            await self._starter.start(rerun, as_mapping(parse(judged.run.inputs_json)), settings, stop_at)

    async def _version_that_ran(self, run: pb.Run) -> Json:
        """Fetch Skyvern's JSON for the version that a run executed. The published one stands in if unknown."""
        if (number := run.engine_version) and number not in self._versions:
            self._versions[number] = await self._skyvern.get_workflow(self._published.copy.id, number) or {}
        return self._versions.get(number) or self._published.answer

    async def results(self, run_ids: list[str]) -> list[pb.Rerun]:
        """List what became of each run. The stored starts have the last word, since other calls make them too."""
        starts = await self._starts_once_answered()
        found = [self._reruns.get(run_id) or pb.Rerun(run_id=run_id) for run_id in run_ids]
        for rerun in found:
            rerun.state = rerun.state or pb.RERUN_STATE_NOT_REACHED
            if (start := starts.get(rerun.run_id)) is None:
                continue
            rerun.new_run_id, rerun.result, rerun.held = start.new_run_id, start.result, False
            is_own = rerun.state == (pb.RERUN_STATE_STARTED if start.new_run_id else pb.RERUN_STATE_UNCONFIRMED)
            if not is_own:
                rerun.ClearField("holds")
                rerun.state = pb.RERUN_STATE_STARTED_BEFORE if start.new_run_id else pb.RERUN_STATE_UNCONFIRMED
                rerun.problem = (
                    "" if start.new_run_id else f"Skyvern has not confirmed the start. {how_to_check(start)}"
                )
        return found
