"""The limits on calls: their jobs' caps, their bytes and their rates. Nothing is timed."""

import asyncio
import contextlib
import json
import sys

import pytest

from tests.support import jobs
from tests.support.calls import eventually, refused
from tests.support.sketch import ENDLESS, block, workflow
from tests.support.tenants import CALM, NOISY, convert, spinning, start_shared
from tests.support.turns import HANG, WORKFLOW, open_turn, read_until, send, watch, whole
from workflow_copilot.copilot import events
from workflow_copilot.errors import ServiceError
from workflow_copilot.server import limits
from workflow_copilot.settings import Settings
from workflow_copilot.v1.conversion_pb2 import DryRunRequest
from workflow_copilot.v1.copilot_pb2 import CancelTurnRequest, WatchTurnRequest
from workflow_copilot.v1.turn_pb2 import ERROR_CODE_LIMIT_EXCEEDED
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest
from workflow_copilot.workers import fairness
from workflow_copilot.workers.pool import CapExceeded


@pytest.fixture
async def spin(tmp_path):
    async with spinning(tmp_path) as add:
        yield add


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


async def test_large_requests_do_not_queue_up_past_the_share_of_bytes(start, spin):
    service, large = await start_shared(start, max_bytes_in_flight=1_000_000), WORKFLOW + "#" * 300_000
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
