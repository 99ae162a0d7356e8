"""Worker processes: their caps, their deaths and their isolation."""

import asyncio
import os
import subprocess
import sys

import psutil
import pytest

from tests.support import jobs
from tests.support.calls import eventually
from workflow_copilot.workers import pool
from workflow_copilot.workers.fairness import SPARE_WORKERS
from workflow_copilot.workers.pool import CapExceeded, WorkerDied, Workers
from workflow_copilot.workflow.simulation.code import sandbox

LARGE = "x" * 100_000
ROOMY = {"seconds": 60, "memory_bytes": 64 << 20}


@pytest.fixture
async def workers():
    workers = Workers(2)
    yield workers
    await workers.close()


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def spinning(workers, tmp_path):
    pid_file = tmp_path / "pid"
    task = asyncio.create_task(workers.run(jobs.spin, str(pid_file)))
    await eventually(pid_file.exists)
    return task, int(pid_file.read_text())


async def test_even_the_smallest_job_runs_in_another_process_which_is_reused(workers):
    other = await workers.run(jobs.pid)
    assert other != os.getpid()
    assert await workers.run(jobs.pid, _text=[{"value": LARGE}]) == other
    assert await workers.run_capped(jobs.pid, **ROOMY) == other


async def test_no_more_processes_than_allowed(workers):
    assert len(set(await asyncio.gather(*(workers.run(jobs.pid, LARGE) for _ in range(10))))) == 2


async def test_a_worker_is_light_polite_and_holds_no_keys(workers, monkeypatch):
    monkeypatch.setenv("SKYVERN_API_KEY", "dummy")
    modules, environment, niceness = await workers.run(jobs.surroundings)
    assert not modules & {"grpc", "anthropic"}
    assert "SKYVERN_API_KEY" not in environment
    assert niceness == min(os.nice(0) + 5, 19)


async def test_exceptions_come_through_with_their_attributes(workers):
    with pytest.raises(jobs.Picky, match="edit 3: no such block") as caught:
        await workers.run(jobs.refuse)
    assert caught.value.index == 3
    assert "in refuse" in str(caught.value.__cause__)


async def test_a_dead_worker_fails_only_its_own_call(workers, tmp_path):
    bystander, _ = await spinning(workers, tmp_path)
    with pytest.raises(WorkerDied):
        await workers.run(jobs.crash)
    assert await workers.run(len, LARGE) == len(LARGE)
    assert not bystander.done()
    bystander.cancel()


async def test_a_worker_that_died_while_idle_is_replaced(workers):
    first = await workers.run(jobs.pid, LARGE)
    psutil.Process(first).kill()
    await eventually(lambda: gone(first))
    assert await workers.run(jobs.pid, LARGE) != first


async def test_a_job_whose_worker_is_killed_is_tried_once_more(workers, tmp_path):
    task, first = await spinning(workers, tmp_path)
    psutil.Process(first).kill()
    await eventually(lambda: (tmp_path / "pid").read_text() != str(first))
    assert not task.done()
    psutil.Process(int((tmp_path / "pid").read_text())).kill()
    with pytest.raises(WorkerDied):
        await task


@pytest.mark.slow
async def test_the_template_that_workers_are_forked_from_is_replaced_too(workers):
    worker = psutil.Process(await workers.run(jobs.pid))
    for process in (worker.parent(), worker):
        process.kill()
    assert await workers.run(jobs.pid) != worker.pid


async def test_every_job_has_a_time_cap():
    hasty = Workers(1, seconds=0.2)
    with pytest.raises(CapExceeded, match="time cap"):
        await hasty.run(jobs.one_endless_operation)
    await hasty.close()


async def test_cancelling_stops_the_work(workers, tmp_path):
    task, pid = await spinning(workers, tmp_path)
    task.cancel()
    await eventually(lambda: gone(pid))
    assert await workers.run(len, LARGE) == len(LARGE)


async def test_closing_ends_calls_in_progress(workers, tmp_path):
    task, pid = await spinning(workers, tmp_path)
    await workers.close()
    with pytest.raises(WorkerDied):
        await task
    await eventually(lambda: gone(pid))


async def test_the_time_cap_ends_even_one_endless_operation(workers):
    with pytest.raises(CapExceeded, match=r"time cap of 0\.2 seconds"):
        await workers.run_capped(jobs.one_endless_operation, seconds=0.2, memory_bytes=1 << 30)
    assert await workers.run_capped(jobs.allocate, 10, **ROOMY) == 10


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
async def test_the_memory_cap_is_for_one_call(workers):
    with pytest.raises(CapExceeded, match="memory cap of 64 MiB"):
        await workers.run_capped(jobs.allocate, 100 << 20, **ROOMY)
    assert await workers.run_capped(jobs.allocate, 30 << 20, **ROOMY) == 30 << 20
    assert await workers.run_capped(jobs.allocate, 100 << 20, seconds=60, memory_bytes=200 << 20) == 100 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
async def test_no_worker_passes_its_part_of_the_memory_limit_in_one_job_or_over_several():
    workers = Workers(2, memory_limit=2 << 30)
    with pytest.raises(CapExceeded, match="memory cap of 243 MiB"):
        await workers.run(jobs.allocate, 300 << 20)
    first, second, third = [await workers.run(jobs.keep, 100 << 20) for _ in range(3)]
    assert first == second != third
    await workers.close()


@pytest.mark.parametrize(("workers", "limit"), [(2, 2 << 30), (2, 4 << 30), (8, 4 << 30), (1, 1280 << 20)])
def test_all_workers_and_their_sandboxes_fit_the_memory_limit_beside_the_service(workers, limit):
    count = workers + SPARE_WORKERS
    assert count * (pool.worker_memory_cap(limit, count) + sandbox.MAX_BYTES) <= limit - (384 << 20)


@pytest.mark.parametrize(
    ("content", "limit"), [("2147483648\n", 2 << 30), ("max\n", None), ("9223372036854771712", None)]
)
def test_the_containers_limit_is_read_from_its_cgroup(tmp_path, monkeypatch, content, limit):
    (tmp_path / "limit").write_text(content)
    monkeypatch.setattr(pool, "CGROUP_LIMIT_FILES", [tmp_path / "absent", tmp_path / "limit"])
    assert pool.container_memory_limit() == limit


async def test_a_busy_worker_does_not_outlive_a_killed_parent(tmp_path, pytestconfig):
    pid_file = tmp_path / "pid"
    program = (
        "import asyncio, sys; sys.path.insert(0, sys.argv[2])\n"
        "from tests.support import jobs; from workflow_copilot.workers.pool import Workers\n"
        "asyncio.run(Workers(1).run(jobs.spin, sys.argv[1]))"
    )
    with subprocess.Popen([sys.executable, "-c", program, pid_file, pytestconfig.rootpath]) as parent:
        try:
            await eventually(pid_file.exists)
        finally:
            parent.kill()
    await eventually(lambda: gone(int(pid_file.read_text())))


async def test_what_a_worker_kept_for_a_while_and_then_dropped_is_freed(workers):
    assert await workers.run(jobs.most_trees_in_memory, made=1000, kept=64) < 3 * 64


async def test_garbage_is_collected_between_jobs_rather_than_in_one(workers):
    assert await workers.run(jobs.leave_garbage, 20) == 20
    for _ in range(50):
        await asyncio.sleep(0.1)
        if not await workers.run(jobs.leave_garbage, 0):
            return
    pytest.fail("the idle worker kept its garbage")
