"""When a run's pages are fetched, how long they are kept, and what erases them."""

import pytest

from tests.support.portal import CSRF, PASSWORD, WORKFLOW, PortalAccount, RecordedRun, portal_run
from tests.support.skyvern import Fault
from workflow_copilot.browser.chain import unpack
from workflow_copilot.runs import chains
from workflow_copilot.skyvern import chains as in_skyvern
from workflow_copilot.store import chains as stored_chains
from workflow_copilot.store import deletion, organizations, runs
from workflow_copilot.store.database import now_micros
from workflow_copilot.v1.activity_pb2 import DeleteRunRequest, GetRunRequest, RecordRunRequest, Run
from workflow_copilot.v1.workflow_pb2 import DeleteWorkflowRequest

CONTENT = r"GET /v1/artifacts/\w+/content"


@pytest.fixture
async def portal(start, skyvern, database_url):
    return await PortalAccount.of(await start(database_url, skyvern_url=skyvern.url), skyvern, WORKFLOW)


async def default(portal):
    return portal.service.resources, await portal.service.database.read(organizations.get, "default")


async def get(portal, *run_ids, seconds=30):
    portal.skyvern.requests.clear()
    return await chains.get(*await default(portal), run_ids, seconds)


async def rows(portal):
    found = await portal.service.database.read(lambda tx: tx.all("SELECT run_id FROM run_chains"))
    return {row["run_id"] for row in found}


async def test_pages_are_fetched_once_when_first_needed_and_stored_without_secrets(portal):
    (run_id,) = await portal.add(portal_run())
    assert not await rows(portal)
    (kept,) = await get(portal, run_id)
    # The run, its timeline and its list of artifacts, and then each page and what was visible.
    assert len(portal.skyvern.requests) == 3 + 3 * 2
    chain = unpack(kept.packed)
    assert [page.block for page in chain.pages] == ["sign_in", "open_invoice", "read"]
    assert PASSWORD not in chain.model_dump_json() and CSRF not in chain.model_dump_json()
    assert await get(portal, run_id) == [kept] and not portal.skyvern.requests


async def test_it_is_remembered_for_a_while_that_a_run_has_no_pages(portal, monkeypatch):
    (run_id,) = await portal.add(RecordedRun().block("sign_in", engine="skyvern-3.0"))
    (kept,) = await get(portal, run_id)
    assert (kept.packed, kept.why_none) == (b"", "Skyvern recorded no pages, on engine 3.0")
    assert await get(portal, run_id) == [kept] and not portal.skyvern.requests
    monkeypatch.setattr(stored_chains, "NONE_MICROS", 0)
    assert await get(portal, run_id) == [kept] and portal.skyvern.requests


@pytest.mark.parametrize(
    ("fault", "why"),
    [(Fault(CONTENT), "HTTP 503"), (Fault(CONTENT, 403), "HTTP 403"), (Fault(CONTENT, delay=2), "in time")],
)
async def test_a_fault_of_skyvern_is_not_remembered(portal, fault, why):
    (run_id,) = await portal.add(portal_run())
    portal.skyvern.faults.append(fault)
    assert why in (await get(portal, run_id, seconds=0.2 if fault.delay else 30))[0].why_none
    portal.skyvern.faults.clear()
    assert (await get(portal, run_id))[0].packed


async def test_a_run_that_skyvern_or_the_store_lacks_says_so(portal):
    for run_id, status in (("ours", "RUN_STATUS_COMPLETED"), ("busy", "RUN_STATUS_RUNNING")):
        await portal.service.activity.RecordRun(RecordRunRequest(run=Run(run_id=run_id, status=status)))
    reasons = [kept.why_none for kept in await get(portal, "ours", "busy", "gone")]
    assert reasons == ["Skyvern does not have the run", "the run has not ended", "the run is no longer stored"]


async def test_with_no_skyvern_the_reason_says_so(service):
    organization = await service.database.read(organizations.get, "default")
    (kept,) = await chains.get(service.resources, organization, ["wr_1"], 30)
    assert "not connected to Skyvern" in kept.why_none


async def test_a_page_that_is_too_large_is_missing_and_the_others_are_kept(portal, monkeypatch):
    run = portal_run()
    run.artifacts[0]["content"] += " " * 5000
    (run_id,) = await portal.add(run)
    monkeypatch.setattr(in_skyvern, "MAX_PAGE_BYTES", 5000)
    pages = unpack((await get(portal, run_id))[0].packed).pages
    assert [page.missing for page in pages] == ["the page was too large to keep", "", ""]


async def test_a_workflow_keeps_only_its_newest_chains(portal, monkeypatch):
    monkeypatch.setattr(stored_chains, "MAX_A_WORKFLOW", 2)
    other = await PortalAccount.of(portal.service, portal.skyvern, WORKFLOW)
    run_ids = [*await other.add(portal_run()), *await portal.add(portal_run(), portal_run(), portal_run())]
    for run_id in run_ids:
        await get(portal, run_id)
    assert await rows(portal) == set(run_ids) - {run_ids[1]}


async def test_a_sample_has_different_inputs_first_and_runs_without_pages_last(portal):
    run_ids = await portal.add(RecordedRun(), *map(portal_run, ["INV-1001", "INV-1001", "INV-1002", "INV-1003"]))
    await get(portal, run_ids[0])
    assert await chains.sample(*await default(portal), run_ids, 9) == [run_ids[index] for index in (1, 3, 4, 2, 0)]
    assert await chains.sample(*await default(portal), run_ids, 2) == [run_ids[1], run_ids[3]]


@pytest.mark.parametrize("how", ["run", "workflow", "retention", "recorded anew"])
async def test_pages_go_with_their_run(portal, how):
    (run_id,) = await portal.add(portal_run())
    service, (kept,) = portal.service, await get(portal, run_id)
    before = await service.database.read(runs.find, "default", run_id, whole=True)
    assert await rows(portal) == {run_id}
    if how == "run":
        await service.activity.DeleteRun(DeleteRunRequest(run_id=run_id))
    elif how == "workflow":
        await service.workflows.DeleteWorkflow(DeleteWorkflowRequest(workflow_id=portal.workflow_id))
    elif how == "retention":
        await deletion.write(service.database, runs.delete_older, now_micros() + 1, 10)
    else:
        run = (await service.activity.GetRun(GetRunRequest(run_id=run_id))).run
        run.error = "It failed after all"
        await service.activity.RecordRun(RecordRunRequest(run=run))
    # Nor does a fetch that was under way bring them back.
    assert not await service.database.write(stored_chains.put, "default", kept, before.content_hash)
    assert not await rows(portal)
