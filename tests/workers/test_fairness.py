"""No organization waits behind another's jobs. Jobs are held open here, and nothing is timed."""

import os

import pytest

from tests.support import jobs
from tests.support.calls import eventually, refused
from tests.support.tenants import CALM, NOISY, convert, spinning, start_shared
from tests.support.turns import DONE, HANG, kind, open_turn, read_until, send
from workflow_copilot.workers import fairness


@pytest.fixture
async def spin(tmp_path):
    async with spinning(tmp_path) as add:
        yield add


async def test_alone_an_organization_has_every_worker(start, spin):
    started = spin(await start(workers=3), "default", 5)
    await eventually(lambda: started() == 3)


@pytest.mark.parametrize("workers", [1, 2])
async def test_beside_another_organization_it_still_has_every_worker_and_the_other_does_not_wait(
    start, spin, model, workers
):
    service = await start_shared(start, workers=workers)
    started = spin(service, "noisy", 5)
    await eventually(lambda: started() == workers)
    model.play(DONE)
    assert kind((await send(service, metadata=CALM))[-1]) == "completed"
    assert started() == workers


async def test_several_noisy_organizations_still_leave_a_worker(start, spin):
    service = await start_shared(start)
    for name in ("noisy", "loud", "rowdy"):
        await eventually(spin(service, name, 2))
    assert (await convert(service, CALM)).valid


async def test_calls_and_turns_count_against_their_organization(start, model, monkeypatch):
    service, counted, slot = await start_shared(start), set(), fairness.FairQueue.slot
    monkeypatch.setattr(fairness.FairQueue, "slot", lambda self, to: counted.add(to.organization) or slot(self, to))
    model.play(DONE)
    await send(service, metadata=CALM)
    assert counted == {"calm"}


async def test_an_organization_gets_the_worker_that_it_used_last(start):
    workers = (await start_shared(start)).resources.workers

    async def pid(organization):
        fairness.set_tenant(organization)
        return await workers.run(jobs.pid)

    first = [await pid("noisy"), await pid("calm")]
    assert len({*first, os.getpid()}) == 3
    assert [await pid("calm"), await pid("calm"), await pid("noisy")] == [first[1], first[1], first[0]]


async def test_a_call_that_would_wait_long_for_a_worker_is_refused(start, spin, monkeypatch):
    monkeypatch.setattr(fairness, "MAX_WAIT_SECONDS", 0.1)
    service = await start_shared(start)
    started = spin(service, "noisy", 4)
    await eventually(started)
    with refused("RESOURCE_EXHAUSTED", "OVER_SHARE") as refusal:
        await convert(service, NOISY)
    assert refusal.retry_after and refusal.metadata == {"resource": "workers", "limit": "2"}


@pytest.mark.parametrize(("limit", "resource"), [("max_open_calls", "calls"), ("max_running_turns", "turns")])
async def test_past_its_share_an_organization_is_refused_and_others_are_not(start, model, limit, resource):
    service = await start_shared(start, **{limit: 4})
    model.play(HANG, HANG, HANG, DONE)
    streams = [open_turn(service, metadata=NOISY) for _ in range(3)]
    for stream in streams:
        await read_until(stream, "text_delta")
    with refused("RESOURCE_EXHAUSTED", "OVER_SHARE") as refusal:
        await send(service, metadata=NOISY)
    assert refusal.retry_after and refusal.metadata == {"resource": resource, "limit": "3"}
    assert kind((await send(service, metadata=CALM))[-1]) == "completed"
