"""Reports on a workflow's costs. A run's steps are fetched when first needed and then kept, so sync pays nothing."""

import asyncio
from collections import Counter

from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.runs.costs import measure
from workflow_copilot.runs.costs.blocks import MeasuredRun, block_costs
from workflow_copilot.runs.costs.totals import total_of
from workflow_copilot.skyvern import connection
from workflow_copilot.skyvern.chains import all_at_once
from workflow_copilot.skyvern.client import Skyvern, is_skyvern_error
from workflow_copilot.store import Tx, run_costs, runs, workflows
from workflow_copilot.store.organizations import Organization
from workflow_copilot.text import plural
from workflow_copilot.v1.activity_pb2 import RUN_STATUS_COMPLETED, Run
from workflow_copilot.v1.costs_pb2 import CostReport
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.workers.pool import CapExceeded, WorkerDied

MAX_RUNS = 20
MAX_CANDIDATES = 500
"""A sync does not store runs in the order in which they ran, so the sample is chosen from this many."""
RUNS_AT_ONCE = 3
FETCH_SECONDS = 20

_NO_RUNS = "No ended run of this workflow is stored, so there is nothing to measure."
_NOT_SKYVERNS = "only Skyvern's runs have steps"


async def cost_report(resources: Resources, organization: Organization, workflow_id: str, text: str) -> CostReport:
    """Report on the blocks of `text`, or of the latest version if it is empty. A fault of Skyvern's becomes a note."""
    name, database = organization.name, resources.database
    text = text or (await database.read(workflows.get, name, workflow_id)).yaml
    sample, stored_count = await database.read(_sample, name, workflow_id)
    measures = await database.read(run_costs.find, name, [header.run_id for header, _ in sample])
    wanted = [header.run_id for header, _ in sample if header.run_id not in measures and header.engine == "skyvern"]
    why_not = await _Fetcher(resources, organization, measures).fetch(wanted) if wanted else {}
    measured: list[MeasuredRun] = []
    reasons: Counter[str] = Counter()
    for header, ran in sample:
        if header.run_id not in measures:
            if not (stored := await database.read(runs.find, name, header.run_id, whole=True)):
                continue
            measures[header.run_id] = await resources.workers.run(measure.of_record, stored.run)
            reasons[why_not.get(header.run_id, _NOT_SKYVERNS)] += 1
        ran_text = resources.text(name, ran) if ran else None
        measured.append(MeasuredRun(measures[header.run_id], header.status == RUN_STATUS_COMPLETED, ran_text))
    report = CostReport(
        stored_run_count=stored_count,
        run_count=len(measured),
        failed_run_count=sum(not run.has_completed for run in measured),
        blocks=await resources.workers.run(block_costs, resources.text(name, text), measured),
        notes=[f"Steps, tokens and actions are missing for {plural(n, 'run')}: {why}." for why, n in reasons.items()],
    )
    if not measured:
        report.notes.append(_NO_RUNS)
    elif unknown := sum(run.ran is None for run in measured):
        report.notes.append(f"For {plural(unknown, 'run')} the version is not known, so blocks are matched by label.")
    report.total.CopyFrom(total_of(report, [block.label for block in report.blocks]))
    return report


async def _sample(tx: Tx, organization: str, workflow_id: str) -> tuple[list[tuple[Run, str | None]], int]:
    """Choose the latest runs, each with the text that ran. Half the places go to completed runs, if there are any."""
    await workflows.latest_version(tx, organization, workflow_id)
    headers, stored_count = await run_costs.latest_runs(tx, organization, workflow_id, MAX_CANDIDATES)
    headers.sort(key=lambda header: -header.start_time.ToMicroseconds())
    completed = [header for header in headers if header.status == RUN_STATUS_COMPLETED][: MAX_RUNS // 2]
    chosen = list({header.run_id: header for header in [*completed, *headers]}.values())[:MAX_RUNS]
    return [(header, await workflows.text_that_ran(tx, organization, header)) for header in chosen], stored_count


class _Fetcher:
    """Measures runs in Skyvern, and stores each as it comes, so that a later call goes on where this one stopped."""

    def __init__(self, resources: Resources, organization: Organization, measures: dict[str, bytes]) -> None:
        self._resources, self._organization, self._measures = resources, organization, measures
        self._slots = asyncio.Semaphore(RUNS_AT_ONCE)
        self._why_not: dict[str, str] = {}

    async def fetch(self, run_ids: list[str]) -> dict[str, str]:
        """Add the runs' measures to `measures`. Returns for each run a clause that says why it may have none."""
        why_not = "Skyvern did not give them in time, so ask again"
        try:
            async with (
                connection.connect(self._resources, self._organization) as skyvern,
                asyncio.timeout(FETCH_SECONDS),
            ):
                await all_at_once(self._fetch_one(skyvern, run_id) for run_id in run_ids)
        except TimeoutError:
            pass
        except ServiceError as error:
            if error.reason == ErrorReason.ERROR_REASON_SKYVERN_NOT_CONFIGURED:
                why_not = "the organization is not connected to Skyvern, which has them"
            elif is_skyvern_error(error):
                why_not = error.message.removesuffix(".")
            else:
                raise
        return dict.fromkeys(run_ids, why_not) | self._why_not

    async def _fetch_one(self, skyvern: Skyvern, run_id: str) -> None:
        database, organization = self._resources.database, self._organization.name
        async with self._slots:
            if not (stored := await database.read(runs.find, organization, run_id, whole=True)):
                return
            try:
                found = await measure.fetch(self._resources.workers, skyvern, stored.run)
            except (CapExceeded, WorkerDied):
                self._why_not[run_id] = "its record is too large to read"
                return
            except ServiceError as error:
                if error.reason != ErrorReason.ERROR_REASON_SKYVERN_REFUSED:
                    raise  # An outage holds for the other runs too.
                self._why_not[run_id] = error.message.removesuffix(".")
                return
            if found is None:
                self._why_not[run_id] = "Skyvern has no such run"
                return
            self._measures[run_id] = found
            await database.write(run_costs.put, organization, run_id, stored.content_hash, found)
