"""Compares a completed run with its baseline, and teaches the baseline, in the transaction that stores the run.

That transaction holds the workflow's lock, so runs are judged one after another, on any number of replicas. Building a
baseline, and wording what is wrong, take a worker, and so raise NeedsWorker.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from cachetools import LRUCache

from workflow_copilot.incidents import grouping
from workflow_copilot.incidents.data_checks import history
from workflow_copilot.resources import Resources
from workflow_copilot.runs.anomalies import MIN_RUNS, Baseline, Deviation, Profile, describe, fingerprint
from workflow_copilot.runs.causes import Cause
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.store import Tx, run_data, runs, workflows
from workflow_copilot.store.database import now_micros
from workflow_copilot.store.paging import LAST
from workflow_copilot.store.run_data import BaselineRow, Standing
from workflow_copilot.v1.activity_pb2 import Anomaly, IncidentKind, Run
from workflow_copilot.workflow.text import WorkflowText, redactor_for
from workflow_copilot.workflow.wording import quote

_parsed: LRUCache[bytes, Baseline] = LRUCache(16)
"""The latest baselines by their stored form, which saves parsing. Observing changes one, so it is popped first."""


class NeedsWorker(Exception):
    """Ends a transaction that must be run again, once `work` has been awaited."""

    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self.work = work


@dataclass(frozen=True)
class Verdict:
    """What a baseline says of a run, and what the run makes of the baseline."""

    before: BaselineRow
    after: BaselineRow
    wrong: list[Deviation]
    standing: Standing
    confirmed_ages: list[int]
    """How many good runs ago each doubted run was, if it took those runs to be sure."""


def observe(row: BaselineRow, profile: Profile, time: int) -> Verdict:
    """Judge a run that ended at that time."""
    baseline = _parsed.pop(row.body, None) or Baseline.from_bytes(row.body)
    doubted, lacks_history = baseline.doubted_runs(), baseline.runs < MIN_RUNS
    deviations = baseline.observe(profile)
    is_meant = bool(deviations) and all(one.could_be_meant and one.block_label in row.edited for one in deviations)
    if is_meant:
        baseline.accept(profile)
    wrong = [] if is_meant else deviations
    ages = doubted.get(wrong[0].block_label) if wrong else None
    confirmed = ages if ages and not baseline.compare(profile) else []
    edited = row.edited if wrong else history.edited_after(row.edited, profile)
    after = BaselineRow(baseline.to_bytes(), edited, max(time, row.last_time))
    _parsed[after.body] = baseline
    is_doubted = not deviations and any(1 in held for held in baseline.doubted_runs().values())
    return Verdict(row, after, wrong, Standing(is_meant, is_doubted, lacks_history), confirmed)


class DataCheck:
    """The check of one run. It keeps what has been worked out for it, from one try of the transaction to the next."""

    def __init__(self, resources: Resources, organization: str, run: Run, profile: bytes) -> None:
        self._resources, self._organization, self._run = resources, organization, run
        self._packed, self._profile = profile, Profile.from_bytes(profile)
        self._version = history.version_of(run)
        self._built: history.Built | None = None
        self._cause: Cause | None = None
        self._verdict: Verdict | None = None

    async def judge(self, tx: Tx) -> Cause | None:
        """Return what is wrong with the run's data, if anything. May raise NeedsWorker."""
        workflow_id, time = self._run.workflow_id, runs.time_of(self._run) or now_micros()
        stored = await run_data.find_baseline(tx, workflow_id, self._version)
        # A run that comes long after its time is compared with those before it, and not with what is usual now.
        may_be_late = not stored or time < stored.last_time
        is_late = may_be_late and await run_data.is_mostly_after(tx, workflow_id, time)
        row = stored if stored and not is_late else await self._built_baseline(tx, time if is_late else LAST)

        if not (self._verdict and self._verdict.before == row):
            self._verdict = observe(row, self._profile, time)
        verdict, row = self._verdict, self._verdict.after
        if verdict.wrong:
            if not (self._cause and self._cause.fingerprint == fingerprint(verdict.wrong)):
                raise NeedsWorker(partial(self._describe, verdict.wrong))
            await confirm_doubts(tx, self._organization, self._run, self._cause, verdict.confirmed_ages, time)

        if may_be_late:
            await run_data.note_backlog(tx, workflow_id, time)
        if is_late:
            await run_data.delete_baselines(tx, workflow_id)  # The next one has this run in its place.
        elif stored:
            await run_data.update_baseline(tx, workflow_id, self._version, row)
        else:
            await run_data.add_baseline(tx, self._organization, workflow_id, self._version, row)
        return self._cause if verdict.wrong else None

    async def record(self, tx: Tx, cause: Cause | None) -> None:
        """Add the run to its workflow's history, once it has an outcome."""
        anomalies = cause.anomalies if cause else ()
        standing = self._verdict.standing if self._verdict else Standing()
        await run_data.add(tx, self._organization, self._run.run_id, anomalies, self._packed, standing)

    async def _built_baseline(self, tx: Tx, by_time: int) -> BaselineRow:
        """Return the baseline that was built for this run, unless the history has changed since."""
        past = await run_data.history(tx, self._run.workflow_id, by_time, self._run.run_id)
        if not past:
            return BaselineRow(b"", {}, 0)
        if self._built and self._built.past == past:
            return self._built.row
        raise NeedsWorker(partial(self._build, by_time))

    async def _build(self, by_time: int) -> None:
        self._built = await history.build(self._resources, self._organization, self._run, self._profile, by_time)

    async def _describe(self, deviations: list[Deviation]) -> None:
        self._cause = await find_cause(self._resources, self._organization, self._run, deviations)


async def confirm_doubts(tx: Tx, organization: str, run: Run, cause: Cause, ages: list[int], time: int) -> None:
    """Put into the incident the runs whose oddity might have been chance until now, so many good runs ago."""
    if not ages:
        return
    first = cause.anomalies[0]
    where = f"block {quote(first.block_label)}" + (f", at {first.path}," if first.path else "")
    description = f"The data of {where} is unusual, and a later run showed the same fault."
    anomaly = Anomaly(kind=first.kind, block_label=first.block_label, path=first.path, description=description)
    earlier = await run_data.history(tx, run.workflow_id, time, run.run_id)
    good = [past for past in earlier if not past.header.anomalies]
    for past in (good[-age] for age in ages if age <= len(good)):
        header = past.header
        could_be_doubted = history.version_of(header) == history.version_of(run) and not past.standing.accepted
        if could_be_doubted and await run_data.set_anomalies(tx, organization, header.run_id, [anomaly]):
            await grouping.group(tx, organization, header, cause)


async def find_cause(resources: Resources, organization: str, run: Run, deviations: list[Deviation]) -> Cause:
    """Put what is wrong with a run's data in words."""
    quoted = await resources.database.read_committed(workflows.texts_quoted_by, organization, run)
    texts = [resources.text(organization, text) for text in quoted]
    return await resources.workers.run(_cause_of, run, deviations, texts)


def _cause_of(run: Run, deviations: list[Deviation], texts: list[WorkflowText]) -> Cause:
    anomalies = describe(run, deviations, RunRedactor.of_whole_run(run, redactor_for(texts)))
    kind, label = IncidentKind.INCIDENT_KIND_WRONG_DATA, deviations[0].block_label
    return Cause(fingerprint(deviations), anomalies[0].description, kind, label, tuple(anomalies))
