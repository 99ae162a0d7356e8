"""Gives the chains of pages of stored runs. Each is fetched from Skyvern when first needed, so sync pays nothing."""

from collections.abc import Sequence

from workflow_copilot.browser.chain import Source, pack
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.runs.fetch import fetch_for_each, fold
from workflow_copilot.runs.record import ENDED, failed_block
from workflow_copilot.runs.redaction import results_of, secrets_of
from workflow_copilot.skyvern import chains as in_skyvern
from workflow_copilot.skyvern.capture import ending
from workflow_copilot.skyvern.chain_steps import Step
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.errors import is_skyvern_error
from workflow_copilot.store import Tx, chains, runs, workflows
from workflow_copilot.store.chains import RunChain as RunChain
from workflow_copilot.store.organizations import Organization
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.workers.pool import CapExceeded, WorkerDied
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.secrets.redact import parse
from workflow_copilot.workflow.text import redactor_for

MAX_PACKED_BYTES = 2 << 20
MAX_COMPARED = 50
"""How many runs `sample` reads to find those with different inputs."""

_TOO_LARGE = "its pages are too large to keep"
_NOT_STORED = "the run is no longer stored"


async def get(
    resources: Resources, organization: Organization, run_ids: Sequence[str], seconds: float
) -> list[RunChain]:
    """Return the chain of each run, or why it has none. Those not stored yet are fetched, for at most `seconds`."""
    found = await resources.database.read(chains.find, organization.name, list(run_ids))

    async def fetch(skyvern: Skyvern, run_id: str) -> None:
        try:
            found[run_id] = await _fetch_and_store(resources, organization.name, skyvern, run_id)
        except ServiceError as error:
            if not is_skyvern_error(error):
                raise
            found[run_id] = RunChain(run_id, why_none=f"its pages could not be read ({error.message})")

    why_not = "Skyvern did not give its pages in time"
    if wanted := [run_id for run_id in dict.fromkeys(run_ids) if run_id not in found]:
        try:
            await fetch_for_each(resources, organization, wanted, fetch, seconds)
        except TimeoutError:
            pass
        except ServiceError as error:
            if error.reason != ErrorReason.ERROR_REASON_SKYVERN_NOT_CONFIGURED:
                raise
            why_not = "the organization is not connected to Skyvern, which has the pages"
    return [found.get(run_id) or RunChain(run_id, why_none=why_not) for run_id in run_ids]


async def sample(resources: Resources, organization: Organization, run_ids: Sequence[str], limit: int) -> list[str]:
    """Choose up to `limit` of some runs: first those with different inputs, and last those known to have no pages."""
    return await resources.database.read(_sample, organization.name, list(run_ids), limit)


async def _sample(tx: Tx, organization: str, run_ids: list[str], limit: int) -> list[str]:
    without_pages = await chains.without_pages(tx, organization, run_ids)
    candidates = [run_id for run_id in run_ids if run_id not in without_pages]
    by_inputs: dict[str, str] = {}
    for run_id in candidates[:MAX_COMPARED]:
        if len(by_inputs) < limit and (stored := await runs.find(tx, organization, run_id, whole=True)):
            by_inputs.setdefault(stored.run.inputs_json, run_id)
    return list(dict.fromkeys([*by_inputs.values(), *candidates, *run_ids]))[:limit]


async def _fetch_and_store(resources: Resources, organization: str, skyvern: Skyvern, run_id: str) -> RunChain:
    stored, ran, quoted = await resources.database.read(_read_run, organization, run_id)
    if stored is None or stored.run.status not in ENDED:
        return RunChain(run_id, why_none="the run has not ended" if stored else _NOT_STORED)
    texts = {text: resources.text(organization, text) for text in quoted}
    try:
        kept = await _fetch(resources, skyvern, stored.run, texts.get(ran or ""), list(texts.values()))
    except CapExceeded:
        kept = RunChain(run_id, why_none=_TOO_LARGE)
    except WorkerDied:
        return RunChain(run_id, why_none="its pages could not be read")
    is_stored = await resources.database.write(chains.put, organization, kept, stored.content_hash)
    return kept if is_stored else RunChain(run_id, why_none=_NOT_STORED)


async def _read_run(tx: Tx, organization: str, run_id: str) -> tuple[runs.StoredRun | None, str | None, set[str]]:
    """Read a run, the text that ran if it is known, and all the texts whose secrets its pages may have."""
    stored = await runs.find(tx, organization, run_id, whole=True)
    if stored is None or not stored.run.workflow_id:
        return stored, None, set()
    ran = await workflows.text_that_ran(tx, organization, stored.run)
    return stored, ran, await workflows.texts_quoted_by(tx, organization, stored.run)


async def _fetch(
    resources: Resources, skyvern: Skyvern, run: Run, ran: WorkflowText | None, texts: list[WorkflowText]
) -> RunChain:
    if not (found := await skyvern.get_run_with_timeline(run.run_id, run.engine_workflow_id)):
        return RunChain(run.run_id, why_none="Skyvern does not have the run")
    state, timeline = found
    folded = fold(state, timeline)
    failed = None if run.copilot_test else failed_block(run)
    if failed and (page := await resources.workers.run(ending.page_of_failure, folded, failed.label)):
        source, recording = Source.FAILURE, in_skyvern.Recording([Step(page.block, 0, captured=page)], {}, [])
    else:
        source = Source.TEST if run.copilot_test else Source.MODEL
        recording = await in_skyvern.fetch(resources.workers, skyvern, run.run_id, timeline, folded, ran)
    return await resources.workers.run(_build, recording, run, texts, source)


def _build(recording: in_skyvern.Recording, run: Run, texts: list[WorkflowText], source: Source) -> RunChain:
    known = secrets_of(run, results_of(run)) | redactor_for(texts).values
    inputs = parse(run.inputs_json)
    chain = in_skyvern.build(
        recording, known, inputs if isinstance(inputs, dict) else {}, list(run.typed_passwords), source
    )
    if not any(page.html for page in chain.pages):
        return RunChain(run.run_id, why_none=chain.pages[0].missing if chain.pages else "the run opened no page")
    packed = pack(chain)
    return (
        RunChain(run.run_id, packed) if len(packed) <= MAX_PACKED_BYTES else RunChain(run.run_id, why_none=_TOO_LARGE)
    )
