"""Calls that a drain cuts short say so, and one SQLite file has one `serve`."""

import asyncio
from collections import Counter

import grpc
import pytest

from tests.support import jobs
from tests.support.calls import eventually, refused
from tests.support.service import COMMAND, Process, environment
from tests.support.turns import WORKFLOW
from workflow_copilot.cli.connect import connect
from workflow_copilot.client import CallError
from workflow_copilot.server.app import serve
from workflow_copilot.settings import Settings, SettingsError
from workflow_copilot.v1.conversion_pb2 import ConvertYamlRequest
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest


async def test_a_call_that_outlasts_the_drain_ends_with_draining(start, tmp_path):
    service = await start(workers=1, drain_seconds=0.2)
    workers = service.resources.workers
    hog = asyncio.create_task(workers.run(jobs.spin, str(tmp_path / "pid")))
    call = service.conversion.ConvertYaml(ConvertYamlRequest(yaml=WORKFLOW))
    await eventually(lambda: "default" in workers._queue._jobs)
    await service.stop()
    with refused("UNAVAILABLE", "DRAINING") as refusal:
        await call
    assert refusal.retry_after
    await asyncio.gather(hog, return_exceptions=True)


async def test_busy_callers_get_no_bare_cancelled_at_sigterm(sqlite_url):
    ends = Counter()

    async def keep_calling(service):
        try:
            while True:
                await service.workflows.ListWorkflows(ListWorkflowsRequest())
                ends["OK"] += 1
        except grpc.aio.AioRpcError as error:
            ends[CallError(error).reason or error.code().name] += 1

    async with Process(sqlite_url) as service:
        callers = asyncio.gather(*(keep_calling(service) for _ in range(50)))
        await eventually(lambda: ends["OK"] > 100)
        assert await service.stop() == 0
        await callers
    assert ends["DRAINING"] and ends.keys() <= {"OK", "DRAINING", "UNAVAILABLE"}  # The last found the port closed.


async def test_a_second_serve_on_one_file_is_refused_and_other_commands_are_not(start, sqlite_url, tmp_path):
    first = await start()
    (tmp_path / "link").symlink_to(sqlite_url.removeprefix("sqlite:///"))
    for url in (sqlite_url, f"sqlite:///{tmp_path / 'link'}"):
        with pytest.raises(SettingsError, match="another `serve` is already using"):
            async with serve(Settings(database=url, listen="127.0.0.1:0")):
                pass

    async with connect(None, sqlite_url) as client:
        await client.workflows.ListWorkflows(ListWorkflowsRequest())
    keys = await asyncio.create_subprocess_exec(*COMMAND, "keys", "list", "--database", sqlite_url, env=environment())
    assert await keys.wait() == 0

    await first.stop()
    async with connect(None, sqlite_url):
        assert await (await start()).health()
