"""Decides whether runs are held: by what `judging` finds that they would repeat, and by what else was tried."""

from collections.abc import Collection
from dataclasses import dataclass

from workflow_copilot.incidents.reruns.history import History
from workflow_copilot.incidents.reruns.judging import what_would_repeat
from workflow_copilot.incidents.reruns.published import Published
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import parallel, run_settings
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.run_json import is_id, read_listed
from workflow_copilot.store import runs
from workflow_copilot.store.organizations import Organization
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.workflow.wording import quote

MAX_TRIES = 100
"""The most earlier tries that are read for one run."""


@dataclass(frozen=True)
class Judged:
    run: pb.Run
    listed: Json
    """The run's item in Skyvern's list of runs, or {} if Skyvern does not have it."""
    rerun: pb.Rerun


@dataclass(frozen=True)
class Judge:
    """Judges runs of one incident on the published version, for one call."""

    resources: Resources
    organization: Organization
    skyvern: Skyvern
    published: Published
    history: History
    safe_blocks: Collection[str]

    @property
    def _may_act(self) -> bool:
        """Whether a new run can do anything that should not be done twice."""
        return not self.published.acting.issubset(self.safe_blocks)

    async def judge(self, run_ids: list[str]) -> list[Judged]:
        """Judge those of the runs that are still stored. Each one's final holds come first."""
        found = await self.resources.database.read(runs.find_all, self.organization.name, run_ids)
        prepared = await parallel.map_calls(self._prepare, found.values())
        text, tries = self.published.copy.yaml, [tries for _, tries in prepared]
        repeats = await what_would_repeat(self.resources, self.organization, text, tries, self.safe_blocks)
        for (judged, _), repeated in zip(prepared, repeats, strict=True):
            judged.rerun.MergeFrom(repeated)
            judged.rerun.holds.sort(key=lambda hold: not hold.final)
        return [judged for judged, _ in prepared]

    async def _prepare(self, run: pb.Run) -> tuple[Judged, list[pb.Run]]:
        """Find the holds that need no simulation, and the tries whose effects count, with the run itself last."""
        rerun = pb.Rerun(run_id=run.run_id, earlier_run_ids=self.history.line_of(run.run_id))
        if run.engine.lower() not in ("", "skyvern"):
            text = f"It ran on {quote(run.engine)}, and runs can be started only in Skyvern."
            rerun.holds.add(reason=pb.RERUN_HOLD_REASON_OTHER_ENGINE, description=text, final=True)
            return Judged(run, {}, rerun), [run]
        listed = self.history.listed.get(run.run_id, {})
        if not listed and run.engine_workflow_id:  # It waited in a queue for long, or was recorded by a client.
            listed = await self.skyvern.find_listed_run(run.engine_workflow_id, run.run_id)
        self._hold_by_listing(rerun, run, listed)
        return Judged(run, listed, rerun), [*await self._earlier_tries(rerun, run), run]

    def _hold_by_listing(self, rerun: pb.Rerun, run: pb.Run, listed: Json) -> None:
        hold, now, retried = rerun.holds.add, read_listed(listed), pb.RERUN_HOLD_REASON_RETRIED_BY_ENGINE
        if now and now.unfinished:
            hold(reason=retried, description="Skyvern is still running it, or will try it again.", final=True)
        elif now and now.completed and run.status != pb.RUN_STATUS_COMPLETED:
            hold(reason=retried, description="Skyvern has completed it since it was stored.", final=True)
        elif retry := self.history.retried_as.get(run.run_id):
            hold(reason=retried, description=f"Skyvern has already tried it again, as {retry}.", final=True)
        if is_id(parent := listed.get("parent_workflow_run_id")):
            text = f"Run {parent} started it. Started alone, it gives that run no result, and both may be run again."
            hold(reason=pb.RERUN_HOLD_REASON_CHILD_RUN, description=text)
        if run_settings.lacks_browser_headers(listed, self.published.answer):
            text = "It reached its browser with cdp_connect_headers of its own, which Skyvern does not show."
            hold(reason=pb.RERUN_HOLD_REASON_SETTINGS_LOST, description=text)

    async def _earlier_tries(self, rerun: pb.Rerun, run: pb.Run) -> list[pb.Run]:
        why_left, twins = self.history.weigh_twins(run) if self._may_act else ("", [])
        if why_left:
            rerun.holds.add(reason=pb.RERUN_HOLD_REASON_SAME_INPUTS, description=why_left)
        if not (wanted := list(dict.fromkeys([*rerun.earlier_run_ids, *twins]))):
            return []
        found = await self.resources.database.read(runs.find_all, self.organization.name, wanted[-MAX_TRIES:])
        if self._may_act and (missing := next((run_id for run_id in wanted if run_id not in found), "")):
            why = "has been erased" if len(wanted) <= MAX_TRIES else f"is not among the last {MAX_TRIES}"
            text = f"An earlier try, {missing}, {why}, so what it had done is not known."
            rerun.holds.add(reason=pb.RERUN_HOLD_REASON_INCOMPLETE_RECORD, description=text)
        return list(found.values())
