"""Stores, finds and deletes runs. A run that is not stored is fetched from the organization's Skyvern."""

from dataclasses import replace
from functools import cache

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid, not_found
from workflow_copilot.incidents import grouping
from workflow_copilot.incidents.storing import ReadyRun, make_ready, store_run
from workflow_copilot.resources import Resources
from workflow_copilot.runs import task_steps
from workflow_copilot.runs.anomalies import profile_of
from workflow_copilot.runs.fetch import fetch_run
from workflow_copilot.runs.record import ENDED, MAX_ID_CHARS, PackedRun, has_data, pack, shrink
from workflow_copilot.skyvern.connection import is_connected
from workflow_copilot.skyvern.task_v2 import TASK_V2
from workflow_copilot.store import Tx, deletion, runs, workflows
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.store.runs import RunFilter as RunFilter
from workflow_copilot.store.runs import StoredRun
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow.secrets.redact import parse


async def record(resources: Resources, organization: Organization, run: Run) -> None:
    """Store a run, or replace the one with its id. Raises ServiceError if it is malformed or too large."""
    if not run.run_id:
        raise invalid("run.run_id", "is required")
    run, packed = await prepare(resources, organization, run)
    await store_run(resources, organization, await make_ready(resources, organization, run, packed), fetched=False)


async def store_fetched(resources: Resources, organization: Organization, run: Run | ReadyRun) -> None:
    """Store a run that was fetched from Skyvern, or what `prepare_fetched` has made of one."""
    ready = run if isinstance(run, ReadyRun) else await prepare_fetched(resources, organization, run)
    await store_run(resources, organization, ready, fetched=True)


async def prepare_fetched(resources: Resources, organization: Organization, run: Run) -> ReadyRun:
    """Make a fetched run ready to be stored. One that is too large is cut to fit, instead of being refused."""
    try:
        run, packed = await prepare(resources, organization, run, shortened=run.shortened)
    except ServiceError:  # Few runs need this, so the others are spared a call to a worker.
        run = await resources.workers.run(shrink, run, resources.settings.max_run_bytes)
        run, packed = await prepare(resources, organization, run, shortened=run.shortened)
    return await make_ready(resources, organization, run, packed)


async def get(resources: Resources, organization: Organization, run_id: str) -> Run:
    """Return a whole run, from the store or from Skyvern. Raises ServiceError if neither has it."""
    return (await find(resources, organization, run_id, whole=True)).run


async def find(resources: Resources, organization: Organization, run_id: str, *, whole: bool) -> StoredRun:
    """Return a stored run, whole or only its header.

    One that is missing, or was fetched unfinished, is fetched first.
    """
    if not run_id or len(run_id) > MAX_ID_CHARS or not run_id.isprintable():
        raise invalid("run_id", f"must be 1 to {MAX_ID_CHARS} printable characters")
    stored = await resources.database.read_committed(runs.find, organization.name, run_id, whole=whole)
    if stored is None and run_id in await resources.database.read_committed(
        runs.deleted_among, organization.name, [run_id]
    ):
        raise not_found("run", run_id)
    outdated = stored is None or (stored.fetched and stored.run.status not in ENDED)
    if outdated and (run := await fetch_run(resources, organization, run_id)):
        run.run_id = run_id
        await store_fetched(resources, organization, run)
        stored = await resources.database.read(runs.find, organization.name, run_id, whole=whole)
    if stored is None:
        error = not_found("run", run_id)
        if run_id.startswith("wr_") and not is_connected(resources.settings, organization):
            message = f"{error.message} here, and this organization is not connected to Skyvern, which may have it"
            raise ServiceError(error.reason, message, run_id=run_id)
        raise error
    return stored


async def text_that_ran(resources: Resources, organization: Organization, run: Run) -> str:
    """Return the text that a stored run executed, or "" if that is not known."""
    if not run.workflow_id:
        return ""
    return await resources.database.read(workflows.text_that_ran, organization.name, run) or ""


async def delete(resources: Resources, caller: Caller, run_id: str) -> None:
    """Erase a run, and any text that its incident took from it."""
    workflow_id = await deletion.write(resources.database, runs.delete, caller.org, run_id, caller.author)
    await resources.database.purge_deleted()
    if workflow_id:
        await grouping.rewrite_due(resources, workflow_id)


async def list_headers(
    resources: Resources, organization: Organization, wanted: RunFilter, page: PageRequest
) -> tuple[list[Run], str]:
    return await resources.database.read(runs.list_headers, organization.name, wanted, page)


async def prepare(
    resources: Resources, organization: Organization, run: Run, *, shortened: bool = False
) -> tuple[Run, PackedRun]:
    """Validate a run, and fold the steps of each task_v2 in it. Returns the folded run, and that run packed."""
    max_bytes = resources.settings.max_run_bytes
    packed, may_have_steps = await resources.workers.run(_pack_and_look, run, max_bytes, shortened)
    if not may_have_steps:
        return run, packed
    ran, quoted = await resources.database.read(_texts_of, organization.name, run)
    if ran is not None and TASK_V2 not in ran:  # The user's own labels only look like steps.
        return run, packed
    texts = [resources.text(organization.name, text) for text in quoted]
    run = await resources.workers.run(
        task_steps.folded, run, resources.text(organization.name, ran) if ran else None, texts
    )
    return run, await resources.workers.run(_pack, run, max_bytes, shortened)


def _pack(run: Run, max_bytes: int, shortened: bool) -> PackedRun:
    parse_once = cache(parse)
    packed = pack(run, max_bytes, shortened=shortened, parse=parse_once)
    if not has_data(run):
        return packed
    return replace(packed, profile=profile_of(run, packed.header.fell_back_block_labels, parse_once).to_bytes())


def _pack_and_look(run: Run, max_bytes: int, shortened: bool) -> tuple[PackedRun, bool]:
    return _pack(run, max_bytes, shortened), task_steps.may_have_steps(run)


async def _texts_of(tx: Tx, organization: str, run: Run) -> tuple[str | None, set[str]]:
    """Read the text that ran or, if that is not known, the texts that stand in for it."""
    ran = await workflows.text_that_ran(tx, organization, run) if run.workflow_id else None
    return ran, await workflows.texts_quoted_by(tx, organization, run) if ran is None else set()
