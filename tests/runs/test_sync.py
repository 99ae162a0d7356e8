"""No run is missed or counted twice, whatever Skyvern and the replicas do."""

import asyncio
import threading
import time

import pytest
from prometheus_client import REGISTRY

from tests.support.account import COMPLETED, Account, failing
from tests.support.calls import eventually, refused
from tests.support.service import Process
from tests.support.skyvern import KEY, Fault, Reading, ago, entry
from tests.support.turns import WORKFLOW
from workflow_copilot.http_pool import Answer, HttpPool
from workflow_copilot.runs import repository
from workflow_copilot.runs.sync import REQUESTS_AT_ONCE, RUNS_AT_ONCE
from workflow_copilot.skyvern import client
from workflow_copilot.store import runs
from workflow_copilot.store.paging import LAST
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.workflow import load

LIST = "GET /v1/agents/runs"


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr("workflow_copilot.skyvern.client.RUNS_A_PAGE", 5)
    monkeypatch.setattr("workflow_copilot.runs.sync.OVERLAP_RUNS", 2)


async def test_the_first_sync_takes_the_finished_runs_of_linked_workflows_from_the_last_week(either_account):
    account = either_account
    wanted = {account.run(created_at=ago(days=6)), account.run(failing()), account.run(Reading("canceled"))}
    account.run(created_at=ago(days=8))
    account.run(Reading("running"))
    account.run(skyvern_id=account.skyvern.save(load(WORKFLOW)))
    account.run(failing(), listed={"debug_session_id": "ds_1"})
    assert (await account.sync()).run_count == 3
    assert (await account.sync()).run_count == 0
    assert await account.stored(workflow_id=account.workflow_id) == await account.stored() == wanted
    assert await account.requests_of_a_sync() == [LIST]


async def test_a_run_from_before_the_look_back_stays_out_when_it_is_the_newest(account):
    account.run(created_at=ago(days=8))
    assert [(await account.sync()).run_count for _ in range(2)] == [0, 0]


async def test_a_workflow_that_is_imported_later_gets_its_own_look_back(account):
    later = account.skyvern.save(load(WORKFLOW))
    early, _ = account.run(skyvern_id=later, created_at=ago(days=2)), account.run()
    await account.sync()
    workflow_id = await account.import_workflow(later)
    await account.sync()
    assert await account.stored(workflow_id=workflow_id) == {early}


async def test_a_slow_run_is_found_when_it_ends_pages_behind_newer_ones(either_account, small_pages):
    account = either_account
    slow = account.run(Reading("paused"), created_at=ago(days=3))
    await account.sync()
    newer = {account.run(created_at=ago(hours=hours)) for hours in range(12)}
    await account.sync()
    assert await account.stored() == newer
    assert await account.requests_of_a_sync() == [LIST, LIST]
    account.skyvern.runs[slow].readings = [failing()]
    assert (await account.incident()).sample_run_ids == [slow]
    assert await account.requests_of_a_sync() == [LIST]


async def test_runs_of_one_instant_and_one_that_is_listed_late_are_all_found(account, small_pages):
    instant, wanted = ago(minutes=1), set()
    for _ in range(3):
        wanted |= {account.run(created_at=instant) for _ in range(7)}
        await account.sync()
    wanted.add(account.run(created_at=ago(seconds=10)))
    await account.sync()
    wanted.add(account.run(created_at=ago(seconds=11)))
    await account.sync()
    assert await account.stored() == wanted


async def test_a_run_dated_in_the_future_hides_no_later_one(account):
    wanted = {account.run(created_at=ago(days=-1))}
    await account.sync()
    wanted.add(account.run())
    assert (await account.sync()).run_count == 1 and await account.stored() == wanted


@pytest.mark.parametrize("listed", [{}, {"retry_pending": False}])
async def test_a_run_that_waits_for_a_retry_counts_once_as_it_ends(account, listed):
    run_id = account.run(failing(retry_pending=True), listed=listed)
    await account.sync()
    assert not await account.stored() and not await account.incidents()
    account.skyvern.runs[run_id].readings = [COMPLETED]
    await account.sync()
    assert await account.stored(status="RUN_STATUS_COMPLETED") == {run_id} and not await account.incidents()


async def test_a_run_that_another_started_is_found(account):
    await account.sync()
    child = account.run(failing(), listed={"parent_workflow_run_id": "wr_0"})
    absent = {"detail": f"Task run not found {child}"}  # As real Skyvern says.
    account.skyvern.faults.append(Fault(f"GET /v1/runs/{child}(/timeline)?", 404, absent))
    output = {"workflow_run_id": child, "workflow_permanent_id": account.skyvern_id, "status": "queued"}
    account.run(Reading("completed", [entry("start", block_type="workflow_trigger", output=output)]))
    incident = await account.incident()
    assert (incident.sample_run_ids, incident.failed_block_label) == ([child], "pause")


async def test_a_run_that_was_fetched_before_is_counted_once(either_account):
    run_id = either_account.run(failing())
    await either_account.service.activity.GetRun(pb.GetRunRequest(run_id=run_id))
    await asyncio.gather(either_account.sync(), either_account.sync())
    assert (await either_account.incident()).run_count == 1


async def test_no_sync_brings_back_a_run_that_was_deleted_or_has_expired(account):
    deleted, expired = account.run(), account.run()
    await account.service.activity.GetRun(pb.GetRunRequest(run_id=deleted))
    await account.service.activity.DeleteRun(pb.DeleteRunRequest(run_id=deleted))
    await account.sync()
    assert await account.stored() == {expired}
    await account.service.database.write(runs.delete_older, LAST, 10)
    await account.sync()
    assert not await account.stored()


@pytest.mark.parametrize(
    ("route", "fault"),
    [
        ("", {"status": 200, "body": b"<html>"}),
        ("", {"status": 200, "body": {"run_id": "wr_1", "status": "dancing"}}),
        ("", {"status": 403}),
        ("/timeline", {"status": 500}),
        ("/timeline", {"status": 200, "body": {"not": "a list"}}),
    ],
)
async def test_an_unreadable_run_is_reported_and_stops_nothing_else(account, route, fault):
    before, bad, after = account.run(), account.run(), account.run()
    account.skyvern.faults.append(Fault(f"GET /v1/runs/{bad}{route}", **fault))
    (problem,) = (await account.sync()).problems
    assert (problem.run_id, problem.workflow_id, problem.will_retry) == (bad, account.workflow_id, True)
    assert await account.stored() == {before, after}
    account.skyvern.faults.clear()
    assert not (await account.sync()).problems and await account.stored() == {before, bad, after}


async def test_a_run_that_stays_unreadable_is_given_up(account):
    account.skyvern.faults.append(Fault(f"GET /v1/runs/{account.run()}", 200, b"?"))
    assert [(await account.sync()).problems[0].will_retry for _ in range(3)] == [True, True, False]
    assert await account.requests_of_a_sync() == [LIST]


async def test_unreadable_items_and_lists_stop_nothing_else(account):
    other = account.skyvern.save(load(WORKFLOW))
    workflow_id = await account.import_workflow(other)
    account.skyvern.faults.append(Fault(f"GET /v1/agents/{other}/runs", 500, times=1))
    theirs, undated = account.run(skyvern_id=other), account.run(listed={"created_at": 7})
    account.run(listed={"workflow_run_id": "../credentials"})
    assert {problem.workflow_id for problem in (await account.sync()).problems} == {"", workflow_id}
    assert await account.stored() == {undated}
    await account.sync()
    assert await account.stored() == {undated, theirs}


async def test_an_outage_ends_a_sync_and_the_next_goes_on(account):
    wanted = {account.run(failing()) for _ in range(10)}
    account.skyvern.faults.append(Fault(f"GET /v1/runs/{min(wanted)}", 502, times=1, until=(down := threading.Event())))
    syncing = asyncio.ensure_future(account.sync())
    await eventually(account.stored)
    account.skyvern.faults.append(Fault(".*", 502))
    down.set()
    with refused("UNAVAILABLE", "SKYVERN_UNAVAILABLE"):
        await syncing
    account.skyvern.faults.clear()
    assert (await account.incident()).run_count == 10 and await account.stored() == wanted


async def test_it_waits_as_long_as_a_busy_skyvern_asks_or_else_ends(account):
    run_id, began = account.run(), time.monotonic()
    account.skyvern.faults.append(Fault(f"GET /v1/runs/{run_id}", 429, headers={"retry-after": "1"}, times=1))
    assert (await account.sync()).run_count == 1 and time.monotonic() - began >= 1
    account.skyvern.faults.append(Fault(".*", 429, headers={"retry-after": "120"}))
    account.skyvern.requests.clear()
    with refused("UNAVAILABLE", "SKYVERN_UNAVAILABLE") as refusal:
        await account.sync()
    assert refusal.retry_after == 120 and len(account.skyvern.requests) == 1


async def test_runs_that_are_fetched_together_make_few_requests_at_once_and_read_their_version_once(
    either_account, monkeypatch
):
    account, request, under_way, most = either_account, HttpPool.request, 0, 0

    async def counted(*arguments):
        nonlocal under_way, most
        under_way += 1
        most = max(most, under_way)
        try:
            return await request(*arguments)
        finally:
            under_way -= 1

    monkeypatch.setattr(HttpPool, "request", counted)
    wanted = {account.run() for _ in range(RUNS_AT_ONCE + 5)}
    requests = await account.requests_of_a_sync()
    assert most == REQUESTS_AT_ONCE and requests.count(f"GET /v1/workflows/{account.skyvern_id}") == 1
    assert await account.stored() == wanted


async def test_without_skyvern_it_says_so(service):
    with refused("FAILED_PRECONDITION", "SKYVERN_NOT_CONFIGURED"):
        await service.activity.SyncRuns(pb.SyncRunsRequest())


async def test_polling_is_off_until_it_is_switched_on_and_its_lag_is_a_metric(start, skyvern, monkeypatch):
    monkeypatch.setattr("workflow_copilot.background.scheduler.POLL_SECONDS", 0.02)
    account = await Account.of(await start(skyvern_url=skyvern.url, sync_interval_seconds=0.02), skyvern)
    account.run()
    await asyncio.sleep(0.2)
    assert not skyvern.sent(LIST)
    await account.set(sync_runs=True)
    await eventually(account.stored)

    def lag():
        return REGISTRY.get_sample_value("workflow_copilot_sync_lag_seconds", {"organization": "default"})

    skyvern.faults.append(Fault(".*", 502))
    skyvern.requests.clear()
    await eventually(lambda: (lag() or 0) > 1)
    assert len(skyvern.requests) < 10  # It backs off. At the usual pace, there would be some 50.
    await account.set(sync_runs=False)
    await eventually(lambda: lag() is None)


@pytest.mark.slow
async def test_one_replica_syncs_and_another_takes_over(start, skyvern, postgres_url, model):
    settings = {"skyvern_url": skyvern.url, "lease_seconds": 1}
    async with Process(postgres_url, model.url, {"SKYVERN_API_KEY": KEY}, **settings) as first:
        account = await Account.of(first, skyvern)
        wanted = [account.run(failing()) for _ in range(10)]
        skyvern.faults.append(Fault(f"GET /v1/runs/{wanted[5]}", times=1, until=(never := threading.Event())))
        syncing = asyncio.ensure_future(account.sync())
        await eventually(account.stored)
        account.service = await start(postgres_url, **settings)
        await account.set(sync_runs=True)
        await asyncio.sleep(1.5)
        assert len(skyvern.sent(LIST)) == 1
        await first.kill()
        await asyncio.gather(syncing, return_exceptions=True)

        async def has_all():
            return await account.stored() == set(wanted)

        await eventually(has_all)
        never.set()
    assert (await account.incident()).run_count == 10


async def test_a_tight_rate_limit_slows_a_sync_and_does_not_end_it(account, monkeypatch):
    allowed = 7
    request, unavailable, left, refill_time = HttpPool.request, client.unavailable, allowed, None

    async def limited(*arguments):
        nonlocal left, refill_time
        if refill_time and time.monotonic() >= refill_time:
            left, refill_time = allowed, None
        if not left:
            refill_time = refill_time or time.monotonic() + 0.04
            return Answer(429, {}, b"")
        left -= 1
        return await request(*arguments)

    wanted = {account.run() for _ in range(2 * RUNS_AT_ONCE)}
    monkeypatch.setattr(HttpPool, "request", limited)
    monkeypatch.setattr(client, "unavailable", lambda message, _, **facts: unavailable(message, 0.05, **facts))
    assert (await account.sync()).run_count == len(wanted)


async def test_a_run_that_cannot_be_fetched_lets_no_later_one_overtake_an_earlier_one(account, monkeypatch):
    first, second, third = (account.run(created_at=ago(hours=hours)) for hours in (3, 2, 1))
    account.skyvern.faults.append(Fault(f"GET /v1/runs/{second}", 400))
    prepare, store, stored, third_is_ready = repository.prepare_fetched, repository.store_fetched, [], asyncio.Event()

    async def first_is_slow(resources, organization, run):
        ready = await prepare(resources, organization, run)
        if run.run_id == third:
            third_is_ready.set()
        else:
            await third_is_ready.wait()
            await asyncio.sleep(0.2)
        return ready

    async def noted(resources, organization, ready):
        stored.append(ready.run.run_id)
        await store(resources, organization, ready)

    monkeypatch.setattr(repository, "prepare_fetched", first_is_slow)
    monkeypatch.setattr(repository, "store_fetched", noted)
    await account.sync()
    assert stored == [first, third]
