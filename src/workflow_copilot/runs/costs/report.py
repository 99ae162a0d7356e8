"""Reports on a workflow's costs. A run's steps are fetched when first needed and then kept, so sync pays nothing."""

from collections import Counter

from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.runs.costs import measure
from workflow_copilot.runs.costs.blocks import MeasuredRun, block_costs
from workflow_copilot.runs.costs.totals import total_of
from workflow_copilot.runs.fetch import fetch_for_each
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.errors import is_skyvern_error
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
    fetched, why_not = await _fetch_measures(resources, organization, wanted) if wanted else ({}, {})
    measures |= fetched
    measured: list[MeasuredRun] = []
    reasons: Counter[str] = Counter()
    failed = 0
    for header, ran in sample:
        if header.run_id not in measures:
            if not (stored := await database.read(runs.find, name, header.run_id, whole=True)):
                continue
            measures[header.run_id] = await resources.workers.run(measure.of_record, stored.run)
            reasons[why_not.get(header.run_id, _NOT_SKYVERNS)] += 1
        ran_text = resources.text(name, ran) if ran else None
        measured.append(MeasuredRun(measures[header.run_id], _went_well(header), ran_text))
        failed += header.status != RUN_STATUS_COMPLETED
    report = CostReport(
        stored_run_count=stored_count,
        run_count=len(measured),
        failed_run_count=failed,
        blocks=await resources.workers.run(block_costs, resources.text(name, text), measured),
        notes=[f"Steps, tokens and actions are missing for {plural(n, 'run')}: {why}." for why, n in reasons.items()],
    )
    if not measured:
        report.notes.append(_NO_RUNS)
    elif unknown := sum(run.ran is None for run in measured):
        report.notes.append(f"For {plural(unknown, 'run')} the version is not known, so blocks are matched by label.")
    report.total.CopyFrom(total_of(report, [block.label for block in report.blocks]))
    return report


def _went_well(header: Run) -> bool:
    """A run with wrong data, such as an empty table, says no more than a failed one of what is usually done."""
    return header.status == RUN_STATUS_COMPLETED and not header.anomalies


async def _sample(tx: Tx, organization: str, workflow_id: str) -> tuple[list[tuple[Run, str | None]], int]:
    """Choose the latest runs, each with the text that ran. Half the places go to good runs, if there are any."""
    await workflows.latest_version(tx, organization, workflow_id)
    headers, stored_count = await run_costs.latest_runs(tx, organization, workflow_id, MAX_CANDIDATES)
    headers.sort(key=lambda header: -header.start_time.ToMicroseconds())
    completed = [header for header in headers if _went_well(header)][: MAX_RUNS // 2]
    chosen = list({header.run_id: header for header in [*completed, *headers]}.values())[:MAX_RUNS]
    return [(header, await workflows.text_that_ran(tx, organization, header)) for header in chosen], stored_count


async def _fetch_measures(
    resources: Resources, organization: Organization, run_ids: list[str]
) -> tuple[dict[str, bytes], dict[str, str]]:
    """Measure runs in Skyvern. Returns the measures by run id, and for each other run a clause that says why not."""
    database, measures, why_not = resources.database, {}, {}

    async def fetch(skyvern: Skyvern, run_id: str) -> None:
        if not (stored := await database.read(runs.find, organization.name, run_id, whole=True)):
            return
        found = await _measure_or_why_not(resources, skyvern, stored.run)
        if isinstance(found, str):
            why_not[run_id] = found
        else:  # Each is stored as it comes, so that a later call goes on where this one stopped.
            measures[run_id] = found
            await database.write(run_costs.put, organization.name, run_id, stored.content_hash, found)

    why_unfinished = "Skyvern did not give them in time, so ask again"
    try:
        await fetch_for_each(resources, organization, run_ids, fetch, FETCH_SECONDS)
    except TimeoutError:
        pass
    except ServiceError as error:
        if error.reason == ErrorReason.ERROR_REASON_SKYVERN_NOT_CONFIGURED:
            why_unfinished = "the organization is not connected to Skyvern, which has them"
        elif is_skyvern_error(error):
            why_unfinished = error.message.removesuffix(".")
        else:
            raise
    return measures, dict.fromkeys(run_ids, why_unfinished) | why_not


async def _measure_or_why_not(resources: Resources, skyvern: Skyvern, run: Run) -> bytes | str:
    try:
        return await measure.fetch(resources.workers, skyvern, run) or "Skyvern has no such run"
    except (CapExceeded, WorkerDied):
        return "its record is too large to read"
    except ServiceError as error:
        if error.reason != ErrorReason.ERROR_REASON_SKYVERN_REFUSED:
            raise  # An outage holds for the other runs too.
        return error.message.removesuffix(".")
