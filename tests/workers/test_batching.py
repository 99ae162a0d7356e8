"""Jobs that share a call to a worker end as they would have alone."""

import asyncio

import pytest

from tests.support import jobs
from workflow_copilot.workers import batching
from workflow_copilot.workers.batching import Batcher
from workflow_copilot.workers.pool import CapExceeded, WorkerDied, Workers


class CountingWorkers(Workers):
    calls = 0

    async def run_capped(self, *arguments, **options):
        self.calls += 1
        return await super().run_capped(*arguments, **options)


@pytest.fixture
async def workers():
    workers = CountingWorkers(2)
    yield workers
    await workers.close()


@pytest.fixture
def batcher():
    return Batcher()


@pytest.fixture
def submit(workers, batcher):
    def submit(*job):
        with batcher.collecting():
            return asyncio.create_task(workers.run(*job))

    return submit


async def test_jobs_share_one_call_and_each_gets_its_own_result(workers, submit):
    assert await asyncio.gather(*(submit(jobs.allocate, size) for size in range(5))) == [0, 1, 2, 3, 4]
    assert workers.calls == 1


@pytest.mark.parametrize(
    ("job", "error"),
    [((jobs.refuse,), jobs.Picky), ((jobs.crash,), WorkerDied), ((jobs.allocate, 1 << 40), CapExceeded)],
)
async def test_a_job_that_fails_costs_no_other_its_result(submit, job, error):
    before, bad, after = submit(jobs.allocate, 1), submit(*job), submit(jobs.allocate, 2)
    with pytest.raises(error):
        await bad
    assert (await before, await after) == (1, 2)


async def test_a_batch_waits_for_a_job_that_is_expected(workers, batcher, submit, monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAIT_SECONDS", 600)
    with batcher.expecting():
        early = submit(jobs.allocate, 1)
        await asyncio.sleep(0.02)
        late = submit(jobs.allocate, 2)
    assert (await early, await late, workers.calls) == (1, 2, 1)


async def test_a_batch_does_not_wait_for_good(batcher, submit, monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAIT_SECONDS", 0.01)
    with batcher.expecting():
        assert await submit(jobs.allocate, 1) == 1


async def test_a_large_job_goes_alone_and_at_once(batcher, submit, monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAIT_SECONDS", 600)
    with batcher.expecting():
        assert await submit(len, bytes(batching.MAX_JOB_BYTES)) == batching.MAX_JOB_BYTES


async def test_the_others_go_on_when_the_task_that_would_send_the_batch_is_cancelled(batcher, submit):
    with batcher.expecting():
        first, second = submit(jobs.allocate, 1), submit(jobs.allocate, 2)
        await asyncio.sleep(0)
        first.cancel()
    assert (await second, await submit(jobs.allocate, 3)) == (2, 3)
