"""Finds what else was tried for the work of an incident's runs, here and in Skyvern.

A run's *line* is the runs that it is a rerun of. Its *twins* are the workflow's runs with the same inputs, such as one
that a person started again by hand, or the next run of a schedule. Twins do the same work, so only the latest is
started, and what the others had done counts as done by it. A good run ends that work, and its twins begin anew.

Twins are looked for in Skyvern, synced or not, from a day before the incident on. They are ignored if every block of
the published version only reads or was called safe. An erased twin is not seen, unless it was a rerun.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum, auto
from functools import partial

from workflow_copilot.incidents.reruns.published import Published
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.runs.record import ENDED
from workflow_copilot.skyvern import parallel
from workflow_copilot.skyvern.client import Skyvern, pages_of_runs
from workflow_copilot.skyvern.lenient import as_mapping, as_text
from workflow_copilot.skyvern.run_json import ListedRun, read_listed
from workflow_copilot.store import reruns, runs
from workflow_copilot.store.organizations import DAY_SECONDS
from workflow_copilot.store.reruns import Start
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.workflow.secrets.redact import parse

LOOK_BACK_MICROS = DAY_SECONDS * 10**6
"""How long before an incident's first run its runs' twins are looked for."""
READ_AT_ONCE = 50


class Outcome(Enum):
    GOOD = auto()
    WENT_WRONG = auto()
    CANCELLED = auto()
    RUNNING = auto()
    NOT_STORED = auto()
    """It ended without completing, and only Skyvern has it."""


@dataclass(frozen=True)
class Twin:
    run_id: str
    time: int
    outcome: Outcome
    incident_id: str = ""


async def list_all(request: Callable[[int], Awaitable[list[object]]]) -> dict[str, tuple[ListedRun, Json]]:
    """Read every page of one of Skyvern's lists of runs. Returns each run and its whole item, by the run's id."""
    return {
        run.run_id: (run, as_mapping(item))
        async for items in pages_of_runs(request)
        for item in items
        if (run := read_listed(item))
    }


class History:
    """A workflow's runs since shortly before an incident began. Call `read` first."""

    def __init__(self, resources: Resources, organization: str, skyvern: Skyvern, published: Published) -> None:
        self._resources, self._organization, self._skyvern = resources, organization, skyvern
        self._skyvern_id, self._defaults = published.copy.id, published.defaults
        self._starts: dict[str, Start] = {}
        self._rerun_of: dict[str, str] = {}
        self._keys: dict[str, str] = {}
        self._twins: dict[str, list[Twin]] = defaultdict(list)
        self._listed_runs: dict[str, ListedRun] = {}
        self.listed: dict[str, Json] = {}
        """The items of Skyvern's list, by their runs' ids."""
        self.retried_as: dict[str, str] = {}
        """The runs that Skyvern started again by itself, with a fallback credential, each with its new run."""
        self.labels: set[str] = set()
        """The labels of the blocks that the incident's runs executed."""

    async def read(self, incident: pb.Incident) -> None:
        read, since = self._resources.database.read, max(incident.first_time.ToMicroseconds() - LOOK_BACK_MICROS, 0)
        start = datetime.fromtimestamp(since / 1e6, UTC)
        listing = await list_all(partial(self._skyvern.list_workflow_runs, self._skyvern_id, start))
        self._listed_runs = {id: run for id, (run, _) in listing.items()}
        self.listed = {id: item for id, (_, item) in listing.items()}
        self.retried_as = {as_text(item.get("retried_from_workflow_run_id")): id for id, item in self.listed.items()}
        starts = await read(reruns.list_of_workflow, self._organization, self._skyvern_id)
        self._starts = {start.run_id: start for start in starts}
        self._rerun_of = {start.new_run_id: start.run_id for start in starts if start.new_run_id}

        stored = await read(reruns.list_run_ids_since, incident.workflow_id, incident.incident_id, since)
        for index in range(0, len(stored), READ_AT_ONCE):
            found = await read(runs.find_all, self._organization, stored[index : index + READ_AT_ONCE])
            await self._add_stored(list(found.values()), incident.incident_id, since)
        others = [run for run in self._listed_runs.values() if run.run_id not in self._keys]
        others = [run for run in others if (run.create_time or since) >= since]  # A gateway may drop the filter.
        erased = await read(runs.deleted_among, self._organization, [run.run_id for run in others])
        await parallel.map_calls(self._add_listed, [run for run in others if run.run_id not in erased])
        for twins in self._twins.values():
            twins.sort(key=lambda twin: (twin.time, twin.run_id))

    async def _add_stored(self, found: list[pb.Run], incident_id: str, since: int) -> None:
        keys = await self._resources.workers.run(_keys_of, [run.inputs_json for run in found], self._defaults)
        for run, key in zip(found, keys, strict=True):
            listed = self._listed_runs.get(run.run_id)
            times = (run.start_time, run.end_time, run.create_time)
            time = (listed and listed.create_time) or next(filter(None, (time.ToMicroseconds() for time in times)))
            if run.incident_id == incident_id:
                self.labels.update(block.label for block in run.blocks)
            elif time < since or run.copilot_test or (listed and run.status not in ENDED):
                continue  # Skyvern's list has the later word on a run that was stored unfinished.
            self._add(key, Twin(run.run_id, time, _outcome_of(run), run.incident_id))

    async def _add_listed(self, run: ListedRun) -> None:
        if (key := self._keys.get(self._rerun_of.get(run.run_id, ""))) is None:
            state = await self._skyvern.get_run(run.run_id) or await self._skyvern.get_run_details(run.run_id)
            inputs = as_mapping(state.get("run_request")).get("parameters") or state.get("parameters")
            (key,) = await self._resources.workers.run(_keys_of, [json.dumps(inputs)], self._defaults)
        outcome = Outcome.RUNNING if run.unfinished else Outcome.GOOD if run.completed else Outcome.NOT_STORED
        self._add(key, Twin(run.run_id, run.create_time or 0, outcome))

    def _add(self, key: str, twin: Twin) -> None:
        self._keys[twin.run_id] = key
        self._twins[key].append(twin)

    def line_of(self, run_id: str) -> list[str]:
        """List the runs that a run is a rerun of, the first try first."""
        line: list[str] = []
        while (run_id := self._rerun_of.get(run_id, "")) and run_id not in line:
            line.insert(0, run_id)
        return line

    def weigh_twins(self, run: pb.Run) -> tuple[str, list[str]]:
        """Say why a run is left to a twin. If it is not, return "" and the twins whose effects count as its own."""
        twins = self._twins.get(self._keys.get(run.run_id, ""), [])
        tried, is_later = [], True
        for twin in reversed(twins):
            if twin.run_id == run.run_id:
                is_later = False
            elif twin.outcome is Outcome.GOOD and not is_later:
                break
            elif why := self._why_left_to(twin, run, is_later):
                has = "the same inputs" if parse(run.inputs_json or "{}") else "no inputs either"
                return f"{'A later' if is_later else 'An earlier'} run, {twin.run_id}, has {has}, and {why}.", []
            else:
                tried.append(twin.run_id)
        return "", tried[::-1]

    def _why_left_to(self, twin: Twin, run: pb.Run, is_later: bool) -> str:
        if twin.outcome is Outcome.GOOD:
            return "completed"
        if twin.outcome is Outcome.RUNNING:
            return "is still running"
        if twin.outcome is Outcome.NOT_STORED:
            return "what it did is not known until it is synced"
        if (start := self._starts.get(twin.run_id)) and start.new_run_id not in self._keys:
            return "was started again, with an outcome that is not known"
        if is_later and twin.outcome is Outcome.WENT_WRONG:
            where = "" if twin.incident_id == run.incident_id else f", in incident {twin.incident_id}"
            return f"stands for both{where}"
        return ""


def _outcome_of(run: pb.Run) -> Outcome:
    if run.status not in ENDED:
        return Outcome.RUNNING
    if run.status == pb.RUN_STATUS_COMPLETED and not run.anomalies:
        return Outcome.GOOD
    return Outcome.WENT_WRONG if run.incident_id else Outcome.CANCELLED


def _keys_of(inputs: list[str], defaults: Json) -> list[str]:
    """Hash each run's inputs as the published version would take them, so that an added or removed one is ignored."""
    keys = []
    for text in inputs:
        given = as_mapping(parse(text))
        taken = {name: defaults.get(name) if given.get(name) is None else given[name] for name in defaults or given}
        keys.append(hashlib.sha256(json.dumps(taken, sort_keys=True).encode()).hexdigest())
    return keys
