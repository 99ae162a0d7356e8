"""What the dispatcher does for every call: parsing, statuses and draining."""

import asyncio
import re
from collections import Counter

import grpc
import pytest

from tests.support import jobs
from tests.support.calls import eventually, refused
from tests.support.paths import ROOT
from tests.support.service import Process
from tests.support.turns import WORKFLOW
from workflow_copilot.client import CallError
from workflow_copilot.server import statuses
from workflow_copilot.v1.conversion_pb2 import ConvertYamlRequest
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest
from workflow_copilot.workers import fairness


async def test_bytes_that_are_no_request_are_named(service):
    with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
        await service.channel.unary_unary("/workflow_copilot.v1.WorkflowService/CreateWorkflow")(b"\x0a\x02\xff\xfe")


def test_every_reason_has_the_status_that_its_comment_documents():
    proto = (ROOT / "protos/workflow_copilot/v1/errors.proto").read_text()
    documented = {
        reason: code for code, reason in re.findall(r"  // ([A-Z_]+)[:,].*\n(?:  //.*\n)*  ERROR_REASON_(\w+)", proto)
    }
    assert documented == {reason: code.name for reason, code in statuses.CODES.items()}
    assert len(documented) == len(ErrorReason.keys()) - 1


@pytest.mark.slow
async def test_a_call_that_outlasts_the_drain_ends_with_draining(start, tmp_path):
    service = await start(workers=1, drain_seconds=0.2)
    workers = service.resources.workers
    fairness.set_tenant("default")  # The call then waits behind this job.
    hog = asyncio.create_task(workers.run(jobs.spin, str(tmp_path / "pid")))
    call = service.conversion.ConvertYaml(ConvertYamlRequest(yaml=WORKFLOW))
    await eventually(lambda: any(queued.waiting for queued in workers._queue._jobs.values()))
    await service.stop()
    with refused("UNAVAILABLE", "DRAINING") as refusal:
        await call
    assert refusal.retry_after
    await asyncio.gather(hog, return_exceptions=True)


@pytest.mark.slow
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
