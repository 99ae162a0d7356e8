"""One organization never waits behind another. Work is held open here, and nothing is timed."""

import asyncio
import contextlib
import json
import os
import sys

import pytest

from tests.support import jobs
from tests.support.calls import eventually, refused
from tests.support.sketch import ENDLESS, block, workflow
from tests.support.turns import DONE, HANG, WORKFLOW, kind, open_turn, read_until, send, watch, whole
from workflow_copilot.copilot import events
from workflow_copilot.errors import ServiceError
from workflow_copilot.server import limits
from workflow_copilot.settings import Settings
from workflow_copilot.v1.conversion_pb2 import ConvertYamlRequest, DryRunRequest
from workflow_copilot.v1.copilot_pb2 import CancelTurnRequest, WatchTurnRequest
from workflow_copilot.v1.turn_pb2 import ERROR_CODE_LIMIT_EXCEEDED
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest
from workflow_copilot.workers import fairness
from workflow_copilot.workers.pool import CapExceeded

NOISY, CALM = [("x-org", "noisy")], [("x-org", "calm")]


@pytest.fixture
def shared(start):
    async def start_shared(**settings):
        service = await start(organization_header="x-org", **settings)
        for metadata in (NOISY, CALM):
            await service.workflows.ListWorkflows(ListWorkflowsRequest(), metadata=metadata)
        return service

    return start_shared


@pytest.fixture
async def spin(tmp_path):
    """Gives an organization endless jobs, and returns a function that counts those that have started."""
    tasks = []

    async def job(service, organization, file):
        fairness.set_tenant(organization)
        await service.resources.workers.run(jobs.spin, str(file))

    def add(service, organization, count):
        files = [tmp_path / f"{organization}-{number}" for number in range(count)]
        tasks.extend(asyncio.create_task(job(service, organization, file)) for file in files)
        return lambda: sum(file.exists() for file in files)

    yield add
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def convert(service, metadata, text=WORKFLOW):
    return service.conversion.ConvertYaml(ConvertYamlRequest(yaml=text), metadata=metadata)


async def test_alone_an_organization_has_every_worker(start, spin):
    started = spin(await start(workers=3), "default", 5)
    await eventually(lambda: started() == 3)


@pytest.mark.parametrize("workers", [1, 2])
async def test_beside_another_organization_it_still_has_every_worker_and_the_other_does_not_wait(
    shared, spin, model, workers
):
    service = await shared(workers=workers)
    started = spin(service, "noisy", 5)
    await eventually(lambda: started() == workers)
    model.play(DONE)
    assert kind((await send(service, metadata=CALM))[-1]) == "completed"
    assert started() == workers


async def test_several_noisy_organizations_still_leave_a_worker(shared, spin):
    service = await shared()
    for name in ("noisy", "loud", "rowdy"):
        await eventually(spin(service, name, 2))
    assert (await convert(service, CALM)).valid


async def test_calls_and_turns_are_charged_to_their_organization(shared, model, monkeypatch):
    service, charged, place = await shared(), set(), fairness.FairQueue.place
    monkeypatch.setattr(fairness.FairQueue, "place", lambda self, to: charged.add(to.organization) or place(self, to))
    model.play(DONE)
    await send(service, metadata=CALM)
    assert charged == {"calm"}


async def test_an_organization_gets_the_worker_that_it_used_last(shared):
    workers = (await shared()).resources.workers

    async def pid(organization):
        fairness.set_tenant(organization)
        return await workers.run(jobs.pid)

    first = [await pid("noisy"), await pid("calm")]
    assert len({*first, os.getpid()}) == 3
    assert [await pid("calm"), await pid("calm"), await pid("noisy")] == [first[1], first[1], first[0]]


async def test_a_call_that_would_wait_long_for_a_worker_is_refused(shared, spin, monkeypatch):
    monkeypatch.setattr(fairness, "MAX_WAIT_SECONDS", 0.1)
    service = await shared()
    started = spin(service, "noisy", 4)
    await eventually(started)
    with refused("RESOURCE_EXHAUSTED", "OVER_SHARE") as refusal:
        await convert(service, NOISY)
    assert refusal.retry_after and refusal.metadata == {"resource": "workers", "limit": "2"}


async def test_a_job_stops_when_its_caller_has_gone(start):
    service = await start(workers=1)
    pid = await service.resources.workers.run(jobs.pid)
    leaving = service.conversion.DryRun(
        DryRunRequest(yaml=workflow(block("open", "navigation", url="https://shop.example", navigation_goal=ENDLESS)))
    )
    await eventually(lambda: service.resources.workers._queue._running)
    leaving.cancel()
    assert await service.resources.workers.run(jobs.pid) != pid


async def test_work_past_the_time_cap_is_refused_by_name(start):
    service = await start(max_job_seconds=0.000_001)
    with refused("INVALID_ARGUMENT", "LIMIT_EXCEEDED") as refusal:
        await send(service, "word " * 20_000)
    assert "time cap" in refusal.message


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
async def test_the_memory_limit_caps_the_services_jobs(start):
    service = await start(memory_limit_bytes=1 << 30)
    with pytest.raises(CapExceeded, match="memory cap of 128 MiB"):
        await service.resources.workers.run(jobs.allocate, 200 << 20)
    code = workflow(block("add", "code", code="return {'sum': 1 + 2}"))
    assert json.loads((await service.conversion.DryRun(DryRunRequest(yaml=code))).steps[0].output_json) == {"sum": 3}


async def test_a_turn_whose_work_passes_the_cap_ends_in_a_typed_error(service, model, monkeypatch):
    async def endless(_):
        await service.resources.workers.run_capped(jobs.one_endless_operation, seconds=0.05, memory_bytes=1 << 30)

    monkeypatch.setattr("workflow_copilot.copilot.draft.DraftChecker.checked", endless)
    error = (await send(service))[-1].error
    assert error.code == ERROR_CODE_LIMIT_EXCEEDED and "time cap" in error.message


@pytest.mark.parametrize(("limit", "resource"), [("max_open_calls", "calls"), ("max_running_turns", "turns")])
async def test_past_its_share_an_organization_is_refused_and_others_are_not(shared, model, limit, resource):
    service = await shared(**{limit: 4})
    model.play(HANG, HANG, HANG, DONE)
    streams = [open_turn(service, metadata=NOISY) for _ in range(3)]
    for stream in streams:
        await read_until(stream, "text_delta")
    with refused("RESOURCE_EXHAUSTED", "OVER_SHARE") as refusal:
        await send(service, metadata=NOISY)
    assert refusal.retry_after and refusal.metadata == {"resource": resource, "limit": "3"}
    assert kind((await send(service, metadata=CALM))[-1]) == "completed"


async def test_large_requests_do_not_queue_up_past_the_share_of_bytes(shared, spin):
    service, large = await shared(max_bytes_in_flight=1_000_000), WORKFLOW + "#" * 300_000
    started = spin(service, "noisy", 2)
    await eventually(lambda: started() == 2)
    calls = [asyncio.ensure_future(convert(service, NOISY, large)) for _ in range(10)]
    await eventually(lambda: sum(call.done() for call in calls) >= 8)
    for call in filter(asyncio.Future.done, calls):
        with refused("RESOURCE_EXHAUSTED", "OVER_SHARE") as refusal:
            call.result()
        assert refusal.retry_after and refusal.metadata["resource"] == "request bytes"
    assert (await convert(service, CALM, large)).valid
    await service.workflows.ListWorkflows(ListWorkflowsRequest(), metadata=NOISY)
    for call in calls:
        call.cancel()


async def test_a_flood_of_calls_is_slowed_only_while_another_organization_is_active(start, monkeypatch):
    monkeypatch.setattr(limits, "CALLS_A_SECOND", 2)
    service = await start(organization_header="x-org")

    def call(metadata):
        return service.workflows.ListWorkflows(ListWorkflowsRequest(), metadata=metadata)

    async with asyncio.timeout(30):
        await asyncio.gather(*(call(NOISY) for _ in range(100)))
    await call(CALM)
    flood = [asyncio.ensure_future(call(NOISY)) for _ in range(100)]
    await call(CALM)
    assert sum(call.done() for call in flood) < 50
    for waiting in flood:
        waiting.cancel()


async def test_after_a_refusal_requests_are_read_one_at_a_time():
    admission, reading, most = limits.CallAdmission(Settings(max_bytes_in_flight=10_000), fairness.Tenants()), [], []

    async def receive(size, held):
        async def read():
            reading.append(size)
            await asyncio.sleep(0.01)
            most.append(len(reading))
            return bytes(reading.pop())

        await admission.receive("noisy", "ConvertYaml", read, held)

    with contextlib.ExitStack() as held:
        await asyncio.gather(*(receive(1, held) for _ in range(3)))
        assert max(most) == 3
        await receive(8000, held)
        with pytest.raises(ServiceError):
            await receive(8000, held)
        await asyncio.sleep(0.01)  # Until then, they are refused unread.
        most.clear()
        await asyncio.gather(*(receive(1, held) for _ in range(3)))
        assert most == [1, 1, 1]


async def test_large_answers_are_slowed_only_while_another_organization_is_active():
    admission, a_minutes_worth = limits.CallAdmission(Settings(), fairness.Tenants()), 60 * limits.BYTES_A_SECOND
    async with asyncio.timeout(30):
        for name in ("noisy", "noisy", "calm", "noisy"):
            await admission.before_sending(name, a_minutes_worth if name == "noisy" else 1)
        slowed = asyncio.create_task(admission.before_sending("noisy", 100_000))
        await asyncio.sleep(0)
        await admission.before_sending("calm", 100_000)
        await admission.before_sending("noisy", 100)
    assert not slowed.done()
    slowed.cancel()


async def test_watchers_of_one_turn_share_their_reads(either_service, model, monkeypatch):
    service, reads, read = either_service, [], events._read_batch
    monkeypatch.setattr(events, "_read_batch", lambda *arguments: reads.append(1) or read(*arguments))
    model.play(HANG)
    first = open_turn(service)
    seen = await read_until(first, "text_delta")
    request = WatchTurnRequest(turn_id=seen[0].turn_id)
    watchers = []
    for _ in range(30):
        watchers.append(service.copilot.WatchTurn(request))
        assert await read_until(watchers[-1], "text_delta") == seen
    await service.workflows.ListWorkflows(ListWorkflowsRequest())
    reads.clear()
    await service.copilot.CancelTurn(CancelTurnRequest(turn_id=request.turn_id))
    ends = [await read_until(watcher, "cancelled") for watcher in watchers]
    assert len(reads) <= 3
    assert ends == [whole(await watch(service, request.turn_id))[len(seen) :]] * 30
